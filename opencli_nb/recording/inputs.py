"""The files that a recorded turn depends on, and their hashes."""

import fnmatch
import os
import re
import sys
import zipfile
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from opencli_nb.config.folders import PathLike
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.listings import TooManyFiles
from opencli_nb.file_changes.snapshots import hashes_of
from opencli_nb.file_changes.versions import Files, content_of, is_link, printable, was_read
from opencli_nb.file_changes.walk import RECORDING_HEADER
from opencli_nb.files import home_expanded
from opencli_nb.logs import swallowing
from opencli_nb.recording.format import Kind, kind_of
from opencli_nb.recording.replayed_folders import NOTE, is_replayed
from opencli_nb.render.words import EXPORT_MARK
from opencli_nb.transcripts.sealed import read_start

Hashes = dict[str, str]  # content ids by path
NAMED = "inputs="  # starts the key of each file beyond the folder that `inputs=` names
UNREADABLE = "0" * 40
# What `opencli-nb open` makes. No `import` can name the folder.
OPENED_ZIP = "run.zip"
OPENED_FILES = "run-files"
_PERSONAL = (".claude/settings.local.json", "CLAUDE.local.md")
_MAP_ROW = re.compile(rb'\{"version":\d+,"key":"[0-9a-f]{32}","prompt":')


class Inputs:
    """The folder's files and `named` paths. A named `!pattern` leaves matching files out."""

    def __init__(
        self, folder: Path, named: Iterable[PathLike] = (), notebook: Path | None = None
    ) -> None:
        self.folder = folder
        self.notebook = notebook and notebook.resolve()  # the one being edited
        self.recordings: list[Path] = []  # those in the folder, at the last scan
        self.named: dict[str, Path] = {}
        self.patterns: list[str] = []
        self._files: Files = {}  # at the last scan, so that only what changed is looked at
        self._hashes: Hashes = {}
        self._links: set[str] = set()
        self._replays: Hashes = {}  # the notes of those into subfolders, by subfolder
        for item in named:
            if not isinstance(item, str | os.PathLike):
                raise OpencliError(
                    f"`inputs` takes paths, not a {type(item).__name__}. Use `attach=` for it."
                )
            if isinstance(item, str) and item.startswith("!"):
                pattern = item[1:].removeprefix("./").rstrip("/")
                self.patterns += [fnmatch.translate(pattern), fnmatch.translate(f"{pattern}/*")]
            else:
                self._name(home_expanded(item))

    def scan(self) -> Hashes:
        try:
            hashes = self._folder_hashes()
            for name, path in self.named.items():
                hashes |= _hashes_at(path, name)
        except TooManyFiles as error:
            raise ReplayError(
                f"{error}, too many to check for a recording. Give the chat a smaller `folder`."
            ) from None
        return hashes

    def kinds(self) -> dict[str, Kind]:
        """Of the folder's links and programs, at the last scan."""
        kinds = (
            (path, kind_of(versions.mode_of(version))) for path, version in self._files.items()
        )
        # What lies behind a link that leaves the folder counts as a file.
        unusual = ((path, kind) for path, kind in kinds if kind != "file")
        return {printable(p): kind for p, kind in unusual if not self._target_beyond(p)}

    def matches_a_pattern(self, path: str) -> bool:
        return any(re.match(pattern, path) for pattern in self.patterns)

    def leaves_out(self, path: str) -> bool:
        return path in _PERSONAL or self.matches_a_pattern(path)

    def counted(self, hashes: Hashes, ignored: Collection[str], changed: Collection[str]) -> Hashes:
        """Those of a scan's files that a turn depends on, whether or not it opened them."""
        return {
            path: content
            for path, content in hashes.items()
            if path in changed
            or not (path in ignored or self.leaves_out(path) or self.is_ours(path, content))
        }

    def drivers(self, hashes: Hashes) -> list[str]:
        """The notebook or script being edited, and other notebooks that run chats."""
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        own = [Path(path).resolve() for path in (self.notebook, script) if path]
        inside = (path for path in own if path.is_relative_to(self.folder))
        found = {path.relative_to(self.folder).as_posix() for path in inside}
        notebooks = (path for path in hashes if path.endswith(".ipynb"))
        found |= {path for path in notebooks if _runs_chats(self.folder / path, hashes[path])}
        return sorted((found & hashes.keys()) - self.named.keys())

    def replayed(self) -> list[str]:
        """The files that are as a replay into a subfolder left them. It scans the folder."""
        files = self.scan().items()
        return [path for path, id_ in files if is_replayed(self.folder, path, id_, self._replays)]

    def is_ours(self, path: str, content: str) -> bool:
        """Whether it is an export, a copy from one that was replayed, or a map's recording."""
        if is_replayed(self.folder, path, content, self._replays):
            return not any(f"{path}/".startswith(f"{name}/") for name in self.named)
        opened, separator, _ = path.partition(f"/{OPENED_FILES}/")
        if separator and _is_ours(self.folder / opened / OPENED_ZIP, content):
            return True
        may_be = path.endswith((".zip", ".html", ".md", ".ipynb", "rows.jsonl"))
        return may_be and _is_ours(self.folder / path, content)

    def _name(self, given: Path) -> None:
        path = next((p for p in (self.folder / given, given.absolute()) if p.exists()), None)
        if path is None:
            raise OpencliError(f"The input {given} does not exist. Name a file or a folder.")
        if (real := path.resolve()).is_relative_to(self.folder):
            self.named[printable(real.relative_to(self.folder).as_posix())] = real
            return
        # Known by name alone, since it lies somewhere else on another machine.
        name = NAMED + printable(Path(os.path.abspath(path)).name)  # noqa: PTH100 - keeps links
        self.named[name if name not in self.named else f"{name} {len(self.named) + 1}"] = path

    def _folder_hashes(self) -> Hashes:
        snapshots = hashes_of(self.folder)
        files = snapshots.refresh()
        self.recordings = [self.folder / path for path in snapshots.recordings]
        if files is not self._files:
            for path in self._files.keys() - files.keys():
                self._hashes.pop(printable(path), None)
            fresh = {p: version for p, version in files.items() if self._files.get(p) != version}
            self._hashes |= _ids(fresh)
            self._take_out_notes(files)
            links = (*self._links, *fresh)
            self._links = {path for path in links if path in files and is_link(files[path])}
            self._files = files
        hashes = dict(self._hashes)
        for path in self._links:  # data is often linked in from elsewhere
            if target := self._target_beyond(path):
                del hashes[printable(path)]
                hashes |= _hashes_at(target, printable(path))
        return hashes

    def _take_out_notes(self, files: Files) -> None:
        notes = _ids({path: files[path] for path in files if path.endswith(NOTE)})
        for path in notes:
            self._hashes.pop(path, None)
        inner = (path for path in notes if path.endswith(f"/{NOTE}"))
        self._replays = {path.removesuffix(NOTE): notes[path] for path in inner}

    def _target_beyond(self, path: str) -> Path | None:
        target = Path(os.path.realpath(self.folder / path))
        is_near = target.is_relative_to(self.folder) or self.folder.is_relative_to(target)
        return None if is_near else target


def _ids(files: Files, prefix: str = "") -> Hashes:
    return {
        prefix + printable(path): content_of(version) if was_read(version) else UNREADABLE
        for path, version in files.items()
    }


def _hashes_at(path: Path, name: str) -> Hashes:
    with swallowing(OSError):
        if path.is_dir():
            return _ids(hashes_of(path).refresh(), "" if name == "." else f"{name}/")
        if path.is_file():
            return {name: versions.remembered_file_id(path, versions.stamp_of(path.stat()))}
    return {}


def is_export(path: Path) -> bool:
    """Whether `export` wrote this file."""
    with swallowing(OSError, zipfile.BadZipFile):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                return RECORDING_HEADER in archive.namelist()
        with path.open("rb") as file:
            # The first lines only: a notebook may well mention the command in a cell.
            return EXPORT_MARK.encode() in file.read(90)
    return False


@lru_cache(maxsize=2**16)
def _is_ours(path: Path, _: str) -> bool:
    return bool(_MAP_ROW.search(read_start(path, 90))) or is_export(path)


@lru_cache(maxsize=4096)
def _runs_chats(path: Path, _: str) -> bool:
    with swallowing(OSError):
        return b"opencli_nb" in path.read_bytes()
    return False
