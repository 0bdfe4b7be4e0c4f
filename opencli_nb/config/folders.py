"""Which folder a chat works in."""

from __future__ import annotations

import os
from pathlib import Path

from opencli_nb import places
from opencli_nb.config.settings import load_settings

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def default_folder() -> Path:
    """The setting, else the usual folder."""
    if chosen := load_settings().folder:
        return absolute(Path.home() / Path(chosen).expanduser())
    folder = usual_folder()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def usual_folder() -> Path:
    """The current directory, but never the whole home directory."""
    if Path.home().resolve().is_relative_to(Path.cwd()):
        return places.default_workspace().resolve()
    return Path.cwd()
