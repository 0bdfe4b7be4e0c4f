"""Letting a check write to ignored files, such as `build/`, which a copy has only as links."""

import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from opencli_nb.agent.interpreters import is_an_environment
from opencli_nb.file_changes.restoring import remove_tree
from opencli_nb.file_changes.store import MB
from opencli_nb.logs import swallowing

MOST_ENTRIES = 5_000
MOST_BYTES = 200 * MB


class _Extent(NamedTuple):
    size: int
    entries: int


def replace_with_copies(links: Iterable[str], copy: Path, top: Path, hidden: list[Path]) -> None:
    """The smallest first, as far as the limits go. `links` lead from `copy` into `top`."""
    extents = {}
    for link in links:
        with swallowing(OSError):  # what cannot be read stays a link
            may_copy = _is_our_link(copy / link, top / link) and not _touches(top / link, hidden)
            if may_copy and (extent := _extent_of(top / link, top)):
                extents[link] = extent
    size = entries = 0
    for link, extent in sorted(extents.items(), key=lambda item: item[1]):
        if size + extent.size <= MOST_BYTES and entries + extent.entries <= MOST_ENTRIES:
            size += extent.size
            entries += extent.entries
            _replace(copy / link, top / link)


def _is_our_link(link: Path, original: Path) -> bool:
    """This runs outside the sandbox, so it follows no link that the agent may have made."""
    is_direct = all(os.path.realpath(path) == str(path) for path in (link.parent, original))
    return is_direct and link.readlink() == original


def _touches(original: Path, hidden: list[Path]) -> bool:
    """The sandbox hides by path, so it would not hide a copy."""
    return any(path.is_relative_to(original) or original.is_relative_to(path) for path in hidden)


def _extent_of(original: Path, top: Path) -> _Extent | None:
    """None if it is past the limits, or would not work from another place."""
    if is_an_environment(original):
        return None
    size = 0
    found = [original]
    for path in found:
        status = path.lstat()
        size += status.st_size
        if stat.S_ISDIR(status.st_mode):
            found += path.iterdir()
        elif stat.S_ISLNK(status.st_mode):
            target = path.readlink()
            leads_out = not Path(os.path.normpath(path.parent / target)).is_relative_to(top)
            if leads_out and not target.is_absolute():
                return None
        elif not stat.S_ISREG(status.st_mode):
            return None
        if size > MOST_BYTES or len(found) > MOST_ENTRIES:
            return None
    return _Extent(size, len(found))


def _replace(link: Path, original: Path) -> None:
    with swallowing(OSError):  # its folder is read-only
        link.unlink()
        try:
            if original.is_dir():
                shutil.copytree(original, link, symlinks=True)
            else:
                shutil.copy2(original, link, follow_symlinks=False)
        except OSError:  # half of a data set could give a wrong verdict
            if link.is_dir():
                remove_tree(link)
            link.unlink(missing_ok=True)
            link.symlink_to(original)
