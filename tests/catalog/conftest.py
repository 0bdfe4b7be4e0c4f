import pytest

from opencli_nb.catalog import cache
from opencli_nb.transcripts import scan


@pytest.fixture
def as_if_large(monkeypatch):
    """Small files take the ways of large ones: read on from the end, and by other processes."""
    monkeypatch.setattr(scan, "SMALL_FILE", 0)
    monkeypatch.setattr(cache, "LONG_READ", 1)
    monkeypatch.setattr(cache, "SMALLEST_BATCH", 1)


def pytest_collection_modifyitems(items):
    for item in items:
        if "/catalog/" in item.nodeid:
            strict = "error::opencli_nb.catalog.catalog.CatalogWarning"
            item.add_marker(pytest.mark.filterwarnings(strict))
