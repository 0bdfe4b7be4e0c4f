"""Turns as a new transcript, so that `claude` can continue a conversation it no longer has.

Turns may come from a stranger's recording. Only plain messages are written, and every tool call
has its result, so resuming runs nothing and restores no mode or permission.
"""

import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from opencli_nb.conversation.model import Json, Step, Turn
from opencli_nb.conversation.steps import content_blocks, picture_blocks, text_block
from opencli_nb.files import write_atomically
from opencli_nb.transcripts.paths import AGENT_PREFIX, SUBAGENTS, SUFFIX, project_name

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")

_Said = tuple[str, list[Json]]  # "user", "assistant" or "summary", and the content


def write_transcript(turns: Iterable[Turn], folder: Path, home: Path) -> str:
    """Add a transcript with this history under the config directory `home`; return its id.

    Its lines are marked `isImported` and carry no usage: the work counts where it was done.
    """
    session_id = str(uuid.uuid4())
    path = home / "projects" / project_name(str(folder)) / f"{session_id}{SUFFIX}"
    common = {
        "isImported": True,
        "userType": "external",
        "entrypoint": "sdk-py",
        "cwd": str(folder),
        "sessionId": session_id,
    }
    main = _Chain(common | {"isSidechain": False})
    for turn in turns:
        calls = _Calls(turn)
        main.add(turn, _messages(turn, calls))
        while calls.of_subagents:
            call_id, step = calls.of_subagents.pop()
            agent_id = uuid.uuid4().hex
            own = _Chain(common | {"isSidechain": True, "agentId": agent_id})
            own.add(turn, _messages_of_subagent(step, calls))
            file = path.with_suffix("") / SUBAGENTS / f"{AGENT_PREFIX}{agent_id}{SUFFIX}"
            write_atomically(file.with_suffix(".meta.json"), _line({"toolUseId": call_id}))
            write_atomically(file, "".join(own.lines))
    write_atomically(path, "".join(main.lines))
    return session_id


class _Chain:
    """The lines of one agent, each of which names the one before."""

    def __init__(self, common: Json) -> None:
        self.lines: list[str] = []
        self._common = common
        self._last: str | None = None

    def add(self, turn: Turn, messages: Iterable[_Said]) -> None:
        moment = datetime.fromtimestamp(turn.started or time.time(), UTC)
        for index, (role, content) in enumerate(messages):
            record: Json = {
                "parentUuid": self._last,
                "type": role,
                "message": _message(role, content, turn.model),
                "uuid": str(uuid.uuid4()),
                "timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                **self._common,
            }
            if role == "summary":
                boundary = _boundary(record)
                self.lines.append(_line(boundary))
                record |= {"parentUuid": boundary["uuid"], "type": "user", "isCompactSummary": True}
            if index == 0:
                record |= {"promptSource": "sdk"} if turn.prompt else {"isMeta": True}
            self.lines.append(_line(record))
            self._last = record["uuid"]


class _Calls:
    """A turn's steps by the call that they belong to, and the new ids of its subagents' calls."""

    def __init__(self, turn: Turn) -> None:
        self.of_subagents: list[tuple[str, Step]] = []
        self._steps: dict[str | None, list[Step]] = {}
        for step in turn.steps:
            self._steps.setdefault(step.parent, []).append(step)

    def take_steps(self, call_id: str | None) -> list[Step]:
        """Only once, as a recording may repeat an id, or put a step under itself."""
        return self._steps.pop(call_id, [])

    def new_id(self, step: Step) -> str:
        """The API refuses ids that repeat or are oddly spelled."""
        call_id = f"toolu_{uuid.uuid4().hex}"
        if step.id in self._steps:
            self.of_subagents.append((call_id, step))
        return call_id


def _line(record: Json) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"


def _boundary(summary: Json) -> Json:
    """The model gets only what follows this: the whole history may not fit its context."""
    return {key: value for key, value in summary.items() if key != "message"} | {
        "type": "system",
        "subtype": "compact_boundary",
        "content": "Conversation compacted",
        "compactMetadata": {"trigger": "auto", "preTokens": 0},
        "uuid": str(uuid.uuid4()),
        "parentUuid": None,
        "logicalParentUuid": summary["parentUuid"],
    }


def _messages(turn: Turn, calls: _Calls) -> Iterator[_Said]:
    """The main agent's side of a turn."""
    attached = content_blocks(turn.attachments)
    yield "user", [*attached, text_block(turn.prompt.strip() or "Background work has finished.")]
    messages = list(_messages_of(calls.take_steps(None), calls))
    yield from messages
    # A history that ends on the user's side would be taken for an interrupted turn.
    if not messages or messages[-1][0] != "assistant":
        yield "assistant", [text_block("(The turn ended here.)")]


def _messages_of_subagent(call: Step, calls: _Calls) -> Iterator[_Said]:
    yield "user", [text_block(str(call.input.get("prompt", "")))]
    yield from _messages_of(calls.take_steps(call.id), calls)


def _messages_of(steps: list[Step], calls: _Calls) -> Iterator[_Said]:
    """Thinking is left out: the API wants it signed."""
    said: list[Json] = []
    for step in steps:
        if step.kind == "text" and step.text.strip():
            said.append(text_block(step.text))
        elif step.kind in ("summary", "steer") and step.text.strip():
            if said:
                yield "assistant", said
            role = "summary" if step.kind == "summary" else "user"
            yield role, [*content_blocks(step.attachments), text_block(step.text)]
            said = []
        elif step.kind == "tool":
            call, result = _call_and_result(step, calls.new_id(step))
            yield "assistant", [*said, call]
            yield "user", [result]
            said = []
    if said:
        yield "assistant", said


def _call_and_result(step: Step, call_id: str) -> tuple[Json, Json]:
    name = _NOT_IN_NAMES.sub("_", step.tool) or "unknown"
    output = step.output if step.output.strip() else "(no output)"
    result = {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": [text_block(output), *picture_blocks(step.images)],
        "is_error": step.status != "done",
    }
    return {"type": "tool_use", "id": call_id, "name": name, "input": step.input}, result


def _message(role: str, content: list[Json], model: str) -> Json:
    if role != "assistant":
        return {"role": "user", "content": content}
    return {
        "id": f"msg_imported_{uuid.uuid4().hex}",
        "type": "message",
        "role": role,
        "model": model or "unknown",
        "content": content,
        "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
