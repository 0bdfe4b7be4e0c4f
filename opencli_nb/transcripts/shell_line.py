"""A stored shell line as its simple commands. It is only read for the record, never to approve."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?(\w+)["']?""")
_MARK = re.compile("\0(\\d+)\0")  # stands for the text of a here-document
_PRINTED_MARK = re.compile("\\$\\(\\s*cat\\s*(\0\\d+\0)\\s*\\)")
_QUOTED = r"""'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\."""
_WITH_ESCAPES = r"'(?:[^'\\]++|\\.)*+'"  # after a dollar sign
_ESCAPED = {"n": "\n", "t": "\t"}
_QUOTED_PART = re.compile(rf"\${_WITH_ESCAPES}|{_QUOTED}", re.S)
_IS_PLAIN = re.compile(r"""[^'"\\\0]*""").fullmatch
_TOKEN = re.compile(
    rf"""\#[^\n]*|\\\n
    |(?P<word>(?:(?<=\$){_WITH_ESCAPES}|{_QUOTED}|[<>]&|&>|[^\s'"\\;&|()<>]++|[<>])++)
    |(?P<operator>&&|\|\||\|&|[;&|\n])""",
    re.S | re.X,
)
# Words that may stand before the program's name.
_PREAMBLE = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|[!{]|if|then|elif|else|do|env|sudo|time|timeout|nice|command|exec"
    r"|uv|poetry|pixi|run",
    re.S,
)
_IN_A_BLOCK = {"then", "elif", "else", "do"}
_BLOCK_ENDS = {"fi", "done"}


class SimpleCommand(NamedTuple):
    program: str
    arguments: list[str]
    stdin: str  # from a here-document
    is_conditional: bool  # the line can succeed without running it
    then: str  # the operator after it; empty at the end


def simple_commands(line: str) -> list[SimpleCommand]:
    line, documents = _without_documents(line.replace("\0", ""))

    def filled(word: str) -> str:
        return _MARK.sub(lambda mark: documents[int(mark[1])], word)

    commands: list[SimpleCommand] = []
    is_in_block = False
    for words, then in _split(_PRINTED_MARK.sub(r"\1", line)):
        is_in_block = words[0] in _IN_A_BLOCK or (is_in_block and words[0] not in _BLOCK_ENDS)
        before = commands[-1] if commands else None
        is_fallback = before is not None and (
            before.then == "||" or (before.then == "&&" and before.is_conditional)
        )
        marks = list(filter(_MARK.fullmatch, words))
        stdin = "".join(map(filled, marks))
        words = [word for word in words if word not in marks]
        words = [word if _IS_PLAIN(word) else filled(_unquoted(word)) for word in words]
        start = next((n for n, word in enumerate(words) if not _PREAMBLE.fullmatch(word)), None)
        program, *arguments = [""] if start is None else words[start:]
        program = program.rpartition("/")[2]
        commands.append(SimpleCommand(program, arguments, stdin, is_in_block or is_fallback, then))
    if commands and commands[-1].then in (";", "\n"):
        commands[-1] = commands[-1]._replace(then="")
    return commands


def _split(line: str) -> Iterator[tuple[list[str], str]]:
    words: list[str] = []
    for token in _TOKEN.finditer(line):
        if token["word"]:
            words.append(token["word"])
        elif token["operator"] and words:
            yield words, token["operator"]
            words = []
    if words:
        yield words, ""


def _without_documents(line: str) -> tuple[str, list[str]]:
    """Their text may hold any quotes and commands, so it is taken out first."""
    documents: list[str] = []
    kept: list[str] = []
    position = 0
    while opening := _HEREDOC.search(line, position):
        start = line.find("\n", opening.end())
        closing = re.compile(rf"\n\t*{opening[1]}(?=\n|\)|$)").search(line, max(start, 0))
        if start < 0 or not closing:
            break
        mark = f" \0{len(documents)}\0 "
        kept += [line[position : opening.start()], mark, line[opening.end() : start]]
        documents.append(line[start + 1 : closing.start()])
        position = closing.end()
    return "".join([*kept, line[position:]]), documents


def _unquoted(word: str) -> str:
    def inside(part: re.Match[str]) -> str:
        text = part[0]
        if text[0] == "\\":
            return text[1].strip("\n")
        if text[0] == "$":
            return re.sub(r"\\(.)", lambda pair: _ESCAPED.get(pair[1], pair[1]), text[2:-1])
        return text[1:-1] if text[0] == "'" else re.sub(r'\\([\\"$`])', r"\1", text[1:-1])

    return _QUOTED_PART.sub(inside, word)
