"""The paths that a turn names: in its tool calls, the scripts that they run, and its message.

A command is not parsed. Each word that could be a path is tried, since naming one file too many
only makes a recording stricter.
"""

import ast
import itertools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from opencli_nb.agent.instructions import at_paths
from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.file_changes.named_files import CHANGES_FOLDER, entered_folders, words_of
from opencli_nb.logs import swallowing

WILDCARD = re.compile(r"[*?[]")

_MOST_WORDS = 5_000  # different ones, of one command or script
_MOST_STARTS = 8  # folders that commands have changed to
_LARGEST_SCRIPT = 2**20
_MOST_SCRIPTS = 200  # of one command, with the modules that they import
_LONGEST_PATH = 1024
_SCRIPTS = frozenset({".py", ".sh", ".bash", ".r", ".jl", ".sql", ".js", ".mjs", ".pl", ".rb"})

_NOT_THE_SHELLS = re.compile(r"""'[^']*'|"[^"]*"|<<.*|\(\(.*?\)\)|[;|&]""", re.DOTALL)
_UNKNOWN_PART = re.compile(r"\$?\{[^{}/]*\}|\$\w+")
_BARE_LISTING = re.compile(r"\b(?:ls|find|du|tree)(?: +-\S+)* *(?:$|[;|&>])", re.MULTILINE)
_IMPORT = re.compile(r"(?:\bfrom +\.*([\w.]*) +)?(?:\bimport|\s-m) +([\w., ]+)")
_JOIN_CALL = re.compile(r"\b(?:join|joinpath|Path|file\.path)\([^()\[\n]*")
_COMMA_BETWEEN_TEXTS = re.compile(r"""(['"]), *f?\1""")
_SLASH_BETWEEN_TEXTS = re.compile(r"""(['"])\)? */ *f?\1""")
_FROM_A_PARENT = re.compile(r"""\.parent(?:\.parent|s\[1\]) */ *f?['"]([^'"\n]+)""")
_SHOWN_PATH = re.compile(r"""PosixPath\(('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")\)""")


class Mention(NamedTuple):
    path: Path  # absolute; it may hold wildcards, and need not exist
    start: float  # when the step that names it ran
    end: float
    may_write: bool
    certain: bool  # it is known where the path starts from, so its absence means something


class Mentions:
    """Follows one chat, as its shell stays in the folder that it changed to."""

    def __init__(self, folder: Path, *, opens_only_the_folder: bool = False) -> None:
        """`opens_only_the_folder` is for a turn that may be a stranger's."""
        self._folder = folder
        self._opens_only_the_folder = opens_only_the_folder
        self._visited: list[Path] = []
        self._attached: dict[str, str] = {}  # the text last sent under each name

    def of(self, turn: Turn) -> Iterator[Mention]:
        began = turn.started or 0
        for path in self._in_message(turn):
            yield Mention(path, began, began, may_write=False, certain=False)
        for step in turn.steps:
            if step.kind != "tool" or step.status == "denied":
                continue
            start = step.timestamp or began
            end = math.inf if step.duration is None else start + step.duration
            for path, certain in self._in_call(step.call):
                yield Mention(path, start, end, step.call.kind != "read", certain)

    def follow(self, turn: Turn) -> None:
        """Take note of a replayed turn's attachments, which are not sent a second time."""
        self._attached |= {item.name: item.text for item in turn.attachments if not item.unchanged}

    def _in_message(self, turn: Turn) -> Iterator[Path]:
        for word in _most_like_paths(at_paths(turn.prompt)):
            yield place_of(word, self._folder)
        self.follow(turn)
        for item in turn.attachments:
            for word in _shown_paths(self._attached.get(item.name, "")):
                yield place_of(word, self._folder)
                yield place_of(word, Path.cwd())

    def _in_call(self, call: ToolCall) -> Iterator[tuple[Path, bool]]:
        for word in filter(_could_be_a_path, call.paths):
            yield place_of(word, self._folder), True
        if call.is_bash:
            yield from self._in_command(call.command)
        elif call.runs_in_our_process or call.runs_cells or call.kind == "connector":
            start = Path.cwd() if call.runs_in_our_process else self._folder
            for text in _texts_in(call.input):
                if _could_be_a_path(text) and _has_a_name(text):
                    yield place_of(text, start), False
                yield from self._in_code(text, _starts_in(text, [start]))

    def _in_command(self, command: str) -> Iterator[tuple[Path, bool]]:
        starts = _starts_in(command, [self._folder, *self._visited])
        # Claude Code takes the shell back to the folder if a command has left it.
        self._visited = [path for path in starts[1:] if path.is_relative_to(self._folder)]
        yield from self._in_code(command, starts)
        # Only to the shell itself does a lone star mean every file.
        if "*" in _NOT_THE_SHELLS.sub(" ", command).split():
            yield from ((start / "*", False) for start in starts)
        elif _BARE_LISTING.search(command):
            beyond = (start for start in starts if not start.is_relative_to(self._folder))
            yield from ((start / "*", False) for start in beyond)

    def _in_code(self, code: str, starts: list[Path]) -> Iterator[tuple[Path, bool]]:
        named = list(self._in_text(code, starts))
        yield from named
        modules = list(_modules_in(code, starts))
        yield from ((module, False) for module in modules)
        opened = (path for path, _ in named if self._may_open(path))
        scripts = list(dict.fromkeys([*filter(_is_script, opened), *modules]))
        for script in scripts:  # which grows meanwhile
            text = _read_script(script) if self._may_open(script) else ""
            yield from self._in_text(text, _starts_in(text, starts), script.parent)
            for module in _modules_in(text, [script.parent, *starts]):
                if module not in scripts and len(scripts) < _MOST_SCRIPTS:
                    scripts.append(module)
                    yield module, False

    def _may_open(self, path: Path) -> bool:
        return not self._opens_only_the_folder or path.is_relative_to(self._folder)

    def _in_text(
        self, text: str, starts: list[Path], beside: Path | None = None
    ) -> Iterator[tuple[Path, bool]]:
        """`beside` is the folder of the script that the text is from."""
        text = _with_paths_joined(text)
        if beside:
            for word in filter(_could_be_a_path, _FROM_A_PARENT.findall(text)[:_MOST_WORDS]):
                yield place_of(_expanded(word, starts[0]), beside.parent), False
        all_origins = [*starts, beside] if beside and beside not in starts else starts
        for word in _most_like_paths(words_of(CHANGES_FOLDER.sub(" ", text))):
            expanded = _expanded(word, starts[0])
            if not _has_a_name(expanded):
                continue
            is_pattern = bool(WILDCARD.search(expanded))
            for origin in starts if is_pattern else all_origins:
                # The name of a file that is not there must not give away a variable's value.
                certain = origin is starts[0] and "$" not in word
                may_be_missed = certain and expanded.startswith(("/", "~/", "../"))
                if is_pattern or may_be_missed or os.path.lexists(_joined(expanded, origin)):
                    yield place_of(expanded, origin), certain


def _is_script(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() in _SCRIPTS
    return _read_script(path).startswith("#!")


def _modules_in(code: str, starts: list[Path]) -> Iterator[Path]:
    """The Python files that the code imports from one of `starts`."""
    for package, names in dict.fromkeys(_IMPORT.findall(code)[:_MOST_SCRIPTS]):
        modules = [package, *(f"{package}.{name.strip()}" for name in names.split(","))]
        for module, start in itertools.product(modules, starts):
            stem = module.partition(" ")[0].strip(".").replace(".", "/")
            for file in (f"{start}/{stem}.py", f"{start}/{stem}/__init__.py"):
                if stem and os.path.isfile(file):  # noqa: PTH113 - never raises
                    yield Path(file)


def _with_paths_joined(code: str) -> str:
    """`Path("..") / "data"` and `join("..", "data")` as `"../data"`."""
    code = _JOIN_CALL.sub(lambda call: _COMMA_BETWEEN_TEXTS.sub("/", call[0]), code)
    return _SLASH_BETWEEN_TEXTS.sub("/", code)


def _starts_in(code: str, starts: list[Path]) -> list[Path]:
    """Where relative paths may start: in `starts`, and wherever the code changes to from there."""
    first, *others = starts
    for target in entered_folders(code)[:_MOST_STARTS]:
        word = _expanded(target, first)
        found = (_joined(word, origin) for origin in [first, *others])
        entered = [Path(place) for place in found if os.path.isdir(place)]  # noqa: PTH112 - never raises
        others = [path for path in dict.fromkeys([*others, *entered]) if path != first]
        others = others[-_MOST_STARTS:]
    return [first, *others]


def place_of(word: str, start: Path) -> Path:
    """Where a path leads from `start`, going by its text."""
    return Path(_joined(word, start))


def _joined(word: str, start: Path) -> str:
    """As text, since a long script has thousands of words and pathlib is slow."""
    if word == "~" or word.startswith("~/"):
        word = str(Path.home()) + word[1:]
    whole = word if word.startswith("/") else f"{start}/{word}"
    return os.path.normpath("/" + whole.lstrip("/"))


def _has_a_name(word: str) -> bool:
    """`a * b`, `{}` and `$a/$b` say nothing of a file."""
    return bool(word.strip("*?/ "))


def shows_only_paths(summary: str) -> bool:
    """Whether an attachment's summary is a `Path` or a list of them, and so its whole value."""
    rest, count = _SHOWN_PATH.subn("", summary)
    return count > 0 and not rest.strip("[](), ")


def _read_script(path: Path) -> str:
    """Nothing for what is no small, regular file."""
    with swallowing(OSError):
        if path.is_file() and 0 < path.stat().st_size <= _LARGEST_SCRIPT:
            return path.read_text("utf-8", errors="replace")
    return ""


def _most_like_paths(words: list[str]) -> list[str]:
    """If there are too many, those with a slash come first."""
    return sorted(filter(_could_be_a_path, words), key=lambda word: "/" not in word)[:_MOST_WORDS]


def _could_be_a_path(word: str) -> bool:
    return 0 < len(word) <= _LONGEST_PATH and "\0" not in word and "\n" not in word


def _expanded(word: str, start: Path) -> str:
    """As the shell would see it. What only the running program knows may be anything."""
    word = word.replace("\\ ", " ")
    if "$" not in word and "{" not in word:
        return word
    word = re.sub(r"^\$(PWD\b|\{PWD\})", lambda _: str(start), word)
    return _UNKNOWN_PART.sub("*", os.path.expandvars(word))


def _shown_paths(summary: str) -> Iterator[str]:
    """The `Path` values in what the agent was told of an attachment."""
    for literal in _SHOWN_PATH.findall(summary):
        try:
            word = ast.literal_eval(literal)
        except (SyntaxError, ValueError):  # some text that only looks like one
            continue
        if _could_be_a_path(word):
            yield word


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
