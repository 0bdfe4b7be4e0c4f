"""Running git so that no setting, the user's or a folder's, makes it start another program."""

import os
from pathlib import Path
from typing import IO, Any

from opencli_nb.errors import OpencliError

_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch missing objects
    "GIT_OPTIONAL_LOCKS": "0",
}


class GitFailed(OpencliError):
    pass


def git_in(folder: Path, **environment: str) -> Any:
    """GitPython's command runner for `folder`."""
    try:
        from git import Git
    except ImportError as error:  # how GitPython reports that there is no git
        raise GitFailed("git is not installed") from error
    if not os.access(folder, os.X_OK):  # GitPython would run in the current directory instead
        raise GitFailed(f"{folder} cannot be entered")
    git = Git(folder)
    git.update_environment(**_ENVIRONMENT | environment)
    return git


def git_as_the_user(folder: Path) -> Any:
    """For commands that only read names and settings. `safe.directory` and the like then count."""
    git = git_in(folder)
    git.update_environment(GIT_CONFIG_GLOBAL=None, GIT_CONFIG_NOSYSTEM=None)
    return git


def run(
    git: Any,
    *arguments: str,
    fine: tuple[int, ...] = (0,),
    strip: bool = True,
    given: IO[bytes] | None = None,
) -> bytes:
    """What git printed, less the last newline if `strip`.

    `fine` lists the exit codes to accept, and `given` is a file for git to read as its input.
    """
    from git import GitError

    try:
        status, output, errors = git.execute(
            [git.GIT_PYTHON_GIT_EXECUTABLE, *arguments],
            istream=given,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=strip,
        )
    except GitError as error:
        raise GitFailed(str(error)) from error
    if status not in fine:
        raise GitFailed(errors)
    return bytes(output)
