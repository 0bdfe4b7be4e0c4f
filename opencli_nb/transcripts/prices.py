"""Prices by model. They are kept on disk, as loading the price list outlasts most queries."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from opencli_nb import __version__, places
from opencli_nb.conversation.pricing import OwnPrices, Rates, list_rates, own_rates
from opencli_nb.files import write_atomically

_Stored = tuple[str, dict[str, list[Rates]]]


class Prices:
    """The user's own prices, else the published ones."""

    def __init__(self, own: OwnPrices | None = None) -> None:
        self._own = own_rates(own or {})
        self._path = places.cache_home() / "prices.msgpack"
        self._published: dict[str, list[Rates]] = {}
        with suppress(OSError, ValueError):
            edition, published = msgspec.msgpack.decode(self._path.read_bytes(), type=_Stored)
            if edition == _edition():
                self._published = published

    def rates(self, model: str) -> list[Rates]:
        if model in self._own:
            return self._own[model]
        if model not in self._published:
            self._published[model] = list_rates(model)
            with suppress(OSError):
                write_atomically(self._path, msgspec.msgpack.encode((_edition(), self._published)))
        return self._published[model]

    def prepare(self) -> None:
        """Load the price list if it is sure to be needed; for a caller who is waiting anyway."""
        if not self._published:
            list_rates("")


@cache
def _edition() -> str:
    """Changes when either package is upgraded; far quicker than asking for the version."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    status = Path(spec.origin).with_name("data.py").stat()
    return f"{__version__} {status.st_size} {status.st_mtime_ns}"
