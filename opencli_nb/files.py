"""Writing files so that a crash or a full disk never leaves half of one."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opencli_nb.errors import OpencliError, WriteError
from opencli_nb.logs import swallowing

PRIVATE = 0o600
SHARED = 0o666  # less the user's umask

_path_of = functools.lru_cache(Path)  # each message asks for the same few, dozens of times


def home_expanded(path: str | os.PathLike[str]) -> Path:
    """For a path that a user gave. `Path.expanduser` raises a `RuntimeError` at `~typo`."""
    name = os.path.expanduser(path)  # noqa: PTH111
    first = name.partition(os.sep)[0]
    if first.startswith("~") and not os.path.lexists(first):
        raise OpencliError(f"{first} is nobody's home folder. A path in yours starts with ~/.")
    return _path_of(name)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in a failure. The system names a draft or a lock, or nothing."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name for a draft, which takes the place of `path` if the block ends well."""
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        with swallowing(OSError):
            draft.unlink()
        raise


def make_private_folder(path: Path) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True, mode=0o700)


def write_atomically(path: Path, content: bytes | str, *, mode: int = PRIVATE) -> None:
    """Replace `path` in one step, making its folder if need be."""
    with writing(path), replacing(path) as draft:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700 if mode == PRIVATE else 0o777)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)


def append_lines(path: Path, lines: bytes) -> tuple[int, int]:
    """Add lines, apart from one that was cut short. Returns the size before and after."""
    with writing(path), path.open("a+b") as file:
        size = file.tell()
        file.seek(max(0, size - 1))
        added = file.write(lines if file.read(1) in (b"", b"\n") else b"\n" + lines)
        return size, size + added
