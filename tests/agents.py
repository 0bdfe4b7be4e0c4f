"""An agent's part in a turn, played without `claude`, for tests of what happens around it."""

import subprocess
import time
import uuid
from contextlib import contextmanager

from opencli_nb.conversation.model import Step, Turn
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.file_changes.tracking import Tracker
from opencli_nb.recording.replay import Replayer


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    named = {path.relative_to(folder).as_posix(): path for path in found}
    ours = ("runs/", ".opencli-replay.json")
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(ours)}


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


class Tools:
    """Calls a tracker as a chat does."""

    def __init__(self, folder, notebook=None):
        self.folder = folder
        self.tracker = Tracker(folder, uuid.uuid4().hex, notebook)

    @contextmanager
    def running(self, tool="Bash", **arguments):
        step_id = uuid.uuid4().hex
        self.tracker.before_tool(step_id, ToolCall(tool, arguments))
        yield step_id
        self.tracker.after_tool(step_id)

    def shell(self, command):
        with self.running(command=command):
            subprocess.run(command, shell=True, cwd=self.folder, check=True)

    def edit(self, name, content):
        with self.running("Write", file_path=str(self.folder / name)):
            write(self.folder, {name: content})

    def finish(self, turn=None):
        turn = turn or Turn(id=uuid.uuid4().hex, prompt="go")
        self.tracker.finish(turn, "session", 1)
        self.tracker.saved()
        return turn

    def turn(self, command):
        self.shell(command)
        return self.finish()


class Recorded:
    """Calls a replayer as a chat does. A turn that runs live runs its `command`."""

    def __init__(self, folder, replay="auto", record="runs/a", **more):
        self.tools = Tools(folder)
        self.replayer = Replayer(folder / record, folder, replay, **more)

    def ask(self, prompt, command="", *, options=None, answer="Done.", code=(None, None), **fields):
        options = options or {"mode": "edit"}
        turn = Turn(id=uuid.uuid4().hex, prompt=prompt, started=time.time())
        turn.attachments = fields.pop("attachments", [])
        if not self.replayer.replay(turn, options, *code):
            if command:
                self.tools.shell(command)
            turn.steps += [*fields.pop("steps", ()), Step(id="a", kind="text", text=answer)]
            for name, value in fields.items():
                setattr(turn, name, value)
            self.replayer.record(self.tools.finish(turn), options, {})
        return turn


def notices(turn):
    return " ".join(step.text for step in turn.steps if step.kind == "notice")
