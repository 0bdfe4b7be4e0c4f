"""The files that a command names, as far as its words show."""

import glob
import os
import re
from itertools import islice
from pathlib import Path

from opencli_nb.file_changes.store import LARGEST_COPY
from opencli_nb.file_changes.survey import Survey
from opencli_nb.file_changes.versions import folders_above, printable, unread_size, was_read

LONGEST_TEXT = 10_000
_MOST_MATCHES = 1000  # of one pattern
_SHELL_WORD = re.compile(r"""(?:\\.|[^\s'"`;|&<>()=,\\])+""")
_CODE_WORD = re.compile(r"""(?:\\ |\$\{\w+\}|\{[\w,]*\}|[^\s'"`;|&<>(){}=,:\\])+""")
# Any quote may open a text, as an apostrophe must not hide the next one. Not so between two words.
_QUOTED = [re.compile(rf"{q}(?!(?<=\w{q})[^{q}\n]+{q}\w)(?=([^{q}\n]+){q})") for q in "'\""]
CHANGES_FOLDER = re.compile(
    r"""(?:\b(?:cd|pushd)[ \t]+|\b(?:chdir|setwd)\()"""
    r"""('[^'\n]+'|"[^"\n]+"|(?:\\ |[^\s'"`;|&<>()])+)"""
)


def words_of(text: str) -> list[str]:
    """Whatever in a command or in code could be a path, each once."""
    words = _CODE_WORD.findall(text) + _SHELL_WORD.findall(text)
    words = list(map(_unescaped, dict.fromkeys(words)))
    for pattern in _QUOTED:
        words += pattern.findall(text)
    return list(dict.fromkeys(words))


def entered_folders(text: str) -> list[str]:
    """Those that a command or code changes to, in order."""
    return [_unescaped(word.strip("'\"")) for word in CHANGES_FOLDER.findall(text)]


def named_paths(folder: Path, text: str) -> set[str]:
    """Those in `folder` that exist, printable and from the folder. A folder's ends in "/"."""
    text = text[:LONGEST_TEXT]
    entered = entered_folders(text)
    words = set(words_of(text)).difference(entered)
    paths = set()
    for start in [folder, *(folder / name for name in entered)]:
        for word in words:
            for place in _places(start, word, folder):
                is_folder = place.is_dir() and not place.is_symlink()
                name = printable(place.relative_to(folder).as_posix())
                paths.add(f"{name}/" if is_folder else name)
    return paths


def _unescaped(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word) if "\\" in word else word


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


def worth_copying(paths: set[str], files: Survey) -> list[str]:
    """In a folder with more data than is copied, the files that a command names come first."""
    return [path for path in paths if 0 < unread_size(files.get(path) or "") <= LARGEST_COPY]


def without_a_copy(paths: set[str], files: Survey) -> list[str]:
    """What could not be restored, of `paths` and of all that is in them."""
    about_to_be_copied = set(worth_copying(paths, files))
    found = set()
    for path, version in files.whole().items():
        if was_read(version) or path in about_to_be_copied:
            continue
        if not paths.isdisjoint((path, *folders_above(path))):
            found.add(path)
    return sorted(path for path in found if found.isdisjoint(folders_above(path)))
