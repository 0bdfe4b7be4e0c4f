"""A synthetic Claude Code config directory of any size, whose totals are known.

The totals in `truth.json` are counted as events are invented, never by reading the files back,
so a reader can be checked against them. The same arguments, with `end`, give the same bytes.
"""

from __future__ import annotations

import itertools
import json
import math
import os
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from opencli_nb.conversation.model import Json
from opencli_nb.testing.filler import Filler
from opencli_nb.transcripts.paths import project_name

WINDOW_SECONDS = 60 * 86_400
SECONDS_PER_BYTE = 1 / 400  # about eight seconds for an average line
SESSION_SIZE_SIGMA = 1.5
FORK_RATE = 0.05
IMAGE_RATE = 0.02
NEEDLE = "quokkaflux"  # planted in prompts only, for checking a search
NEEDLE_RATE = 0.002
COMMIT_RATE = 0.04  # of commands
STOP_RATE = 0.04  # of turns
EFFORTS = ("medium", "medium", "high", "low")
CONTEXT_LIMIT = 165_000
BRANCHES = ("main", "main", "main", "fix-totals", "new-loader")
TITLE_MODEL = "claude-haiku-4-5-20251001"
MODELS = {
    "claude-sonnet-4-5-20250929": 6,
    "claude-opus-4-6": 3,
    "claude-haiku-4-5-20251001": 1,
}
FAILURE_RATES = {"Bash": 0.1, "Edit": 0.06, "Read": 0.03, "Write": 0.02, "Grep": 0.01}
TOOLS = {
    "Bash": 325,
    "Read": 206,
    "Edit": 204,
    "TodoWrite": 131,
    "Grep": 82,
    "Write": 51,
    "Task": 8,
}

TOKENS = {  # as a response names them, and as a `cost-state` record does
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
}


@dataclass
class Truth:
    """Totals. History that a fork repeats counts once, except in bytes."""

    sessions: int = 0
    forked_sessions: int = 0
    subagent_files: int = 0
    prompts: int = 0  # typed by a person: no tool results, meta lines or subagent briefs
    tool_calls: int = 0  # subagents included, as in everything below
    tool_errors: int = 0
    file_changes: int = 0  # Edit and Write calls that succeeded
    commits: int = 0
    stopped_turns: int = 0  # interrupted, or left waiting on a tool
    api_responses: int = 0
    overhead_requests: int = 0  # on no line; their tokens are in the four totals too
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    needle: str = NEEDLE
    needle_prompts: int = 0
    bytes: int = 0


@dataclass
class Transcript:
    """One JSONL file in the making: a main session, or a subagent if agent_id is set."""

    src: Filler
    truth: Truth
    home: Path
    cwd: str
    session_id: str
    model: str
    clock: float
    end: float
    current: bool  # today's format: requests are logged, and totals are written at exit
    agent_id: str | None = None
    spent: Counter[tuple[str, str]] = field(default_factory=Counter)  # shared with subagents
    started: float = 0
    lines: list[bytes] = field(default_factory=list)
    size: int = 0  # bytes so far, subagents included
    parent: str | None = None
    context: int = 18_000
    todos: list[Json] = field(default_factory=list)
    fork_points: list[tuple[int, str | None]] = field(default_factory=list)

    def fill(self, budget: int) -> None:
        """Add whole turns until about `budget` bytes exist; always at least one."""
        while True:
            self._prompt(budget)
            steps = self.src.size(4, 1.0, cap=80)
            while steps and self.size < budget:
                self._tool_step(budget)
                steps -= 1
            if self.size >= budget and self.src.chance(0.05):  # left waiting on a tool
                self._respond([self._tool_use("Bash", self._tool("Bash", budget)[0])])
                self.truth.stopped_turns += 1
                return
            self._respond([{"type": "text", "text": self.src.prose(550)}])
            if self.src.chance(STOP_RATE):
                self._user("[Request interrupted by user]")
                self.truth.stopped_turns += 1
            if self.src.chance(0.7):
                self._chain("system", subtype="turn_duration", durationMs=self.src.size(9e3, 1))
            self.fork_points.append((len(self.lines), self.parent))
            if self.size >= budget:
                return

    def inherit(self, origin: Transcript, budget: int) -> None:
        """Start from a copy of the origin's first turns, as a forked session does."""
        self.cwd = origin.cwd
        self.model = origin.model
        self.clock = self.started = origin.clock
        self.current = origin.current
        sizes = [0, *itertools.accumulate(map(len, origin.lines))]
        fitting = [point for point in origin.fork_points if sizes[point[0]] < budget * 0.7]
        count, self.parent = fitting[-1] if fitting else origin.fork_points[0]
        old = origin.session_id.encode()
        new = self.session_id.encode()
        self.lines = [line.replace(old, new) for line in origin.lines[:count]]
        if self.current:  # a fork copies only the conversation, and marks the responses
            mark = b'"requestSessionId":"' + old + b'","requestId"'
            chained = (line for line in self.lines if line.startswith(b'{"parentUuid"'))
            self.lines = [line.replace(b'"requestId"', mark) for line in chained]
            self.spent = origin.spent.copy()
            self.started = origin.started
        self.size = sum(map(len, self.lines))
        self.truth.forked_sessions += 1

    def open(self, budget: int) -> None:
        """What a current version logs before the first answer: the system prompt and the tools."""
        src = self.src
        room = max(100, min(budget // 4, 150_000))
        tools = [{"name": name, "description": src.prose(room / 10, 0.1)} for name in TOOLS]
        self._log("api-request-shape", shapeHash=src.token(""), shape={"tools": tools})
        for kind in ("skill_listing", "environment", "nested_memory"):
            content = src.prose(room / 12, 0.3)
            self._chain("attachment", attachment={"type": kind, "content": content})

    def close(self) -> None:
        """Exit, after a request for a title that only the totals show."""
        src = self.src
        self._spend(TITLE_MODEL, input_tokens=src.size(400, 0.5), output_tokens=src.size(12, 0.3))
        self.truth.overhead_requests += 1
        self._log("ai-title", aiTitle=f"{src.word()} {src.word()} {src.word()}".capitalize())
        totals: dict[str, Json] = {}
        for (model, name), tokens in self.spent.items():
            totals.setdefault(model, {})[TOKENS[name]] = tokens
        start = int(self.started * 1000)
        self._log("cost-state", startTime=start, modelUsage=totals, hasUnknownModelCost=False)

    def add(self, record: Json) -> None:
        line = msgspec.json.encode(record) + b"\n"
        self.lines.append(line)
        self.size += len(line)

    def save(self) -> None:
        project = self.home / "projects" / project_name(self.cwd)
        path = project / f"{self.session_id}.jsonl"
        if self.agent_id:
            path = project / self.session_id / "subagents" / f"agent-{self.agent_id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.truth.bytes += path.write_bytes(b"".join(self.lines))
        os.utime(path, (self.clock, self.clock))

    @property
    def _branch(self) -> str:
        return BRANCHES[int(self.session_id[0], 16) % len(BRANCHES)]

    def _now(self) -> str:
        moment = datetime.fromtimestamp(self.clock, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def _spend(self, model: str, **tokens: int) -> None:
        for name, count in tokens.items():
            self.spent[model, name] += count
            setattr(self.truth, name, getattr(self.truth, name) + count)

    def _log(self, kind: str, **fields: Any) -> None:
        self.add({"type": kind, "sessionId": self.session_id, **fields})

    def _wait(self, seconds: float) -> None:
        self.clock += max(0.002, min(seconds, (self.end - self.clock) / 20))

    def _chain(self, kind: str, **fields: Any) -> None:
        self._wait(self.src.rng.expovariate(1 / 4))
        record_id = self.src.uuid()
        self.add(
            {
                "parentUuid": self.parent,
                "isSidechain": self.agent_id is not None,
                **({"agentId": self.agent_id} if self.agent_id else {}),
                "type": kind,
                **fields,
                "uuid": record_id,
                "timestamp": self._now(),
                "userType": "external",
                "entrypoint": "cli",
                "cwd": self.cwd,
                "sessionId": self.session_id,
                "version": "2.1.358" if self.current else "2.1.114",
                "gitBranch": self._branch,
            }
        )
        self.parent = record_id

    def _user(self, content: str | list[Json], **fields: Any) -> None:
        message = {"role": "user", "content": content}
        if self.current and "toolUseResult" in fields:
            fields["sourceToolAssistantUUID"] = self.parent
        self._chain("user", message=message, **fields)
        if self.current:
            self._log("api-request-blob", hash=self.src.token(""), message=message)

    def _prompt(self, budget: int) -> None:
        src = self.src
        if self.fork_points:
            self._wait(src.size(60, 1.6))  # the person reads, or is away
        if src.chance(0.2):
            self._user([{"type": "text", "text": src.prose(700, 1.5)}], isMeta=True)
        text = f"Please {src.word()} {src.prose(130, 1.5)}"
        if src.chance(NEEDLE_RATE):
            text += f" {NEEDLE}"
            self.truth.needle_prompts += 1
        content: str | list[Json] = text
        data = src.blob(400e3, 0.7) if src.chance(IMAGE_RATE) else ""
        if data and len(data) < budget - self.size:
            source = {"type": "base64", "media_type": "image/png", "data": data}
            content = [{"type": "image", "source": source}, {"type": "text", "text": text}]
        self._user(content, promptId=src.uuid(), permissionMode="default")
        self.truth.prompts += 1
        if src.chance(0.3):
            of_prompt: Json = {"messageId": self.parent}
            snapshot = of_prompt | {"trackedFileBackups": {}, "timestamp": self._now()}
            self.add({"type": "file-history-snapshot", **of_prompt, "snapshot": snapshot})
        if src.chance(0.3):
            hook = {
                "type": "hook_success",
                "hookName": "UserPromptSubmit",
                "stdout": src.prose(250),
            }
            self._chain("attachment", attachment=hook)

    def _respond(self, blocks: list[Json]) -> None:
        """Write one API response, a line per block, each line repeating the usage."""
        src = self.src
        if src.chance(0.15):
            thought = {"thinking": src.prose(300, 1.2), "signature": src.blob(450, 0.5)}
            blocks = [{"type": "thinking", **thought}, *blocks]
        if self.context > CONTEXT_LIMIT:
            self.context = 25_000
        fresh = src.size(5, 1.5)
        written = src.size(700, 1.5)
        output = src.size(140, 1.0) + 12
        self.truth.api_responses += 1
        counts = dict(zip(TOKENS, (fresh, output, written, self.context), strict=True))
        self._spend(self.model, **counts)
        grows = not self.current and src.chance(0.5)  # earlier lines carry a partial output count
        if self.current:
            settings = {"model": self.model, "betas": src.words[:60], "max_tokens": 64_000}
            self._log("api-request", id=src.uuid(), timestamp=self._now(), params=settings)
        message_id = src.token("msg_")
        request_id = src.token("req_")
        stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
        effort = (
            {"effort": EFFORTS[int(self.session_id[1], 16) % len(EFFORTS)]} if self.current else {}
        )
        for block in blocks:
            last = block is blocks[-1]
            usage = {
                **counts,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": written if self.agent_id else 0,
                    "ephemeral_1h_input_tokens": 0 if self.agent_id else written,
                },
                "output_tokens": 3 if grows and not last else output,
                "service_tier": "standard",
            }
            message = {
                "model": self.model,
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": stop_reason if last else None,
                "stop_sequence": None,
                "usage": usage,
            }
            self._chain("assistant", message=message, requestId=request_id, **effort)
        if self.current:
            sent = {"role": "assistant", "content": blocks}
            self._log("api-request-blob", hash=src.token(""), message=sent)
        self.context += written

    def _tool_use(self, name: str, arguments: Json) -> Json:
        self.truth.tool_calls += 1
        call_id = self.src.token("toolu_")
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    def _tool_step(self, budget: int) -> None:
        src = self.src
        names = [src.pick(TOOLS) for _ in range(src.rng.choices((1, 2, 3), (88, 8, 4))[0])]
        if self.agent_id:
            names = ["Read" if name == "Task" else name for name in names]
        calls = [self._tool(name, budget) for name in names]
        uses = [self._tool_use(name, call[0]) for name, call in zip(names, calls, strict=True)]
        lead = [{"type": "text", "text": src.prose(110)}] if src.chance(0.5) else []
        self._respond(lead + uses)
        for use, (_, output, details) in zip(uses, calls, strict=True):
            result: Json = {"tool_use_id": use["id"], "type": "tool_result", "content": output}
            if use["name"] == "Bash":
                self._wait(src.size(3, 1.5))
            if src.chance(FAILURE_RATES.get(use["name"], 0)):
                problem = src.prose(120)
                result.update(content=problem, is_error=True)
                self._user([result], toolUseResult=f"Error: {problem}")
                self.truth.tool_errors += 1
                continue
            self._user([result], toolUseResult=details)
            self.truth.file_changes += use["name"] in ("Edit", "Write")
            self.truth.commits += "gitOperation" in details

    def _tool(self, name: str, budget: int) -> tuple[Json, str | list[Json], Json]:
        """Invent one call: its input, what the model sees, and its toolUseResult."""
        src = self.src
        if name == "TodoWrite":
            count = src.rng.randint(2, 8)
            done = src.rng.randint(0, count)
            statuses = (["completed"] * done + ["in_progress"] + ["pending"] * count)[:count]
            earlier = self.todos
            self.todos = [
                {"content": src.prose(40, 0.3), "status": each, "activeForm": src.prose(35, 0.3)}
                for each in statuses
            ]
            details = {"oldTodos": earlier, "newTodos": self.todos}
            return {"todos": self.todos}, "Todos saved", details
        if name == "Bash" and src.chance(COMMIT_RATE):
            return src.commit(self._branch)
        return self._subagent(budget) if name == "Task" else src.tool_call(name, self.cwd)

    def _subagent(self, budget: int) -> tuple[Json, list[Json], Json]:
        src = self.src
        brief = src.prose(600)
        agent_id = src.token("a")[:17]
        report = [{"type": "text", "text": src.prose(1400)}]
        agent = Transcript(
            src, self.truth, self.home, self.cwd, self.session_id,
            src.pick(MODELS), self.clock, self.end, self.current, agent_id, self.spent,
        )  # fmt: skip
        limit = min(src.size(90e3, 0.9, cap=2_000_000), budget - self.size)
        agent._user(brief)
        while agent.size < limit:
            agent._tool_step(limit)
        agent._respond(report)
        agent.save()
        self.truth.subagent_files += 1
        self.size += agent.size
        self.clock = agent.clock
        # The parent's result echoes a usage object; adding it up would count twice.
        echo = {"input_tokens": 1, "cache_read_input_tokens": agent.context, "output_tokens": 400}
        details = {"status": "completed", "agentId": agent_id, "content": report, "usage": echo}
        arguments = {"description": src.prose(25, 0.3), "prompt": brief, "subagent_type": "Explore"}
        return arguments, report, details


def generate(
    out: Path,
    sessions: int = 100,
    megabytes: float = 100,
    seed: int = 1,
    end: datetime | None = None,
    current: float = 0.5,
) -> Truth:
    """Write the corpus and its truth.json into `out`.

    `current` is the share of conversations in today's format; the rest are in an earlier one.
    """
    end = end or datetime.now(UTC)
    src = Filler(seed, words=400_000 if megabytes > 20 else 40_000)
    truth = Truth()
    last = end.timestamp()
    projects = {
        f"/home/dev/work/{src.word()}-{rank}": 1000 // rank + 1
        for rank in range(1, max(1, round(math.sqrt(sessions))) + 1)
    }
    weights = [src.rng.lognormvariate(0, SESSION_SIZE_SIGMA) for _ in range(sessions)]
    weight_left = sum(weights)
    previous: Transcript | None = None
    for weight in weights:
        budget = max(0, int((megabytes * 1e6 - truth.bytes) * weight / weight_left))
        weight_left -= weight
        span = min(WINDOW_SECONDS, budget * SECONDS_PER_BYTE + 120)
        cwd = src.pick(projects)
        model = src.pick(MODELS)
        start = last - src.rng.uniform(span, WINDOW_SECONDS)
        origin = previous if previous and previous.fork_points and src.chance(FORK_RATE) else None
        is_current = src.chance(current)
        session = Transcript(src, truth, out, cwd, src.uuid(), model, start, last, is_current)
        session.started = start
        if origin:
            session.inherit(origin, budget)
        if session.current:
            session.open(budget)
        session.fill(budget)
        if session.current:
            session.close()
        elif src.chance(0.4):
            title = f"{src.word()} {src.word()} {src.word()}"
            session.add({"type": "summary", "summary": title, "leafUuid": session.parent})
        session.save()
        truth.sessions += 1
        previous = session
    settings = {"seed": seed, "end": end.isoformat()}
    (out / "truth.json").write_text(json.dumps(asdict(truth) | settings, indent=2) + "\n")
    return truth
