"""The repository that a project belongs to, which is the same for all its worktrees and copies.

Only git's own small files are read. Nothing is run, as the folder may be anyone's.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, json

from opencli_nb import places
from opencli_nb.agent.copied_folders import copy_name_of, copy_named, original_of
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log, swallowing
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored
from opencli_nb.text import encodable
from opencli_nb.transcripts.sealed import read_start

VERSION = 1
_IN_A_WORKTREE = re.compile(r"[/\\](?:\.claude[/\\]worktrees|\.worktrees)[/\\].*", re.S)
_LONGEST_LINK = 4096  # bytes


class _Worktrees(Versioned):
    """No cache: a worktree is removed once its branch is merged, and then only this knows of it."""

    origins: dict[str, str] = {}


class _Attempts(Struct):
    top: str


def repos_of(projects: Iterable[str]) -> dict[str, str]:
    """By project: the folder of its repository's main worktree, or else the project itself."""
    wanted = set(projects)
    if not wanted:
        return {}
    before = _known_worktrees()
    worktrees = dict(before)
    copies = f"{places.copies_home()}{os.sep}"
    found = {}
    for project in wanted:
        folder = _copied_folder(project, worktrees) if project.startswith(copies) else project
        found[project] = encodable(_repo_of(folder, worktrees))
    if news := dict(worktrees.items() - before.items()):
        with swallowing(OpencliError, OSError):  # it is tried again while they exist
            _remember(news)
    return found


def _path() -> Path:
    return places.state_home() / "worktrees.json"


def _stored() -> _Worktrees:
    return read_stored(_path(), _Worktrees, VERSION) or _Worktrees(VERSION)


def _known_worktrees() -> dict[str, str]:
    try:
        return _stored().origins
    except OpencliError as error:
        log.warning("Worktrees that have been removed now count by themselves. %s", error)
        return {}


def _remember(origins: dict[str, str]) -> None:
    with lock_for(_path()):
        stored = _stored()
        stored.origins |= {encodable(copy): encodable(origin) for copy, origin in origins.items()}
        write_stored(_path(), stored)


def _copied_folder(project: str, worktrees: dict[str, str]) -> str:
    with swallowing(OSError, ValueError):  # the attempts' record is deleted in the end
        if original := _original(Path(project)):
            worktrees[project] = str(original)
    return worktrees.get(project, project)


def _repo_of(project: str, worktrees: dict[str, str]) -> str:
    """`worktrees` has where each worktree, copy or subfolder came from, and learns of more."""
    by_name = _IN_A_WORKTREE.sub("", project)
    folder = Path(by_name)
    if not folder.is_absolute():  # it is another system's
        return by_name
    with swallowing(OSError, ValueError):
        home = Path.home()
        around_home = {home, *home.parents}
        for top in (folder, *folder.parents):
            if top != folder and top in around_home:
                break  # a repository of dotfiles is not that of every folder in the home
            if (top / ".git").is_dir():
                if top != folder:  # for when the whole repository has been deleted
                    worktrees[str(folder)] = str(top)
                return str(top)
            if (top / ".git").is_file():
                if main := _main_worktree(top):
                    worktrees[str(top)] = str(main)
                return worktrees.get(str(top), str(top))
            if str(top) in worktrees and not top.exists():
                return worktrees[str(top)]
    return by_name


def _main_worktree(top: Path) -> Path | None:
    """None for a submodule, which is a repository of its own."""
    private = Path(os.path.normpath(top / _link_in(top / ".git").removeprefix("gitdir: ")))
    if private.parent.name != "worktrees":
        return None
    shared = private.parent.parent
    return shared.parent if shared.name.startswith(".") else shared  # else it is bare


def _link_in(path: Path) -> str:
    return os.fsdecode(read_start(path, _LONGEST_LINK)).strip()


def _original(folder: Path) -> Path | None:
    """The folder that an attempt's copy stands for. The set's record outlasts a discard."""
    name = copy_name_of(folder)
    if name is None:
        return None
    if original := original_of(folder):
        return original
    record = places.state_home() / "attempts" / name.rpartition("-")[0] / "attempts.json"
    top = Path(json.decode(record.read_bytes(), type=_Attempts).top)
    return top / folder.relative_to(copy_named(name, top))
