"""Versioned JSON files that several processes share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically

if TYPE_CHECKING:
    from filelock import FileLock


class Versioned(Struct):
    version: int


V = TypeVar("V", bound=Versioned)


def decode_stored(content: bytes, kind: type[V], version: int, path: Path) -> V:
    try:
        if msgspec.json.decode(content, type=Versioned).version > version:
            raise OpencliError(f"{path} is from a newer opencli-nb. Upgrade to use it.")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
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


def lock_for(path: Path) -> FileLock:
    """The lock to hold from reading `path` to writing it back."""
    from filelock import FileLock  # slow to import, and readers need no lock

    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(path.with_suffix(".lock"))
