"""Where Claude Code keeps transcripts, and finding one by its id."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.text import encodable
from opencli_nb.transcripts.decoding import records_in
from opencli_nb.transcripts.paths import AGENT_PREFIX, SUBAGENTS, SUFFIX, Signature, signature

EARLIER = "earlier"
DEEPEST_SUBAGENT_FOLDER = 8


class Listing:
    """Every transcript under some config directories, and what could not be looked at."""

    def __init__(self, homes: Iterable[Path]) -> None:
        self.files: dict[str, Signature] = {}
        self.problems: list[tuple[str, str]] = []
        for home in homes:
            for project in self._entries(str(home / "projects")):
                for entry in self._entries(project.path):
                    if entry.name.endswith(SUFFIX):
                        self._add(entry)
                    elif entry.name == SUBAGENTS:
                        self._add_subagents(entry.path)
                    else:
                        self._add_subagents(f"{entry.path}{os.sep}{SUBAGENTS}")

    def _add_subagents(self, folder: str, depth: int = 0) -> None:
        for entry in self._entries(folder):
            name = entry.name
            if name.endswith(SUFFIX) and name.startswith(AGENT_PREFIX):
                self._add(entry)
            elif "." not in name and name != "model-calls" and depth < DEEPEST_SUBAGENT_FOLDER:
                self._add_subagents(entry.path, depth + 1)

    def _add(self, entry: os.DirEntry[str]) -> None:
        try:
            if not entry.path.isascii() and (shown := encodable(entry.path)) != entry.path:
                self.problems.append((shown, "its name is not UTF-8"))
            elif entry.is_file():
                self.files[entry.path] = signature(entry.stat())
            else:
                self.problems.append((entry.path, "not a file"))
        except FileNotFoundError:
            pass
        except OSError as error:
            self.problems.append((entry.path, error.strerror or str(error)))

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.problems.append((folder, error.strerror or str(error)))
        return []


def subagent_files(transcript: Path) -> Iterator[Path]:
    """Those in the conversation's own folder, and those in its project's whose lines name it."""
    pattern = f"{AGENT_PREFIX}*{SUFFIX}"
    project = transcript.parent
    yield from sorted((transcript.with_suffix("") / SUBAGENTS).rglob(pattern))
    for path in sorted([*project.glob(pattern), *(project / SUBAGENTS).rglob(pattern)]):
        if _session_named_in(path) == transcript.stem:
            yield path


def _session_named_in(path: Path) -> str:
    try:
        return next((record.session_id for record in records_in(path) if record.session_id), "")
    except OSError:  # `problems` reports it
        return ""


def archive_home(home: Path | None = None) -> Path:
    """Our copy of a config directory's transcripts, laid out as it is."""
    return places.state_home() / "archive" / folder_name_for(home or places.claude_home())


def archived_homes(home: Path) -> list[Path]:
    """The archive, if there is one, then the copies that rewritten transcripts pushed out of it."""
    archive = archive_home(home)
    return (
        [archive, *sorted((archive / EARLIER).glob("*"), reverse=True)] if archive.is_dir() else []
    )


def folder_name_for(home: Path) -> str:
    home = home.resolve()
    return f"{home.name.lstrip('.')[:40]}-{hashlib.sha256(bytes(home)).hexdigest()[:12]}"


def find_transcript(session_id: str, homes: Iterable[Path] | None = None) -> Path:
    """The transcript with this id or unique prefix. Of several copies, the first home's counts.

    By default only Claude Code's own directory is searched, as only that can be resumed.
    """
    homes = [places.claude_home()] if homes is None else list(homes)
    found: dict[str, Path] = {}
    for home in reversed(homes):
        copies = [
            project / name
            for project in (home / "projects").glob("*/")
            for name in _names(project)
            if name.startswith(session_id) and name.endswith(SUFFIX)
            if not name.startswith(AGENT_PREFIX)
        ]
        found |= {path.stem: path for path in sorted(copies, key=lambda p: p.lstat().st_size)}
    where = " or ".join(map(str, homes))
    return found[only_match(session_id, found, f"conversation in {where}")]


def only_match(prefix: str, ids: Iterable[str], what: str) -> str:
    """The one id that is `prefix` or starts with it."""
    matches = sorted({each for each in ids if each.startswith(prefix)} if prefix else ())
    if len(matches) == 1 or prefix in matches:
        return matches[0]
    if matches:
        some = ", ".join(matches[:3])
        raise OpencliError(f"{len(matches)} ids start with {prefix!r}, such as {some}. Give more.")
    raise OpencliError(f"No {what} has an id that starts with {prefix!r}.")


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208  # a Path for each of 20,000 names is slow
    except OSError:
        return []
