"""Where Claude Code keeps transcripts, and finding one by its id."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from pathlib import Path

import platformdirs

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.text import encodable
from opencli_nb.transcripts import paths
from opencli_nb.transcripts.decoding import records_in
from opencli_nb.transcripts.paths import (
    AGENT_PREFIX,
    DESKTOP_FOLDER,
    SIZE,
    SUBAGENTS,
    SUFFIX,
    Signature,
)

EARLIER = "earlier"
DEEPEST_SUBAGENT_FOLDER = 8


class Inventory:
    """The transcripts in the folders that it was shown, and what could not be looked at."""

    def __init__(self) -> None:
        self.files: dict[str, Signature] = {}
        self.problems: list[tuple[str, str]] = []  # a file or folder, and the reason

    def add_project(self, project: str | Path) -> None:
        for entry in self.entries(project):
            if entry.name.endswith(SUFFIX):
                self._add(entry)
            elif entry.name == SUBAGENTS:
                self.add_subagents(entry.path)
            else:
                self.add_subagents(f"{entry.path}{os.sep}{SUBAGENTS}")

    def add_conversations(self, project: str | Path, id_prefix: str = "") -> None:
        for entry in self.entries(project):
            if entry.name.startswith(id_prefix) and paths.is_conversation(entry.name):
                self._add(entry)

    def add_subagents(self, folder: str | Path, depth: int = DEEPEST_SUBAGENT_FOLDER) -> None:
        for entry in self.entries(folder):
            name = entry.name
            if name.startswith(AGENT_PREFIX) and name.endswith(SUFFIX):
                self._add(entry)
            elif depth and "." not in name and name != "model-calls":
                self.add_subagents(entry.path, depth - 1)

    def _add(self, entry: os.DirEntry[str]) -> None:
        try:
            if entry.is_file():
                self.files[entry.path] = paths.signature(entry.stat())
            else:
                self.problems.append((entry.path, "not a file"))
        except FileNotFoundError:
            pass
        except OSError as error:
            self.problems.append((entry.path, error.strerror or str(error)))

    def entries(self, folder: str | Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.problems.append((str(folder), error.strerror or str(error)))
        return []


def desktop_homes() -> list[Path]:
    """The desktop app's folder, unless there is none or another history has been asked for."""
    is_usual = places.claude_home() == Path.home() / ".claude"
    folder = platformdirs.user_config_path("Claude", appauthor=False, roaming=True) / DESKTOP_FOLDER
    return [folder] if is_usual and os.path.isdir(folder) else []  # noqa: PTH112 (never raises)


def config_directories(home: Path) -> list[Path]:
    """The desktop app has one for each conversation. Any other home is one itself."""
    if home.name != DESKTOP_FOLDER:
        return [home]
    return sorted(home.glob("*/*/local_*/.claude"))


def transcripts_in(*homes: Path) -> Inventory:
    """Every conversation and subagent of some config directories whose path can be stored."""
    found = Inventory()
    for home in chain.from_iterable(map(config_directories, homes)):
        for project in found.entries(home / "projects"):
            found.add_project(project.path)
    for path in list(filterfalse(str.isascii, found.files)):
        if encodable(path) != path:
            del found.files[path]
            found.problems.append((path, "its name is not UTF-8"))
    found.problems = [(encodable(path), reason) for path, reason in found.problems]
    return found


def conversations_in(home: Path, id_prefix: str = "") -> dict[str, Signature]:
    found = Inventory()
    for directory in config_directories(home):
        for project in found.entries(directory / "projects"):
            found.add_conversations(project.path, id_prefix)
    return found.files


def subagent_files(transcript: Path) -> Iterator[Path]:
    """Those in the conversation's own folder, and those in its project's whose lines name it."""
    own = Inventory()
    own.add_subagents(transcript.with_suffix("") / SUBAGENTS)
    yield from map(Path, sorted(own.files))
    shared = Inventory()
    shared.add_subagents(transcript.parent, depth=0)
    shared.add_subagents(transcript.parent / SUBAGENTS)
    for path in map(Path, sorted(shared.files)):
        if _session_named_in(path) == transcript.stem:
            yield path


def _session_named_in(path: Path) -> str:
    with swallowing(OSError):  # `problems` reports it
        return next((record.session_id for record in records_in(path) if record.session_id), "")
    return ""


def archive_home(home: Path | None = None) -> Path:
    """Our copy of a config directory's transcripts, laid out as it is."""
    return places.state_home() / "archive" / folder_name_for(home or places.claude_home())


def archived_homes(home: Path) -> list[Path]:
    """The archive, if there is one, then the copies that rewritten transcripts pushed out of it."""
    archive = archive_home(home)
    if not archive.is_dir():
        return []
    return [archive, *sorted((archive / EARLIER).glob("*"), reverse=True)]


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
        copies = conversations_in(home, session_id)
        for path in map(Path, sorted(copies, key=lambda path: copies[path][SIZE])):
            found[path.stem] = path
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
