"""A folder for the files that one `claude` is started with, and those that set up its shell."""

import os
import shlex
import stat
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from opencli_nb.agent.caches import cache_script
from opencli_nb.agent.copied_folders import import_lines
from opencli_nb.agent.environment import scratch_home
from opencli_nb.agent.shims import Shims
from opencli_nb.errors import OpencliError
from opencli_nb.files import make_private_folder

FOR_COMMANDS = "open"  # the part of a scratch folder that its own commands can read
_SHARED_TMP = "/tmp"
# These of git's commands skip our script, which would slow a loop over them.
_SEE_NO_NEW_FILES = "blame|cat-file|config|diff|log|ls-tree|rev-list|rev-parse|show"


def sockets_home() -> Path:
    """It does not follow TMPDIR: all programs must find it, and a socket's path must be short."""
    return Path(_SHARED_TMP, f"opencli-nb.{os.getuid()}", "sockets")


def make_sockets_home() -> Path:
    home = sockets_home()
    for folder in (home.parent, home):
        _make_own_folder(folder, remedy="Remove it, or ask an administrator to.")
    return home


def make_scratch() -> tempfile.TemporaryDirectory[str]:
    home = scratch_home()
    _make_own_folder(home, remedy="Remove it, or set TMPDIR to a folder that is.")
    scratch = tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True)
    Path(scratch.name, FOR_COMMANDS).mkdir()
    return scratch


def shell_environment(
    scratch: Path, folder: Path, shims: Shims, variables: Mapping[str, str]
) -> dict[str, str]:
    """What `claude` gets beside `variables`. The files that they name go into `scratch`."""
    theirs = variables.get("CLAUDE_ENV_FILE")
    lines = [f". {shlex.quote(theirs)}"] if theirs else []
    lines += shims.shell_lines()  # they come after a shell profile, which may have changed PATH
    lines += import_lines(folder, shims.prefix, variables)
    lines.append(cache_script(folder, variables, as_new_as=shims.folder))
    if sys.platform == "linux":
        lines.append(_git_function())
    script = scratch / "environment.sh"
    script.write_bytes(os.fsencode("\n".join(lines)))
    # Under a hub or a service no shell is above us. A first bash on a socket then takes itself for
    # a remote login and runs ~/.bashrc, which may be hidden, before every command.
    return {"CLAUDE_ENV_FILE": str(script), "SHLVL": "1"}


def _make_own_folder(folder: Path, *, remedy: str) -> None:
    """Anyone could have made it first, as it lies in a folder that all users share."""
    make_private_folder(folder)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise OpencliError(f"{folder} is not yours alone. {remedy}")


def _git_function() -> str:
    script = Path(__file__).with_name("sandboxed_git.py")
    git = shlex.join([sys.executable, "-I", "-S", str(script)])
    return f"""if [ -n "${{SANDBOX_RUNTIME:-}}" ] && command -v git >/dev/null; then
  function git {{
    case "${{1:-}}" in
      {_SEE_NO_NEW_FILES}) command git "$@" ;;
      *) {git} "$@" ;;
    esac
  }}
fi"""
