"""The files that a command names, as far as its words show."""

from __future__ import annotations

import glob
import os
import re
from itertools import islice
from pathlib import Path

from opencli_nb.file_changes.store import LARGEST_COPY
from opencli_nb.file_changes.versions import Files, folders_above, printable, unread_size, was_read

_LONGEST_TEXT = 10_000
_MOST_MATCHES = 1000  # of one pattern
_QUOTED = re.compile(r"""(?=(['"])([^'"\n]+)\1)""")  # also within other quotes
_WORD = re.compile(r"""(?:\\.|[^\s'"`;|&<>()=,\\])+""")
_ENTERS = re.compile(r"""\bcd\s+['"]?([^\s'";|&]+)""")


def named_paths(folder: Path, text: str) -> set[str]:
    """Those in `folder` that exist, printable and from the folder. A folder's ends in "/"."""
    text = text[:_LONGEST_TEXT]
    words = words_of(text)
    entered = _ENTERS.findall(text)
    paths = set()
    for start in [folder, *(folder / name for name in entered)]:
        for word in words.difference(entered):
            for place in _places(start, word, folder):
                is_folder = place.is_dir() and not place.is_symlink()
                name = printable(place.relative_to(folder).as_posix())
                paths.add(f"{name}/" if is_folder else name)
    return paths


def words_of(text: str) -> set[str]:
    """Whatever in a command or in code could be a path."""
    text = text[:_LONGEST_TEXT]
    words = {re.sub(r"\\(.)", r"\1", word) for word in _WORD.findall(text)}
    return words | {inside for _, inside in _QUOTED.findall(text)}


def _places(start: Path, word: str, folder: Path) -> list[Path]:
    place = Path(os.path.normpath(start / word))
    if "\0" in word or place == folder or not place.is_relative_to(folder):
        return []
    if os.path.lexists(place):
        return [place]
    if not glob.has_magic(word):
        return []
    matches = glob.iglob(str(place.relative_to(folder)), root_dir=folder)  # noqa: PTH207
    return [folder / name for name in islice(matches, _MOST_MATCHES)]


def worth_copying(paths: set[str], files: Files) -> list[str]:
    """In a folder with more data than is copied, the files that a command names come first."""
    return [path for path in paths if 0 < unread_size(files.get(path, "")) <= LARGEST_COPY]


def without_a_copy(paths: set[str], files: Files) -> list[str]:
    """What could not be restored, of `paths` and of all that is in them."""
    about_to_be_copied = set(worth_copying(paths, files))
    found = set()
    for path, version in files.items():
        if was_read(version) or path in about_to_be_copied:
            continue
        if not paths.isdisjoint((path, *folders_above(path))):
            found.add(path)
    return sorted(path for path in found if found.isdisjoint(folders_above(path)))
