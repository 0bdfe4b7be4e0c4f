"""What a copy of a folder gets: which files are copied, and which are only linked."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb import places, workers
from opencli_nb.attempting.git_copies import RepositoryCopy, ignored_without_a_repository
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.git_command import GitFailed, git_as_the_user, run
from opencli_nb.file_changes.git_state import git_state
from opencli_nb.file_changes.listings import MOST_FILES, own_folders
from opencli_nb.file_changes.snapshots import FIRST_COPY_LIMIT
from opencli_nb.file_changes.store import LARGEST_COPY, MB
from opencli_nb.file_changes.tree import FolderContents, walk
from opencli_nb.file_changes.versions import MODE, SIZE, Files, Stamp
from opencli_nb.file_changes.walk import IGNORED_FOLDERS, is_left_out, is_noise, may_be_placeholder
from opencli_nb.logs import swallowing

# Claude Code follows no link to these, and its sandbox cannot protect one.
_COPIED_THOUGH_IGNORED = {".claude", ".mcp.json", "AGENTS.md", "CLAUDE.local.md", "CLAUDE.md"}
_WAY_OUT = "Name its data in a .gitignore, so that it is linked, or give a smaller `folder`."


@dataclass
class Listing:
    """Paths are from `top`, as they are on disk."""

    top: Path
    files: dict[str, Stamp] = field(default_factory=dict)
    folders: Files = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    repositories: dict[str, RepositoryCopy] = field(default_factory=dict)  # by "" or "sub/"

    @property
    def size(self) -> int:
        return sum(stamp[SIZE] for stamp in self.files.values())


def top_of(folder: Path) -> Path:
    """The repository that `folder` is a working part of, or else the folder itself."""
    state = git_state(folder)
    top = Path(state.repository) if state else folder
    if top not in folder.parents or Path.home().resolve().is_relative_to(top):
        return folder
    if is_left_out(top, f"{folder.relative_to(top)}/file", frozenset()):
        return folder
    asked = ("-c", "core.fsmonitor=false", "check-ignore", "--no-index", "--", str(folder))
    return folder if run(git_as_the_user(top), *asked, fine=(0, 1)) else top


def list_folder(top: Path, scratch: Path, *, secret: list[Path], denied: list[Path]) -> Listing:
    """`secret` paths are linked, so that they stay as hidden as they are. `denied` are left out."""
    listing = Listing(top)
    left_out = {*_inside(top, denied), *_inside(top, map(Path, own_folders()))}
    left_out |= set(_inside(top, [places.copies_home()]))
    left_out.add(".claude/worktrees")  # other copies, made by Claude Code
    linked = {*_inside(top, secret), *_ignored_in(listing, "", scratch)}
    asked = {""}
    while True:
        contents = _walk(top, left_out | linked)
        markers = [*contents.stamps, *contents.others]
        nested = {path.rpartition(".git")[0] for path in markers if _is_git_marker(path)} - asked
        if not nested:
            break
        asked |= nested
        for prefix in nested:
            linked.update(_ignored_in(listing, prefix, scratch))
    _sort_out(listing, contents, left_out, linked)
    if len(listing.links) > MOST_FILES:
        raise OpencliError(f"{top} has too many ignored files to link. Ignore their whole folder.")
    if listing.size > FIRST_COPY_LIMIT:
        raise OpencliError(
            f"{top} holds {listing.size // MB:,} MB to copy, and the limit is "
            f"{FIRST_COPY_LIMIT // MB:,} MB. {_WAY_OUT}"
        )
    for prefix, repository in listing.repositories.items():
        repository.finish(listing.files, prefix)
        repository.exclude([p.removeprefix(prefix) for p in listing.links if p.startswith(prefix)])
    return listing


def _ignored_in(listing: Listing, prefix: str, scratch: Path) -> list[str]:
    """Also notes the repository that is there, if one is."""
    folder = listing.top / prefix
    state = git_state(folder)
    names = []
    if state and Path(state.repository) == folder:
        repository = listing.repositories[prefix] = RepositoryCopy(state, scratch)
        names = repository.ignored()
    else:
        with swallowing(GitFailed):  # with no git, nothing is ignored
            names = ignored_without_a_repository(folder, scratch)
    paths = [prefix + name.removesuffix("/") for name in names]
    return [path for path in paths if _COPIED_THOUGH_IGNORED.isdisjoint(path.split("/"))]


def _walk(top: Path, not_entered: set[str]) -> FolderContents:
    skipped = frozenset(f"{top}/{path}" for path in not_entered)
    contents = workers.call(MOST_FILES, walk, str(top), skipped, MOST_FILES, True)
    if contents is None:
        raise OpencliError(f"{top} holds more than {MOST_FILES:,} files to copy. {_WAY_OUT}")
    return contents


def _sort_out(
    listing: Listing, contents: FolderContents, left_out: set[str], linked: set[str]
) -> None:
    for path, version in contents.others.items():
        if versions.is_folder(version):
            listing.folders[path] = version
        elif version != versions.UNKEPT and not _is_git_marker(path):
            linked.add(path.removesuffix("/"))  # an environment or the like
    for path, stamp in contents.stamps.items():
        if path in left_out or path in linked or _is_git_marker(path):
            continue
        if stamp[SIZE] > LARGEST_COPY or _leads_out(listing.top, path, stamp):
            linked.add(path)
        else:
            listing.files[path] = stamp
    not_entered = {f"{path}/" for path in linked | left_out}
    listing.links = [
        path
        for path in sorted(linked - left_out)
        if not_entered.isdisjoint(versions.folders_above(path)) and _is_worth_a_link(path)
    ]


def _is_worth_a_link(path: str) -> bool:
    name = path.rpartition("/")[2]
    return not (name in IGNORED_FOLDERS or is_noise(name) or may_be_placeholder(path))


def _leads_out(top: Path, path: str, stamp: Stamp) -> bool:
    """Whether it is a relative link that would lead nowhere from a copy."""
    if not stat.S_ISLNK(stamp[MODE]):
        return False
    target = Path(path).parent / (top / path).readlink()
    return Path(os.path.normpath(target)).parts[:1] == ("..",)


def _is_git_marker(path: str) -> bool:
    return ".git" in path and path.removesuffix("/").rpartition("/")[2] == ".git"


def _inside(top: Path, paths: Iterable[Path]) -> list[str]:
    return [str(path.relative_to(top)) for path in paths if top in path.parents]
