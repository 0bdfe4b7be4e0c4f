"""The folder in which a chat from the panel works."""

import os
from pathlib import Path

from opencli_nb import places
from opencli_nb.config.folders import default_folder
from opencli_nb.config.settings import load_settings


def folder_for(looked_at: Path, root: Path) -> Path:
    """The setting, else the repository of a file or folder, else its folder. Never all of home."""
    if load_settings().folder:
        return default_folder()
    home = Path.home().resolve()
    folders = [path for path in (looked_at, *looked_at.parents) if os.path.isdir(path)]  # noqa: PTH112 (never raises)
    allowed = [path for path in folders if not home.is_relative_to(path)]
    for folder in allowed:
        if folder.is_relative_to(root) and os.path.exists(folder / ".git"):  # noqa: PTH110 (never raises)
            return folder
    if allowed:
        return allowed[0]
    workspace = places.default_workspace()
    workspace.mkdir(parents=True, exist_ok=True)
    return workspace.resolve()
