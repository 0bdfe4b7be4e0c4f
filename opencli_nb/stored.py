"""Versioned JSON files that several processes share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from opencli_nb.errors import OpencliError
from opencli_nb.files import PRIVATE, make_private_folder, write_atomically, writing

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Versioned(Struct):
    version: int


V = TypeVar("V", bound=Versioned)


def refuse_newer(
    found: int, known: int, path: Path | str, error: type[OpencliError] = OpencliError
) -> None:
    if found > known:
        raise error(f"{path} is from a newer opencli-nb. Upgrade to use it.")


def decode_stored(content: bytes, kind: type[V], version: int, path: Path | str) -> V:
    try:
        refuse_newer(msgspec.json.decode(content, type=Versioned).version, version, path)
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise OpencliError(f"{path} is damaged: {error}. Repair or remove it.") from None


def read_stored(path: Path, kind: type[V], version: int) -> V | None:
    """The file's value, or None if there is no file."""
    try:
        return decode_stored(path.read_bytes(), kind, version, path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OpencliError(f"Cannot read {path}: {error.strerror}.") from error


def write_stored(path: Path, value: Versioned) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


@contextmanager
def lock_for(path: Path) -> Iterator[None]:
    """The lock to hold from reading `path` to writing it back."""
    from filelock import FileLock  # slow to import, and readers need no lock

    with ExitStack() as held:
        with writing(path):
            make_private_folder(path.parent)
            held.enter_context(FileLock(path.with_suffix(".lock")))
        yield


def try_lock(path: Path) -> BaseFileLock | None:
    """The lock of `path`, unless someone holds it. Any thread may release it."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_suffix(".lock"), mode=PRIVATE, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock
