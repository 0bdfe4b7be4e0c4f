import os
import subprocess
import sys

from tests.processes import alive, family_with_sleep
from tests.waiting import until

AS_ON_MACOS = (
    "import psutil, runpy, sys; sys.platform = 'darwin'; "
    "runpy.run_module('opencli_nb.agent.platform', run_name='__main__')"
)


def test_commands_end_on_a_system_that_cannot_adopt_orphans(tmp_path):
    command = ["/bin/sh", "-c", "sleep 60 & wait"]
    arguments = [tmp_path, str(os.getpid()), tmp_path, tmp_path / "list", ""]
    with subprocess.Popen([sys.executable, "-c", AS_ON_MACOS, *arguments, *command]) as guard:
        family = until(lambda: family_with_sleep(guard.pid))
        guard.terminate()
    until(lambda: not alive(family), timeout=5)
