"""A stored shell line as its simple commands. It is only read for the record, never to approve."""

import re
from collections.abc import Iterator
from itertools import pairwise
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
    |(?P<operator>&&|\|\||\|&|[;&|\n])|[()]""",
    re.S | re.X,
)
# Words that may stand before the program's name.
_PREAMBLE = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|[!{]|if|then|elif|else|do|env|sudo|time|timeout|nice|command|exec"
    r"|xargs|uv|poetry|pixi|run",
    re.S,
)
_BLOCKS = {"then": 1, "do": 1, "case": 1, "fi": -1, "done": -1, "esac": -1, "}": -1}
PIPES = ("|", "|&")
MOST_ROUNDS = 20  # of a loop that is written out
DEEPEST = 3  # shells within shells


class SimpleCommand(NamedTuple):
    program: str
    arguments: list[str]
    stdin: str  # from a here-document
    is_conditional: bool  # the line can succeed without running it
    may_be_bypassed: bool  # even what follows it with `&&` can run without its success
    then: str  # the operator after it; empty at the end


def simple_commands(line: str, depth: int = 0) -> list[SimpleCommand]:
    """With those of `sh -c`, and with a loop over plain words written out."""
    commands: list[SimpleCommand] = []
    for command in _written_out(_commands_as_written(line)):
        inner = _inner_line(command) if depth < DEEPEST else ""
        if not inner:
            commands.append(command)
            continue
        for each in simple_commands(inner, depth + 1):
            in_place = each._replace(
                is_conditional=each.is_conditional or command.is_conditional,
                may_be_bypassed=each.may_be_bypassed or command.may_be_bypassed,
                then=each.then or command.then,
            )
            commands.append(in_place)
    return commands


def _inner_line(command: SimpleCommand) -> str:
    if command.program not in ("sh", "bash", "zsh"):
        return ""
    pairs = pairwise(command.arguments)
    return next((line for option, line in pairs if re.fullmatch(r"-[eluvx]*c", option)), "")


def _commands_as_written(line: str) -> list[SimpleCommand]:
    line, documents = _without_documents(line.replace("\0", ""))

    def filled(word: str) -> str:
        return _MARK.sub(lambda mark: documents[int(mark[1])], word)

    commands: list[SimpleCommand] = []
    blocks = 0  # that have begun and not ended
    may_have_left = False
    is_negated = False
    for words, then in _split(_PRINTED_MARK.sub(r"\1", line)):
        blocks += _BLOCKS.get(words[0], 0) + ("{" in words[:3])
        blocks -= words[0] == "elif"  # its `then` begins no further one
        before = commands[-1] if commands else None
        is_fallback = before is not None and (
            before.then == "||" or (before.then == "&&" and before.may_be_bypassed)
        )
        if before and words[0] == "then":  # which depends on the condition as if joined to it
            commands[-1] = before._replace(then="||" if is_negated else "&&")
        stdin = ""
        if documents:
            marks = list(filter(_MARK.fullmatch, words))
            stdin = "".join(map(filled, marks))
            words = [word for word in words if word not in marks]
        words = [word if _IS_PLAIN(word) else filled(_unquoted(word)) for word in words]
        start = next((n for n, word in enumerate(words) if not _PREAMBLE.fullmatch(word)), None)
        program, *arguments = [""] if start is None else words[start:]
        program = program.rpartition("/")[2]
        is_negated = "!" in words[:start]
        may_be_bypassed = is_fallback or is_negated or "xargs" in words[:start]
        is_conditional = blocks > 0 or may_be_bypassed or may_have_left
        commands.append(
            SimpleCommand(program, arguments, stdin, is_conditional, may_be_bypassed, then)
        )
        may_have_left |= program in ("exit", "return") and arguments[:1] in ([], ["0"])
    if commands and commands[-1].then in (";", "\n"):
        commands[-1] = commands[-1]._replace(then="")
    return commands


def _written_out(commands: list[SimpleCommand]) -> Iterator[SimpleCommand]:
    rest = iter(commands)
    for command in rest:
        yield command
        values = command.arguments[2:] if command.program == "for" else []
        are_plain = not any(re.search(r"[$`*?{]", value) for value in values)
        if not (are_plain and 0 < len(values) <= MOST_ROUNDS):
            continue
        body = []
        for each in rest:
            body.append(each)
            if each.program == "done":
                break
        name = re.escape(command.arguments[0])
        variable = re.compile(rf"\$(?:{name}\b|\{{{name}\}})")
        for value in values:
            for each in body:
                arguments = [value.join(variable.split(word)) for word in each.arguments]
                yield each._replace(arguments=arguments, then=each.then or ";")


def _split(line: str) -> Iterator[tuple[list[str], str]]:
    """A subshell that may be skipped comes as a group in braces. Other brackets are dropped."""
    words: list[str] = []
    operator = ""
    are_groups: list[bool] = []  # for each open bracket
    for token in _TOKEN.finditer(line):
        if token["word"]:
            words.append(token["word"])
        elif token["operator"] and words:
            operator = token["operator"]
            yield words, operator
            words = []
        elif token[0] == "(":
            are_groups.append(not words and operator in ("&&", "||"))
            words += ["{"] if are_groups[-1] else []
        elif token[0] == ")" and are_groups and are_groups.pop():
            if words:
                yield words, ";"
            words = ["}"]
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
