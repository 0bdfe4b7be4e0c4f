import ipykernel
import pytest

from tests.kernels import Kernel, ipykernel_6, starting_over

VERSIONS = ["ipykernel 6", "ipykernel 7"]  # they deliver messages quite differently
INSTALLED = f"ipykernel {ipykernel.version_info[0]}"


def start(version, folder):
    environment = {INSTALLED: {}}.get(version, ipykernel_6() if version == VERSIONS[0] else None)
    if environment is None:
        pytest.skip(f"{version} is not here; `make test` installs both")
    started = Kernel(folder, **environment)
    assert started.run("import ipykernel; print('ipykernel', ipykernel.version_info[0])") == version
    return started


@pytest.fixture
def kernel(folder, model):
    """A real kernel in the project folder, whose `claude` talks to the scripted model."""
    started = Kernel(folder)
    yield started
    started.close()


@pytest.fixture(params=VERSIONS)
def each_kernel(request, folder, model):
    """The same on each major version."""
    started = start(request.param, folder)
    yield started
    started.close()


@pytest.fixture(scope="session")
def kept_kernels():
    kernels = {}
    yield kernels
    for started in kernels.values():
        started.close()


@pytest.fixture
def kept_kernel(request, kept_kernels, folder, model):
    """Emptied, but not restarted, for each test: that saves seconds. Takes a version indirectly."""
    version = getattr(request, "param", INSTALLED)
    if version not in kept_kernels:
        kept_kernels[version] = start(version, folder)
    kept = kept_kernels[version]
    kept.run(starting_over())
    kept.messages.clear()
    failures = request.session.testsfailed
    yield kept
    if request.session.testsfailed > failures:  # a cell may still be waiting
        kept_kernels.pop(version).close()
