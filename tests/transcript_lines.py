"""Small transcripts, written line by line as Claude Code writes them."""

import itertools
import json
import re
from datetime import UTC, datetime, timedelta

MODEL = "claude-sonnet-4-5-20250929"  # $3 in, $15 out, $3.75 or $6 to write, $0.30 to read
START = datetime(2026, 6, 1, 12, tzinfo=UTC)
_numbers = itertools.count(1)


def new_id(prefix=""):
    return f"{prefix}{next(_numbers):08d}"


def encode(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def call(tool, call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}


class Transcript:
    """Each method appends to the file, a second after the last, and returns the record."""

    def __init__(
        self, home, session_id="aaaa-1", cwd="/work/shop", *, start=START, name=None, **common
    ):
        self.home, self.session_id, self.cwd, self.clock = home, session_id, cwd, start
        self.common, self.parent, self.records = common, None, []
        self.start_time = int(start.timestamp() * 1000)
        project = home / "projects" / re.sub("[^A-Za-z0-9]", "-", cwd)
        self.path = project / f"{name or session_id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()

    def subagent(self, agent_id, folder="{session}/subagents/"):
        name = f"{folder.format(session=self.session_id)}agent-{agent_id}"
        common = {"isSidechain": True, "agentId": agent_id}
        return Transcript(
            self.home, self.session_id, self.cwd, start=self.clock, name=name, **common
        )

    def fork(self, session_id, change=lambda record: {}):
        fork = Transcript(self.home, session_id, self.cwd, start=self.clock + timedelta(minutes=1))
        for record in self.records:
            if "uuid" in record:
                fork.parent = fork.add(record | {"sessionId": session_id} | change(record))["uuid"]
        return fork

    def raw(self, content):
        with self.path.open("ab") as file:
            file.write(content)

    def add(self, record):
        self.raw(encode(record))
        self.records.append(record)
        return record

    def make(self, kind, **fields):
        """The next record of the chain, not written."""
        self.clock += timedelta(seconds=1)
        record = {"parentUuid": self.parent, "isSidechain": False, **self.common, "type": kind}
        if kind == "attachment":
            record = {"parentUuid": self.parent, "attachment": fields["attachment"], **record}
        self.parent = new_id("u")
        time = self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        place = {"cwd": self.cwd, "sessionId": self.session_id, "gitBranch": "main"}
        return (
            record | fields | {"uuid": self.parent, "timestamp": time, "entrypoint": "cli"} | place
        )

    def chain(self, kind, **fields):
        return self.add(self.make(kind, **fields))

    def prompt(self, content, **fields):
        return self.chain("user", message={"role": "user", "content": content}, **fields)

    def answer(self, block="Done.", *, id=None, model=MODEL, usage=None, **fields):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block]
        usage = {"input_tokens": 100, "output_tokens": 10, **(usage or {})}
        message = {"id": id or new_id("msg_"), "model": model, "content": content, "usage": usage}
        return self.chain("assistant", message=message, **fields)

    def result(self, call_id, content="ok", details=None, *, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        return self.prompt([block | {"is_error": is_error}], toolUseResult=details, **fields)

    def use(self, tool, details=None, output="ok", **arguments):
        self.answer(call(tool, call_id := new_id("toolu_"), **arguments))
        self.result(call_id, output, details)
        return call_id

    def edit(self, name, lines=("-old", "+new")):
        hunk = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": list(lines)}
        path = f"{self.cwd}/{name}"
        return self.use("Edit", {"filePath": path, "structuredPatch": [hunk]}, file_path=path)

    def commit(self, subject, branch="main"):
        output = f"[{branch} {new_id()}] {subject}"
        return self.use("Bash", output=output, command=f"git commit -m '{subject}'")

    def turn(self, prompt="Hello", answer="Done.", **options):
        self.prompt(prompt)
        self.answer(answer, **options)
        return self

    def exit(self, totals):
        """`totals` has input and output tokens by model."""
        usage = {m: {"inputTokens": i, "outputTokens": o} for m, (i, o) in totals.items()}
        record = {"type": "cost-state", "sessionId": self.session_id, "startTime": self.start_time}
        return self.add(record | {"modelUsage": usage, "hasUnknownModelCost": False})
