"""Config directories and their archives, as tables that are up to date at every call."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from opencli_nb import places
from opencli_nb.catalog.cache import Cache, cache_for
from opencli_nb.catalog.cached_rows import CachedRows
from opencli_nb.catalog.progress import Progress
from opencli_nb.catalog.retries import Retries, retried_sessions
from opencli_nb.catalog.segments import DamagedCache
from opencli_nb.catalog.tables import Tables
from opencli_nb.errors import OpencliError
from opencli_nb.garbage import collector_paused
from opencli_nb.transcripts.locate import Inventory, archive_home, archived_homes, transcripts_in
from opencli_nb.transcripts.paths import SIZE
from opencli_nb.transcripts.prices import Prices

T = TypeVar("T")
ATTEMPTS = 8  # each one after the first follows a change by another process, or a rebuild

_one_at_a_time = threading.RLock()


class CachedHomes:
    def __init__(self, homes: tuple[Path, ...]) -> None:
        self.homes = homes
        self.warned_of: set[str] = set()
        self._caches: dict[Path, Cache] = {}
        self._tables: Tables | None = None

    def query(self, build: Callable[[Tables], T], prices: Prices, *, whole: bool, quiet: bool) -> T:
        """Bring the cache up to date and build something from it."""
        with _one_at_a_time, collector_paused():
            for _ in range(ATTEMPTS):
                try:
                    with closing(Progress("Reading transcripts", quiet=quiet)) as progress:
                        return build(self._refresh(prices, whole, progress))
                except DamagedCache as damage:
                    self._tables = None
                    for cache in self._caches.values():
                        cache.recover(str(damage))
        raise OpencliError(
            f"The cache in {places.cache_home()} is damaged again each time it is rebuilt. "
            "Set OPENCLI_NB_CACHE to a folder on another disk."
        )

    def _refresh(self, prices: Prices, whole: bool, progress: Progress) -> Tables:
        caches = []
        unreadable = []
        for home, inventory in self._inventories():
            cache = self._caches[home] = self._caches.get(home) or cache_for(home)
            cache.refresh(inventory.files, whole, progress, prices.prepare)
            unreadable += sorted([*inventory.problems, *cache.unreadable.items()])
            caches.append(cache)
        retried = retried_sessions()
        if not (self._tables and self._tables.cached.is_of(caches)):
            self._tables = Tables(Retries(CachedRows(caches), retried), prices, self.homes)
        elif (self._tables.prices.basis, self._tables.retries.retried) != (prices.basis, retried):
            self._tables = Tables(Retries(self._tables.cached, retried), prices, self.homes)
        self._tables.unreadable = unreadable
        return self._tables

    def _inventories(self) -> Iterator[tuple[Path, Inventory]]:
        for home in self.homes:
            live = transcripts_in(home)
            yield home, live
            archive = archive_home(home)
            kept = transcripts_in(*archived_homes(home))
            for copy, signature in list(kept.files.items()):
                original = live.files.get(str(home) + copy.removeprefix(str(archive)))
                if original and original[SIZE] >= signature[SIZE]:
                    del kept.files[copy]
            yield archive, kept


def sources_for(homes: tuple[Path, ...]) -> CachedHomes:
    """Shared within the process, so that what one call has loaded serves the next."""
    with _one_at_a_time:
        return _shared(homes, places.cache_home())


@lru_cache(maxsize=4)
def _shared(homes: tuple[Path, ...], cache: Path) -> CachedHomes:
    return CachedHomes(homes)
