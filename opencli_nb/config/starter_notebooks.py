"""Copying the welcome notebook and the examples into a workspace."""

from __future__ import annotations

import os
from pathlib import Path

from opencli_nb import places
from opencli_nb.files import SHARED, write_atomically

WELCOME = "welcome.ipynb"
_LITTER = {"__pycache__", ".ipynb_checkpoints"}


def add_notebooks(folder: Path, *, examples: bool) -> None:
    """Add what is missing. Whatever has the name already, even a dead link, stays as it is."""
    shipped = places.shipped("notebooks")
    for source in shipped.rglob("*") if examples else [shipped / WELCOME]:
        name = source.relative_to(shipped)
        is_wanted = source.is_file() and _LITTER.isdisjoint(name.parts)
        if is_wanted and not os.path.lexists(folder / name):
            write_atomically(folder / name, source.read_bytes(), mode=SHARED)
