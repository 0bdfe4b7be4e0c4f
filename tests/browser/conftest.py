import pytest

from tests.lab import running_lab


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab, folder, model):
    """JupyterLab, whose kernel has the test's home, project folder and scripted model."""
    yield shared_lab
    if shared_lab.busy():
        shared_lab.interrupt()
    errors, shared_lab.errors[:] = list(shared_lab.errors), []
    assert not errors


def pytest_collection_modifyitems(items):
    """JupyterLab's focus and layout settle in no fixed order, so a browser test gets two tries."""
    for item in items:
        if item.path.parent.name == "browser":
            item.add_marker(pytest.mark.flaky(reruns=1))
