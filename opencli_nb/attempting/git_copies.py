"""A repository for a copy: the original's history, branches and index, and none of its programs.

It is not made with `git worktree`. A worktree shares its branches, stash and settings with the
original, and the sandbox lets an agent write to them. This one only reads the original's objects.
"""

import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from opencli_nb.file_changes.git_command import git_as_the_user, git_in, run
from opencli_nb.file_changes.git_state import GitState, harmless_settings, stand_in

# Copies keep their files' times, so with these the index fits them and git need not read them all.
_FITTING_INDEX = {"core.checkstat": "minimal", "core.trustctime": "false"}


class RepositoryCopy:
    """It is put together in `scratch`, and then placed in each copy."""

    def __init__(self, state: GitState, scratch: Path) -> None:
        self.top = Path(state.repository)
        self._state = state
        self._made = Path(tempfile.mkdtemp(dir=scratch))
        self._git = stand_in(self.top, state, self._made)

    def ignored(self) -> list[str]:
        return ignored_by(self._git)

    def finish(self, copied: Collection[str], prefix: str) -> None:
        """`copied` has the files that the copies get, in which this one's start with `prefix`."""
        reader = git_as_the_user(self.top)
        common = self.top / os.fsdecode(run(reader, "rev-parse", "--git-common-dir"))
        self._overlook([name for name in self._tracked() if prefix + name not in copied])
        branches = ("refs/heads", "refs/tags", "refs/remotes")
        listed = run(
            reader, "for-each-ref", "--format=%(objectname) %(refname)", *branches, strip=False
        )
        (self._made / "packed-refs").write_bytes(listed)
        branch = run(reader, "symbolic-ref", "-q", "HEAD", fine=(0, 1))
        head = b"ref: " + branch if branch else self._state.commit.encode()
        (self._made / "HEAD").write_bytes(head + b"\n")
        (self._made / "objects/info").mkdir(parents=True)
        objects = os.fsencode((common / "objects").resolve())
        (self._made / "objects/info/alternates").write_bytes(objects + b"\n")
        if (common / "shallow").exists():
            shutil.copy(common / "shallow", self._made)
        with (self._made / "config").open("ab") as config:
            for key, value in (harmless_settings(self.top) | _FITTING_INDEX).items():
                config.write(os.fsencode(_setting(key, value)))

    def exclude(self, names: list[str]) -> None:
        """A pattern such as `data/` does not match the link that stands for that folder."""
        lines = ["", *(f"/{_literal(name)}" for name in names if "\n" not in name), ""]
        with (self._made / "info/exclude").open("ab") as file:
            file.write(os.fsencode("\n".join(lines)))

    def place(self, folder: Path) -> None:
        shutil.copytree(self._made, folder / ".git")

    def _tracked(self) -> list[str]:
        return _names(run(self._git, "ls-files", "-z", "--full-name"))

    def _overlook(self, missing: list[str]) -> None:
        """Files that are linked or left out must not look deleted. Those that were deleted do."""
        present = (name for name in missing if os.path.lexists(self.top / name))
        names = [name for name in present if not (self.top / name / ".git").exists()]
        if not names:
            return
        with tempfile.TemporaryFile() as given:
            given.write(b"".join(os.fsencode(name) + b"\0" for name in names))
            given.seek(0)
            options = ("--no-split-index", "--skip-worktree", "-z", "--stdin")
            run(self._git, "update-index", *options, given=given)


def shelved_in(copy: Path) -> list[str]:
    """The stash, and branches with commits of their own that are not checked out.

    Git is not asked, as an agent has had this repository. The original's branches came packed, so
    one with a file of its own has been made or moved since.
    """
    git = copy / ".git"
    branches = git / "refs/heads"
    head = _text_of(git / "HEAD")
    checked_out = head.removeprefix("ref: refs/heads/")
    known = {head, *_text_of(git / "packed-refs").split()}
    commits = {str(file.relative_to(branches)): _text_of(file) for file in branches.rglob("*")}
    known |= {"", commits.get(checked_out, "")}
    shelved = [f"the branch {name}" for name in sorted(commits) if commits[name] not in known]
    if (git / "refs/stash").exists():
        shelved.append("its stash")
    return shelved


def ignored_without_a_repository(folder: Path, scratch: Path) -> list[str]:
    """A `.gitignore` counts there too."""
    empty = Path(tempfile.mkdtemp(dir=scratch))
    for name in ("refs", "objects"):
        (empty / name).mkdir()
    (empty / "HEAD").write_text("ref: refs/heads/none\n")
    return ignored_by(git_in(folder, GIT_DIR=str(empty), GIT_WORK_TREE=str(folder)))


def ignored_by(git: object) -> list[str]:
    """The outermost ignored things, each folder with a "/" at its end."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    names = _names(run(git, "ls-files", "-z", *options))
    # Git also lists a folder that is not ignored itself, before its files, if all of those are.
    following = [*names[1:], ""]
    return [
        name
        for name, after in zip(names, following, strict=False)
        if not (name.endswith("/") and after.startswith(name))
    ]


def _text_of(file: Path) -> str:
    return file.read_text(errors="replace").strip() if file.is_file() else ""


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _setting(key: str, value: str) -> str:
    section, _, name = key.partition(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n{name} = "{quoted}"\n'


def _literal(name: str) -> str:
    return "".join(f"\\{letter}" if letter in "*?[\\ " else letter for letter in name)
