"""nbval runs each notebook in a scratch copy of notebooks/, under the demo's scripted model."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from nbval.plugin import IPyNbFile

from opencli_nb import places
from opencli_nb.testing.demo import demo
from opencli_nb.testing.environment import scratch_environment

pytest_plugins = ["tests.duties", "tests.recordings"]
collect_ignore_glob = ["notebooks/*.py"]  # samples for agents to work on


class DemoNotebook(IPyNbFile):
    def setup(self):
        with ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opencli-nb-")))
            stack.enter_context(mock.patch.dict(os.environ, scratch_environment(root), clear=True))
            started = stack.enter_context(demo(root))
            copy = started.workspace / self.path.relative_to(places.shipped("notebooks"))
            with mock.patch.object(self, "path", copy):  # nbval starts the kernel beside it
                super().setup()
            started.samples.result()
            self.addfinalizer(stack.pop_all().close)
            self.addfinalizer(self.kernel.stop)

    def teardown(self):
        """The finalizers stop the kernel first, and then what it was using."""


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path, parent):
    return [
        DemoNotebook.from_parent(parent, path=file_path) if isinstance(node, IPyNbFile) else node
        for node in (yield)
    ]
