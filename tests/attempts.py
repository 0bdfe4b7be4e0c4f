"""Repositories to try things in, and copies that a shell works in, with no `claude`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.attempting.copying import make_copies
from opencli_nb.attempting.listing import top_of
from opencli_nb.attempting.records import VERSION, AttemptRecord, Record, save_record
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.waiting import until

LINES = "".join(f"line {number}\n" for number in range(20))
AS_SOMEONE = "-c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"


def shell(folder, command):
    ran = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def git(folder, arguments):
    return shell(folder, f"git {AS_SOMEONE} {arguments}")


def repository(folder, files):
    folder.mkdir(exist_ok=True)
    write(folder, files)
    git(folder, "init -q -b main")
    git(folder, "add -A")
    git(folder, "commit -qm first")
    return folder


def state_of(folder, *, with_git=True):
    """Every file, link and folder, with its permissions."""
    state = {}
    for place, folders, files in os.walk(folder):
        if not with_git and ".git" in folders:
            folders.remove(".git")
        for path in (Path(place, name) for name in (*folders, *files)):
            content = path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes()
            state[str(path.relative_to(folder))] = content, path.lstat().st_mode
    return state


def copies_of(folder, n=1, check=None, python=sys.executable):
    record = Record(
        VERSION,
        id=os.urandom(4).hex(),
        created_at=time.time(),
        prompt="Try",
        folder=str(folder),
        top=str(top_of(folder)),
        mode="sandbox",
        python=str(python),
        check=check,
        attempts=[AttemptRecord(number=number) for number in range(n)],
    )
    save_record(record)
    make_copies(record, [])
    return oc.load_attempts(record.id)


def until_checking():
    """For a check that makes the file `began`."""
    until(lambda: list(places.copies_home().glob("*-check/*/began")))


def each_runs(model, command, answer="Done."):
    """Each agent runs the command, which may depend on the request, and then answers."""

    def respond(request):
        if request.kind != "main":
            return None
        if request.last_tool:
            return Reply(answer)
        return Reply(tool_use("Bash", command=command(request) if callable(command) else command))

    model.respond = respond
