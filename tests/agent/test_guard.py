import os
import subprocess
import sys

import psutil

from opencli_nb.agent.guards import is_an_agents, is_orphaned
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


def test_a_claude_whose_program_has_gone_is_known_as_an_orphan(model, folder, program):
    owner = program().run("chat = oc.Chat(); chat.ask('Hi')")
    claude = psutil.Process(owner.value("chat._link.session._queue.connection.pid"))
    assert is_an_agents(claude.pid) and not is_an_agents(owner.process.pid)
    assert not is_orphaned(claude.pid)
    claude.suspend()  # so that it is still there to be looked at
    owner.kill()
    assert is_orphaned(claude.pid)
    until(lambda: not alive([claude]), timeout=5)
