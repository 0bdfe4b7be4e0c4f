"""Prices by model. They are kept on disk, as loading the price list outlasts most queries."""

from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from msgspec import msgpack

from opencli_nb import __version__, places
from opencli_nb.conversation.pricing import IN_US, OwnPrices, Rates, list_rates, own_rates
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.sealed import read_sealed, write_sealed

RULES = 2  # raise it when the same name should have other prices


class Prices:
    """The user's own prices, else the published ones."""

    def __init__(self, own: OwnPrices | None = None) -> None:
        self._own = own_rates(own or {})
        self._path = places.cache_home() / "prices.msgpack"

    @cached_property
    def _published(self) -> dict[str, list[Rates]]:
        return read_sealed(self._path, dict[str, list[Rates]], _edition())[0] or {}

    @property
    def basis(self) -> bytes:
        """The same for the same prices."""
        return _edition() + msgpack.encode(self._own)

    def rates(self, model: str) -> list[Rates]:
        if model.endswith(IN_US):
            return [rates.in_us() for rates in self.rates(model.removesuffix(IN_US))]
        if model in self._own:
            return self._own[model]
        if model not in self._published:
            self._published[model] = list_rates(model)
            with swallowing(OSError):
                write_sealed(self._path, self._published, _edition())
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
    return f"{__version__} {RULES} {status.st_size} {status.st_mtime_ns}".encode()
