"""Finding and ending the background services that a test has started."""

import re
from contextlib import suppress

import psutil

from opencli_nb.transcripts.status import wait_until_ended


def services_under(folder):
    """Those whose log lies beneath a scratch folder, whichever homes they were given."""
    found = []
    for log in folder.glob("**/service/*.log"):
        for pid in re.findall(r"Started as process (\d+)", log.read_text()):
            with suppress(psutil.Error):
                process = psutil.Process(int(pid))
                if process.cmdline()[-1:] == ["opencli_nb.service"] and _writes_to(process, log):
                    found.append(process)
    return found


def stop_services(folder):
    for process in services_under(folder):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        assert wait_until_ended([process], 30)


def _writes_to(process, log):
    return any(file.path == str(log.resolve()) for file in process.open_files())
