import pytest

from tests.kernels import Kernel, ipykernel_6


@pytest.fixture
def kernel(folder, model):
    """A real kernel in the project folder, whose `claude` talks to the scripted model."""
    started = Kernel(folder)
    yield started
    started.close()


@pytest.fixture(params=["ipykernel 6", "ipykernel 7"])
def each_kernel(request, folder, model):
    """The same on each major version, as they deliver messages quite differently."""
    environment = ipykernel_6() if request.param == "ipykernel 6" else {}
    if environment is None:
        pytest.skip("ipykernel 6 is not beside the installed one; `make test` puts it there")
    started = Kernel(folder, **environment)
    version = started.run("import ipykernel; print('ipykernel', ipykernel.version_info[0])")
    assert version == request.param
    yield started
    started.close()
