"""Two real chats, each in a process that can be killed, and a user who saves in Jupyter."""

import multiprocessing
import os
import queue
import re

from jupyter_server.services.contents.filemanager import FileContentsManager

import opencli_nb as oc
from opencli_nb.lab.saves import report_saves
from opencli_nb.testing import Reply, tool_use
from tests.waiting import until

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["claude_agent_sdk", "tests.file_changes.mix"])


def jupyter(folder):
    """The part of Jupyter's server that saves files, with our extension."""
    manager = FileContentsManager(root_dir=str(folder), delete_to_trash=False)
    report_saves(manager)
    return manager


def save(manager, path, text):
    manager.save({"type": "file", "format": "text", "content": text}, path)


def serve_chat(name, folder, environment, pipe):
    os.environ.clear()
    os.environ.update(environment)
    chat = oc.Chat(name, folder=folder, mode="allow-all")
    while True:
        action, *arguments = pipe.recv()
        try:
            if action == "send":
                result = chat.send(*arguments).status
            elif action == "wait":
                result = chat.turns[-1].wait().status
            elif action == "turns":
                result = [turn.record for turn in chat.turns]
            else:
                index, paths = arguments
                result = getattr(chat.turns[index], action)(*paths).restored
        except oc.RevertError as refusal:
            result = str(refusal)
        pipe.send(result)


class Agent:
    """Its command is a shell that runs each line as the test gives it."""

    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.in_turn = False
        self.shell = None
        self.replies = queue.Queue()
        self.asked = queue.Queue()
        self._lines = 0
        self._life = 0
        self._start()

    def call(self, *message):
        self._pipe.send(message)
        return self._pipe.recv()

    def respond(self, request):
        if not re.search(rf"\b{self.name} {self._life}\b", request.history):
            return None
        replies = self.replies
        self.asked.put(None)
        return replies.get()

    def start_turn(self):
        self.call("send", f"{self.name} {self._life}")
        self.asked.get(timeout=60)
        self.in_turn = True

    def start_command(self):
        self._lines += 1
        lines = self.folder.parent / f"{self.name}-{self._lines}"
        os.mkfifo(lines)
        self.replies.put(Reply(tool_use("Bash", command=f"sh {lines}")))
        self.shell = lines.open("w", buffering=1)

    def run(self, line):
        self._lines += 1
        done = self.folder.parent / f"{self.name}-{self._lines}"
        self.shell.write(f"{line}; : > {done}\n")
        until(done.exists)

    def end_command(self):
        self.shell.close()
        self.shell = None
        self.asked.get(timeout=60)

    def write(self, path, content):
        self.replies.put(Reply(tool_use("Write", file_path=str(path), content=content)))
        self.asked.get(timeout=60)

    def end_turn(self):
        self.replies.put(Reply("Done."))
        assert self.call("wait") == "done"
        self.in_turn = False

    def kill(self):
        self._process.kill()
        self._process.join()
        self.replies.put(Reply("Too late."))
        if self.shell:
            self.shell.close()
        self.shell, self.in_turn = None, False

    def restart(self):
        self._life += 1
        self.replies, self.asked = queue.Queue(), queue.Queue()
        self._start()
        self.call("turns")

    def _start(self):
        self._pipe, theirs = processes.Pipe()
        arguments = self.name, self.folder, dict(os.environ), theirs
        self._process = processes.Process(target=serve_chat, args=arguments, daemon=True)
        self._process.start()
