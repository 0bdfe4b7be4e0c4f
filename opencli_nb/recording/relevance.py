"""Whether a recorded turn has anything to do with a file, going by what the turn did."""

import fnmatch
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from opencli_nb.agent.instructions import instruction_files
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.recording.format import RecordedTurn
from opencli_nb.recording.inputs import NAMED
from opencli_nb.recording.mentions import Mentions
from opencli_nb.recording.portable import local

# What people keep beside their work, and what a program seldom picks up without naming it.
_PAPERS = frozenset(".md .txt .rst .log .pdf .docx .pptx .html .ipynb .png .jpg .jpeg .svg".split())
_INSTRUCTIONS = re.compile(r"(?:^|/)(?:CLAUDE\.md$|AGENTS\.md$|\.mcp\.json$|\.claude/)")
_SEARCHES_A_TREE = re.compile(r"\b(?:rg|ag|ack)\s|\bgrep\s[^|;&\n]*?(?<!\S)-(?:\w*[rR]|-recursive)")
_OPEN_ENDED = ("command", "kernel-run", "function", "connector")
# What a command only prints, records or passes over: as in `echo .env >> .gitignore`. Other
# quoted text is matched only to be kept, since a `#` or an `echo` in it is not the shell's.
_MERE_WORDS = re.compile(
    r"""(?:^|(?<=[;&|(\n])|\b(?:then|else|do)[ ])[ ]*(?:echo|printf|git[ ]+check-ignore)[ ]
        (?:'[^']*'|"[^"$`]*"|[^;&|<>\n'"$`])*+(?!\|(?!\|))  # the next program may open a name
    |\bgit[ ]+commit(?:[ ]+-[\w-]+(?:(?<=m)[ ](?:'[^']*'|"[^"$`]*"
        |"\$\(cat[ ]<<'(?P<end>\w+)'\n(?s:.*?)\n(?P=end)\s*\)"))?)+
    |(?<!\S)--(?:exclude|ignore)[\w-]*[= ]\S+
    |(?<!\S)\#[ ].*
    |(?P<kept>'[^']*'|"[^"]*")""",
    re.X,
)


class _Places(NamedTuple):
    paths: set[str]
    patterns: re.Pattern[str]

    def covers(self, path: str) -> bool:
        # As in a shell, a pattern or a folder does not stand for the hidden files in it.
        is_hidden = PurePosixPath(path.removeprefix(NAMED)).name.startswith(".")
        return path in self.paths or (not is_hidden and bool(self.patterns.match(path)))


class Relevance:
    """For one turn. Paths are from the folder."""

    def __init__(self, recorded: RecordedTurn, folder: Path) -> None:
        self._recorded = recorded
        self._folder = folder
        self._turn = local(recorded.turn, folder)
        steps = (step for step in self._turn.steps if step.kind == "tool")
        self._calls = [step.call for step in steps if step.status != "denied"]

    def changes(self, path: str) -> bool:
        return path in self._changed

    def names(self, path: str) -> bool:
        """Whether the turn changed it, or named it, a pattern for it or a subfolder with it."""
        if self.changes(path):
            return True
        name = PurePosixPath(path.removeprefix(NAMED)).name
        if name in self._text and re.search(rf"(?<![\w.-]){re.escape(name)}(?!\w)", self._text):
            return True
        return self._mentioned.covers(path)

    def needs(self, path: str) -> bool:
        """As `names`, but only by a path that leads to it, and that is more than words."""
        return self.changes(path) or self._opened.covers(path)

    def may_use(self, path: str, inputs: Collection[str]) -> bool:
        """Whether it could have made a difference. `inputs` are the files that the turn found."""
        is_given = path.startswith(NAMED) or path in self._instructions
        if is_given or _INSTRUCTIONS.search(path) or self.names(path) or self._searches_all:
            return True
        if not self._looks_around:
            return False
        file = PurePosixPath(path)
        return file.suffix.lower() not in _PAPERS or _is_one_of_a_set(file, inputs)

    @cached_property
    def _changed(self) -> set[str]:
        changed = {path for output in self._recorded.outputs for path in output.paths}
        return changed | {visit.path for visit in self._recorded.notebooks}

    @cached_property
    def _text(self) -> str:
        cells = [cell.source for visit in self._recorded.notebooks for cell in visit.cells]
        told = [self._turn.prompt, [call.input for call in self._calls], cells]
        return re.sub(r"\\[nt]", " ", msgspec.json.encode(told).decode())

    @cached_property
    def _mentioned(self) -> _Places:
        return self._places_in(self._turn)

    @cached_property
    def _opened(self) -> _Places:
        steps = list(map(_without_mere_words, self._turn.steps))
        if steps == self._turn.steps:
            return self._mentioned
        return self._places_in(replace(self._turn, steps=steps))

    def _places_in(self, turn: Turn) -> _Places:
        mentions = Mentions(self._folder, opens_only_the_folder=True).of(turn)
        paths = self._inner({mention.path for mention in mentions})
        patterns = [*paths, *(f"{path}/*" for path in paths)]
        # `**/*` only lists the folder.
        globs = (call.glob for call in self._calls if call.glob.strip("*/"))
        patterns += [f"*{glob.removeprefix('**/')}" for glob in globs]
        return _Places(paths, re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)"))

    @cached_property
    def _instructions(self) -> set[str]:
        return self._inner(instruction_files(self._folder))

    @cached_property
    def _searches_all(self) -> bool:
        for call in self._calls:
            start = self._folder.joinpath(*call.paths[:1])
            is_everywhere = call.tool == "Grep" and start == self._folder and not call.glob
            if is_everywhere or _SEARCHES_A_TREE.search(call.command):
                return True
        return False

    @cached_property
    def _looks_around(self) -> bool:
        """Whether it listed files, or ran something whose reading we cannot see."""
        return any(call.kind in _OPEN_ENDED or call.runs_cells or call.glob for call in self._calls)

    def _inner(self, paths: Collection[Path]) -> set[str]:
        inside = (path for path in paths if self._folder in path.parents)
        return {path.relative_to(self._folder).as_posix() for path in inside}


def _without_mere_words(step: Step) -> Step:
    if step.kind != "tool" or not step.call.is_bash:
        return step
    command = _MERE_WORDS.sub(lambda found: found["kept"] or " ", step.call.command)
    return replace(step, input=step.input | {"command": command})


def _is_one_of_a_set(file: PurePosixPath, inputs: Collection[str]) -> bool:
    """A third report beside two others is data. README.md and CHANGELOG.md make no set."""
    alike = (PurePosixPath(path) for path in inputs if path.endswith(file.suffix))
    beside = [other for other in alike if other.parent == file.parent and other != file]
    return sum(not other.stem.isupper() for other in beside) >= 2
