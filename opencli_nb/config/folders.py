"""Which folder a chat works in, and the notebooks that a workspace starts with."""

import os
from pathlib import Path

from opencli_nb import places
from opencli_nb.config.settings import load_settings
from opencli_nb.files import SHARED, write_atomically

PathLike = str | os.PathLike[str]
WELCOME = "welcome.ipynb"
_LITTER = {"__pycache__", ".ipynb_checkpoints"}


def absolute(path: PathLike, start: PathLike = "") -> Path:
    return Path(start, os.path.expanduser(path)).resolve()  # noqa: PTH111 (`~typo` is just a name)


def default_folder() -> Path:
    """The setting, else the usual folder."""
    if chosen := load_settings().folder:
        return absolute(chosen, Path.home())
    folder = usual_folder()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def usual_folder() -> Path:
    """The current directory, but never the whole home directory."""
    if Path.home().resolve().is_relative_to(Path.cwd()):
        return places.default_workspace().resolve()
    return Path.cwd()


def add_examples(folder: Path) -> None:
    """Add what is missing. Whatever has the name already, even a dead link, stays as it is."""
    shipped = places.shipped("notebooks")
    for source in shipped.rglob("*"):
        name = source.relative_to(shipped)
        is_wanted = source.is_file() and _LITTER.isdisjoint(name.parts)
        if is_wanted and not os.path.lexists(folder / name):
            write_atomically(folder / name, source.read_bytes(), mode=SHARED)
