import contextlib
import os
from unittest import mock

import pytest

from opencli_nb.testing import ScriptedModel
from tests.jupyterlab import running_lab

BASE_URL = "/user/me/"


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab, folder, model):
    """JupyterLab, whose kernel has the test's home, project folder and scripted model."""
    yield shared_lab
    shared_lab.end_cells()
    shared_lab.check_errors()


@pytest.fixture
def own_lab(request, tmp_path, folder, model, home):
    """A server with this test's home, for one that counts chats, stops it or needs Notebook 7."""
    app = getattr(request, "param", "lab")
    options = {"root": folder, "base_url": BASE_URL, "inherit": True, "app": app}
    with running_lab(tmp_path / "lab", **options) as lab:
        if app == "lab":
            lab.wait_for_launcher()
        yield lab
        lab.check_errors()


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    """With the variables that give its home and its model."""
    scratch = tmp_path_factory.mktemp("module-lab")
    with ScriptedModel() as model, contextlib.ExitStack() as stack:
        variables = {"HOME": str(scratch / "home"), **model.env}
        with mock.patch.dict(os.environ, variables):
            lab = stack.enter_context(running_lab(scratch, base_url=BASE_URL, inherit=True))
        yield lab, model, variables


@pytest.fixture
def module_lab(module_server, model, monkeypatch):
    """A server that a file's tests share. The test moves into its home and its emptied root."""
    lab, servers_model, variables = module_server
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(lab.root)
    # Its kernels and its service keep the model that they started with, which plays this script.
    servers_model.script = model.script
    servers_model.requests = model.requests
    servers_model.respond = lambda request: model.respond and model.respond(request)
    lab.empty()
    yield lab
    lab.check_errors()
