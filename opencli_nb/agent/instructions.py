"""Instruction files as text, for when Claude Code may not load them along with their settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from opencli_nb import places

LARGEST_INSTRUCTIONS = 400_000  # characters of one file
MOST_RULES = 200  # files in one `rules` folder
_CLAUDES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_AGENTS = ("AGENTS.md", ".claude/AGENTS.md")
_RULES = ".claude/rules"
INSTRUCTION_NAMES = (*_CLAUDES, *_AGENTS, _RULES)
_FOR_SOME_PATHS = re.compile(r"---\r?\n(?:(?!---).*\n)*?paths:")


def user_instructions() -> str:
    home = places.claude_home()
    return "".join(map(_instructions, [home / "CLAUDE.md", *_rules(f"{home}/rules")]))


def folder_instructions(folder: Path) -> str:
    """Those of the folder and the ones above it."""
    return "".join(_instructions(file, within=place) for place, file in _files_down_to(folder))


class SubfolderInstructions:
    """An agent gets those of a subfolder once, when it first reads a file in there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._given: set[tuple[str | None, Path]] = set()

    def new_for(self, read: Path, agent: str | None) -> str:
        text = ""
        for place, file in _files_down_to(read.parent):
            if self._folder in place.parents and (agent, file) not in self._given:
                self._given.add((agent, file))
                text += _instructions(file, within=self._folder)
        return text.strip()

    def forget(self) -> None:
        """The conversation no longer holds them."""
        self._given.clear()


def _files_down_to(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each with the folder that it is for. AGENTS.md counts where there is no CLAUDE.md."""
    nested = (*reversed(folder.parents), folder)
    has_claudes = any(next(_present(place, _CLAUDES), None) for place in nested)
    for place in nested:
        files = list(_present(place, _CLAUDES if has_claudes else _AGENTS))
        if f"{place}/.claude" != str(places.claude_home()):
            files += _rules(f"{place}/{_RULES}")
        yield from ((place, file) for file in files)


def _present(place: Path, names: tuple[str, ...]) -> Iterator[Path]:
    for name in names:
        path = f"{place}/{name}"  # as text, since few exist and each message looks for them
        if os.path.lexists(path) and Path(path).parent != places.claude_home():
            yield Path(path)


def _rules(folder: str) -> list[Path]:
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        return []
    return sorted(islice(Path(folder).rglob("*.md"), MOST_RULES))


def _instructions(path: Path, *, within: Path | None = None, depth: int = 3) -> str:
    """One such file and those that it names with `@`. None may lead out of `within`."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (never raises)
        return ""
    if within and not path.resolve().is_relative_to(within):
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST_INSTRUCTIONS)
    named = dict.fromkeys(re.findall(r"(?<!\S)@([\w./-]+\.md)\b", text) if depth else ())
    more = (
        _instructions(path.parent / name, within=within, depth=depth - 1) for name in [*named][:9]
    )
    scope = ", only for files that match its `paths`" if _FOR_SOME_PATHS.match(text) else ""
    return f"\n\nInstructions from {path}{scope}:\n\n{text}{''.join(more)}"
