"""Small cache files that show when they are damaged, or were made from something else."""

from pathlib import Path
from typing import TypeVar

import stringzilla
from msgspec import msgpack

from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing

T = TypeVar("T")
SEAL_SIZE = 8


def write_sealed(path: Path, value: object, basis: bytes) -> bytes:
    """`basis` stands for all that the value was made from. Returns the seal."""
    body = msgpack.encode(value)
    seal = _seal(body, basis)
    write_atomically(path, seal + body)
    return seal


def read_sealed(path: Path, kind: type[T], basis: bytes) -> tuple[T | None, bytes]:
    """The value and its seal; None and no seal unless it is sound and has that basis."""
    content = read_start(path)
    seal = content[:SEAL_SIZE]
    body = memoryview(content)[SEAL_SIZE:]
    if seal != _seal(body, basis):
        return None, b""
    return msgpack.decode(body, type=kind), seal


def read_start(path: Path, size: int = -1) -> bytes:
    """Empty if the file cannot be read."""
    with swallowing(OSError), path.open("rb") as file:
        return file.read(size)
    return b""


def _seal(body: bytes | memoryview, basis: bytes) -> bytes:
    number: int = stringzilla.hash(body, stringzilla.hash(basis))
    return number.to_bytes(SEAL_SIZE)
