"""Telling a transcript that was appended to from one that was also changed further up."""

import io
from typing import Any

from xxhash import xxh3_64

Fingerprint = tuple[int, int]  # how many bytes from the start, and their hash
BLOCK = 1 << 18  # bytes; small enough to be hashed while the processor still has them at hand


class HashedFile(io.FileIO):
    """Hashes bytes as they are read, so that the hash is of just what its reader was given.

    Each byte counts the first time, and none may be skipped.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._hasher = xxh3_64()
        self._hashed = 0

    @property
    def fingerprint(self) -> Fingerprint:
        return self._hashed, self._hasher.intdigest()

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        if start <= self._hashed < start + count:
            self._hasher.update(memoryview(buffer)[self._hashed - start : count])
            self._hashed = start + count
        return count

    def starts_with(self, earlier: Fingerprint) -> bool:
        """Whether every byte that was read then is still there. Call it before reading."""
        size, _ = earlier
        block = memoryview(bytearray(BLOCK))
        while self._hashed < size and self.readinto(block[: size - self._hashed]):
            pass
        if self.fingerprint == earlier:
            return True
        self._hasher.reset()
        self._hashed = self.seek(0)
        return False
