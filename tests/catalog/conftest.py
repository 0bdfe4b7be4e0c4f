import pytest

from opencli_nb.catalog import cache
from opencli_nb.transcripts import scan
from tests.catalog.agreement import assert_readers_agree


@pytest.fixture
def as_if_large(monkeypatch):
    """Small files take the ways of large ones: read on from the end, and by other processes."""
    monkeypatch.setattr(scan, "SMALL_FILE", 0)
    monkeypatch.setattr(cache, "LONG_READ", 1)
    monkeypatch.setattr(cache, "SMALLEST_BATCH", 1)


@pytest.fixture
def readers_agree(config, request):
    """Compares the reader with the tables on whatever transcripts the test leaves."""
    yield
    if not request.node.get_closest_marker("readers_differ"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cache, "LONG_READ", 1 << 30)  # workers only take time here
            assert_readers_agree(config)


def pytest_configure(config):
    config.addinivalue_line("markers", "readers_differ(reason): `show` omits what the tables keep")


def pytest_collection_modifyitems(items):
    for item in items:
        if "/catalog/" in item.nodeid:
            strict = "error::opencli_nb.catalog.catalog.CatalogWarning"
            item.add_marker(pytest.mark.filterwarnings(strict))
