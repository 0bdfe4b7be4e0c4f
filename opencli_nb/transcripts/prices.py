"""Prices by model. They are kept on disk, as loading the price list outlasts most queries."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from zlib import crc32

from msgspec import msgpack

from opencli_nb import __version__, places
from opencli_nb.conversation.pricing import OwnPrices, Rates, list_rates, own_rates
from opencli_nb.files import write_atomically


class Prices:
    """The user's own prices, else the published ones."""

    def __init__(self, own: OwnPrices | None = None) -> None:
        self._own = own_rates(own or {})
        self._path = places.cache_home() / "prices.msgpack"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prices) and self._own == other._own

    @cached_property
    def _published(self) -> dict[str, list[Rates]]:
        with suppress(OSError, ValueError):
            checksum, body = msgpack.decode(self._path.read_bytes(), type=tuple[int, bytes])
            if checksum == crc32(_edition() + body):
                return msgpack.decode(body, type=dict[str, list[Rates]])
        return {}

    def rates(self, model: str) -> list[Rates]:
        if model in self._own:
            return self._own[model]
        if model not in self._published:
            self._published[model] = list_rates(model)
            body = msgpack.encode(self._published)
            with suppress(OSError):
                write_atomically(self._path, msgpack.encode((crc32(_edition() + body), body)))
        return self._published[model]

    def prepare(self) -> None:
        """Load the price list if it is sure to be needed; for a caller who is waiting anyway."""
        if not self._published:
            list_rates("")


@cache
def _edition() -> bytes:
    """Changes when either package is upgraded; far quicker than asking for the version."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    status = Path(spec.origin).with_name("data.py").stat()
    return f"{__version__} {status.st_size} {status.st_mtime_ns}".encode()
