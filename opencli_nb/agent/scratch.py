"""A folder for the files that one `claude` is started with."""

from __future__ import annotations

import os
import stat
import tempfile
from pathlib import Path

from opencli_nb.errors import OpencliError
from opencli_nb.files import make_private_folder

FOR_COMMANDS = "open"  # the part of a scratch folder that its own commands can read


def scratch_home() -> Path:
    """Holds all of them, so that one rule hides each chat's settings from every other chat."""
    return Path(tempfile.gettempdir(), f"opencli-nb.{os.getuid()}")


def make_scratch() -> tempfile.TemporaryDirectory[str]:
    home = scratch_home()
    make_private_folder(home)
    found = home.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise OpencliError(
            f"{home} is not yours alone. Remove it, or set TMPDIR to a folder that is."
        )
    scratch = tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True)
    Path(scratch.name, FOR_COMMANDS).mkdir()
    return scratch
