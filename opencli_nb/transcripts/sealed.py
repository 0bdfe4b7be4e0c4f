"""Small cache files that show when they are damaged, or were made from something else."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from msgspec import msgpack

from opencli_nb.files import write_atomically

T = TypeVar("T")
SEAL_SIZE = 4


def write_sealed(path: Path, value: object, basis: bytes) -> bytes:
    """`basis` stands for all that the value was made from. Returns the seal."""
    body = msgpack.encode(value)
    seal = _seal(body, basis)
    write_atomically(path, seal + body)
    return seal


def read_sealed(path: Path, kind: type[T], basis: bytes) -> tuple[T | None, bytes]:
    """The value and its seal; None and no seal unless it is sound and has that basis."""
    with suppress(OSError):
        content = path.read_bytes()
        seal, body = content[:SEAL_SIZE], memoryview(content)[SEAL_SIZE:]
        if seal == _seal(body, basis):
            return msgpack.decode(body, type=kind), seal
    return None, b""


def peek_seal(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(SEAL_SIZE)
    return b""


def _seal(body: bytes | memoryview, basis: bytes) -> bytes:
    return crc32(body, crc32(basis)).to_bytes(SEAL_SIZE)
