import pytest

from tests.jupyterlab import running_lab


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab, folder, model):
    """JupyterLab, whose kernel has the test's home, project folder and scripted model."""
    yield shared_lab
    shared_lab.end_cells()
    errors, shared_lab.errors[:] = list(shared_lab.errors), []
    assert not errors
