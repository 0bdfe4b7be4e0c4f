"""Small transcripts in Claude Code's format, for tests of the list."""

import json
import os
import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path


def user(text, **fields):
    return {"type": "user", "message": {"role": "user", "content": text}, **fields}


def assistant(*blocks, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": content,
        "usage": {"input_tokens": 1000, "output_tokens": 200},
    }
    return {"type": "assistant", "message": message, **fields}


def call(tool, **arguments):
    block = {
        "type": "tool_use",
        "id": f"toolu_{uuid.uuid4().hex}",
        "name": tool,
        "input": arguments,
    }
    return assistant(block)


def result(of):
    block = {
        "type": "tool_result",
        "tool_use_id": of["message"]["content"][0]["id"],
        "content": "ok",
    }
    return user([block])


def todos(*statuses):
    items = [{"content": f"Item {n}", "status": status} for n, status in enumerate(statuses)]
    return [written := call("TodoWrite", todos=items), result(written)]


class History:
    """One conversation's file. Its messages are `days_old`."""

    def __init__(self, *records, folder="/work/shop", days_old=0, entrypoint="cli"):
        self.id, self._parent = str(uuid.uuid4()), None
        self._common = {"cwd": str(folder), "sessionId": self.id, "entrypoint": entrypoint}
        project = re.sub("[^A-Za-z0-9]", "-", str(folder))
        self.path = Path.home() / ".claude/projects" / project / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.add(*records, days_old=days_old)

    def add(self, *records, days_old=0):
        when = time.time() - days_old * 86400
        with self.path.open("a") as file:
            for record in records:
                if "message" in record:
                    stamp = datetime.fromtimestamp(when, UTC).isoformat()
                    chain = {"uuid": str(uuid.uuid4()), "parentUuid": self._parent}
                    record = {**self._common, **chain, "timestamp": stamp, **record}
                    self._parent = record["uuid"]
                file.write(json.dumps(record) + "\n")
        os.utime(self.path, (when, when))


def talk(prompt, answer="Done.", **where):
    return History(user(prompt), assistant(answer), **where)
