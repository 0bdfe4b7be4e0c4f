"""What an agent inherits from the program that made its chat, wherever the chat then runs."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from jupyter_core.paths import jupyter_config_path, jupyter_data_dir, jupyter_runtime_dir
from msgspec import Struct

from opencli_nb import places

_JUPYTERS_FILES = [
    f"jupyter_{app}_config.{ending}"
    for app in ("server", "notebook", "lab")
    for ending in ("json", "py")
]


class Environment(Struct, frozen=True, kw_only=True):
    """It travels over a socket and stays in memory. It is never written to disk."""

    variables: dict[str, str]
    python: str
    prefix: str  # of that Python
    is_virtual: bool  # whether the prefix is a virtual environment
    folder: str  # the program's current directory
    private_paths: list[str]  # what no sandboxed command may see
    runs_users_code: bool = True  # Jupyter's server does not, so its Python is no folder's own

    @classmethod
    def here(cls) -> Self:
        folder = _current_folder()
        return cls(
            variables=dict(os.environ),
            python=sys.executable,
            prefix=sys.prefix,
            is_virtual=sys.prefix != sys.base_prefix,
            folder=folder,
            private_paths=[os.path.join(folder, path) for path in _private_paths()],  # noqa: PTH118 (faster)
        )

    def __repr__(self) -> str:
        return f"<Environment of {self.python}>"  # its variables must reach no log


def scratch_home() -> Path:
    """Holds this program's scratch folders, so that one rule hides each chat's from the others."""
    return Path(tempfile.gettempdir(), f"opencli-nb.{os.getuid()}")


def _current_folder() -> str:
    try:
        return str(Path.cwd())
    except OSError:  # it has been deleted
        return str(Path.home())


def _private_paths() -> Iterator[str | Path]:
    """Those that differ from one program to the next."""
    yield from (places.cache_home(), scratch_home(), jupyter_runtime_dir())
    data = jupyter_data_dir()
    yield f"{data}/runtime"  # for servers that were started another way
    yield f"{data}/notebook_secret"
    for folder in jupyter_config_path():
        yield from (f"{folder}/{name}" for name in _JUPYTERS_FILES)
    if token_file := os.environ.get("JUPYTER_TOKEN_FILE"):
        yield token_file
    # Editors keep a kernel's connection file outside Jupyter's runtime directory.
    module = sys.modules.get("ipykernel.kernelapp")
    if module and module.IPKernelApp.initialized():
        yield str(module.IPKernelApp.instance().abs_connection_file)
