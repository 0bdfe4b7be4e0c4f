"""Instruction files: which there are, and their text for when Claude Code may not load them."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from opencli_nb import places
from opencli_nb.logs import swallowing

LARGEST_INSTRUCTIONS = 400_000  # characters of one file
MOST_RULES = 200  # files in one `rules` folder
_CLAUDES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_AGENTS = ("AGENTS.md", ".claude/AGENTS.md")
_RULES = ".claude/rules"
_LONGEST_READ = 2**20  # characters in which imports are looked for
_MOST_FILES = 200
_AT_PATH = re.compile(r"""(?<!\S)@(?:"([^"\n\0]+)"|([^\s#\0]*[\w/]))""")
_FOR_SOME_PATHS = re.compile(r"---\r?\n(?:(?!---).*\n)*?paths:")


def at_paths(text: str) -> list[str]:
    """What `@path` names in a prompt or an instruction file, which Claude Code reads unasked."""
    return list(dict.fromkeys(quoted or bare for quoted, bare in _AT_PATH.findall(text)))


def instruction_files(folder: Path) -> list[Path]:
    """All that may reach an agent: the folder's, those above it, the user's, and their imports."""
    names = (*_CLAUDES, *_AGENTS, _RULES)
    wanted = [place / name for place in (folder, *folder.parents) for name in names]
    wanted += [places.claude_home() / "CLAUDE.md", places.claude_home() / "rules"]
    found = [path for path in dict.fromkeys(wanted) if os.path.exists(path)]  # noqa: PTH110 (never raises)
    for file in found:  # which grows meanwhile
        if file.suffix != ".md":
            continue
        for named in _imports(file, _read(file) or ""):
            path = Path(os.path.normpath(named))
            if path not in found and len(found) < _MOST_FILES and os.path.isfile(path):  # noqa: PTH113
                found.append(path)
    return found


def user_instructions() -> str:
    home = places.claude_home()
    return "".join(map(_instructions, [home / "CLAUDE.md", *_rules(f"{home}/rules")]))


def folder_instructions(folder: Path) -> str:
    """Those of the folder and the ones above it."""
    return "".join(_instructions(file, within=place) for place, file in _files_down_to(folder))


def instructions_left_behind(original: Path, copy: Path) -> str:
    """Those above a folder that are not above its copy too."""
    return "".join(
        _instructions(file, within=place)
        for place, file in _files_down_to(original)
        if place != original and place not in copy.parents
    )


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
    text = _read(path)
    if text is None or (within and not path.resolve().is_relative_to(within)):
        return ""
    text = text[:LARGEST_INSTRUCTIONS]
    scope = ", only for files that match its `paths`" if _FOR_SOME_PATHS.match(text) else ""
    parts = [f"\n\nInstructions from {path}{scope}:\n\n{text}"]
    if depth:
        named = [file for file in _imports(path, text) if file.suffix == ".md"]
        parts += [_instructions(file, within=within, depth=depth - 1) for file in named[:9]]
    return "".join(parts)


def _imports(path: Path, text: str) -> list[Path]:
    return [path.parent / os.path.expanduser(word) for word in at_paths(text)]  # noqa: PTH111 (never raises)


def _read(path: Path) -> str | None:
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        with swallowing(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LONGEST_READ)
    return None
