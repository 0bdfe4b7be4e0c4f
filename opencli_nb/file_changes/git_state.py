"""A folder's repository, and what differs from its last commit.

A repository's own settings can name programs (filters, a file monitor, a way to fetch), which
`git status` and `git diff` would run. So files are compared in a scratch repository that borrows
the objects and a copy of the index, and has none of the settings.
"""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from opencli_nb.conversation.model import Change
from opencli_nb.file_changes import file_diffs, versions
from opencli_nb.file_changes.changes import action_between, find_renames
from opencli_nb.file_changes.git_command import GitFailed, git_as_the_user, git_in, run
from opencli_nb.file_changes.store import LARGEST_COPY
from opencli_nb.file_changes.versions import MODE, SIZE, Stamp, content_id, printable, read_content
from opencli_nb.file_changes.walk import SKIPPED_FOLDERS
from opencli_nb.logs import log

MOST_DIFFS = 1000
_SUBMODULE = "160000"
_HARMLESS = (
    r"^(core\.(excludesfile|autocrlf|eol|filemode|ignorecase|symlinks|precomposeunicode)"
    r"|user\.(name|email))$"
)


class GitState(NamedTuple):
    repository: str  # its top folder
    branch: str  # empty when no branch is checked out
    commit: str  # empty before the first


class _Candidate(NamedTuple):
    """A file that may differ: its committed content's id and mode, and how it looks on disk."""

    path: str
    blob: str | None
    mode: int
    stamp: Stamp | None


_earlier: dict[Path, dict[_Candidate, Change | None]] = {}  # the panel asks every ten seconds


def git_state(folder: Path) -> GitState | None:
    """None outside a repository, or without git."""
    if not any((place / ".git").exists() for place in (folder, *folder.resolve().parents)):
        return None
    try:
        git = git_as_the_user(folder)
        top = os.fsdecode(run(git, "rev-parse", "--show-toplevel"))
        branch = run(git, "symbolic-ref", "-q", "--short", "HEAD", fine=(0, 1))
        commit = run(git, "rev-parse", "-q", "--verify", "HEAD", fine=(0, 1))
    except GitFailed as error:
        log.info("Git cannot say what repository %s is in: %s", folder, error)
        return None
    return GitState(top, branch.decode(errors="replace"), commit.decode())


def changes_since_commit(folder: Path) -> list[Change]:
    """What differs in `folder` from the last commit, staged or not, and new files git would add."""
    folder = folder.resolve()
    state = git_state(folder)
    if state is None or not folder.is_relative_to(state.repository):
        return []
    with tempfile.TemporaryDirectory() as scratch:
        git = stand_in(folder, state, Path(scratch))
        try:
            compared = _compare_all(git, folder, _candidates(git, folder, state.commit))
        finally:
            git.clear_cache()
    return _with_renames(compared)


def stand_in(folder: Path, state: GitState, scratch: Path) -> Any:
    """Make the empty folder `scratch` such a repository. Returns git, to run in it."""
    reader = git_as_the_user(folder)
    asked = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
    own, common, object_format = os.fsdecode(run(reader, "rev-parse", *asked)).split("\n")
    for name in ("refs", "info"):
        (scratch / name).mkdir()
    (scratch / "HEAD").write_text("ref: refs/heads/none\n")
    (scratch / "config").write_text(
        f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"
    )
    for index in (Path(own, "index"), *Path(own).glob("sharedindex.*")):
        with suppress(FileNotFoundError):
            shutil.copy2(index, scratch)
    with suppress(FileNotFoundError):
        shutil.copy(folder / common / "info" / "exclude", scratch / "info")
    settings = harmless_settings(folder)
    environment = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return git_in(
        folder,
        GIT_DIR=str(scratch),
        GIT_WORK_TREE=state.repository,
        GIT_OBJECT_DIRECTORY=str(folder / common / "objects"),
        **environment,
    )


def harmless_settings(folder: Path) -> dict[str, str]:
    """Those that say how files are read and who commits. None of them names a program."""
    asked = ("config", "-z", "--get-regexp", _HARMLESS)
    found = os.fsdecode(run(git_as_the_user(folder), *asked, fine=(0, 1)))
    return dict(item.partition("\n")[::2] for item in found.split("\0") if item)


def _candidates(git: Any, folder: Path, commit: str) -> list[_Candidate]:
    committed: dict[str, tuple[str | None, int]] = {}
    if commit:
        options = ("--raw", "-z", "--relative", "--no-renames", "--ignore-submodules=all")
        fields = os.fsdecode(run(git, "diff", *options, "--no-abbrev", commit, "--")).split("\0")
        for details, path in zip(fields[::2], fields[1::2], strict=False):
            mode, _, blob, _, kind = details[1:].split(" ")
            if mode != _SUBMODULE:
                committed[path] = (None if kind == "A" else blob, int(mode, 8))
    skipped = [f"--exclude={name}/" for name in SKIPPED_FOLDERS]
    kinds = ["--others"] if commit else ["--others", "--cached"]
    new = os.fsdecode(run(git, "ls-files", "-z", *kinds, "--exclude-standard", *skipped))
    paths = {*committed, *(path for path in new.split("\0") if path and not path.endswith("/"))}
    return [
        _Candidate(path, *committed.get(path, (None, 0)), _stamp(folder, path))
        for path in sorted(paths)
    ]


def _stamp(folder: Path, path: str) -> Stamp | None:
    file = folder / path
    stamp = versions.stamp_at(file)
    if stamp is None or not versions.is_file_or_link(stamp[MODE]):
        return None
    is_behind_a_link = "/" in path and file.parent.resolve() != file.parent
    return None if is_behind_a_link else stamp


def _compare_all(git: Any, folder: Path, candidates: list[_Candidate]) -> list[Change]:
    earlier = _earlier.get(folder, {})
    compared = {}
    room = file_diffs.ALL_DIFFS
    for number, each in enumerate(candidates):
        change = earlier[each] if each in earlier else _compare(git, folder, each, number, room)
        room -= len(change.diff) if change else 0
        compared[each] = change
    _earlier[folder] = compared
    return list(filter(None, compared.values()))


def _compare(
    git: Any, folder: Path, candidate: _Candidate, number: int, room: int
) -> Change | None:
    """None if it is the same after all."""
    path, blob, mode, stamp = candidate
    if blob is None and stamp is None:
        return None
    change = Change(path=printable(path), action=action_between(blob, stamp), source="folder")
    if number >= MOST_DIFFS:
        change.note = f"Only the first {MOST_DIFFS:,} files are compared."
        return change
    try:
        sizes = (git.get_object_header(blob)[2] if blob else 0, stamp[SIZE] if stamp else 0)
        if max(sizes) > LARGEST_COPY:
            change.note = "Too large to compare."
            return change
        before = git.get_object_data(blob)[3] if blob else b""
        after = read_content(folder / path, stamp[MODE]) if stamp else b""
    except (OSError, ValueError):  # ValueError: a partial clone lacks the object
        change.note = "Its content could not be read."
        return change
    if blob and stamp and before == after:
        change.note = "Only the permissions changed."
        return change if (mode ^ stamp[MODE]) & stat.S_IXUSR else None
    if b"\r\n" not in before and blob and b"\0" not in after:
        after = after.replace(b"\r\n", b"\n")  # as git checks files out on Windows
    file_diffs.describe(change, before, after, room)
    if change.action != "changed":  # so that a rename can be told
        change.before = content_id(before) if before else None
        change.after = content_id(after) if after else None
    return change


def _with_renames(compared: list[Change]) -> list[Change]:
    changes = {change.path: change for change in compared}
    for old, new in find_renames(compared, lambda change: change.before or change.after):
        del changes[old.path]
        changes[new.path] = Change(
            path=new.path, action="renamed", old_path=old.path, source="folder"
        )
    return list(changes.values())
