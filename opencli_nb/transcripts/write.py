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
from opencli_nb.transcripts.paths import SUFFIX, project_name

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")

_Said = tuple[str, list[Json]]  # "user", "assistant" or "summary", and the content


def write_transcript(turns: Iterable[Turn], folder: Path, home: Path) -> str:
    """Add a transcript with this history under the config directory `home`; return its id.

    Its lines are marked `isImported` and carry no usage: the work counts where it was done.
    """
    session_id = str(uuid.uuid4())
    lines: list[str] = []
    parent = None
    for turn in turns:
        moment = datetime.fromtimestamp(turn.started or time.time(), UTC)
        for index, (role, content) in enumerate(_messages(turn)):
            line_id = str(uuid.uuid4())
            record: Json = {
                "parentUuid": parent,
                "isSidechain": False,
                "type": role,
                "message": _message(role, content, turn.model),
                "uuid": line_id,
                "timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                "isImported": True,
                "userType": "external",
                "entrypoint": "sdk-py",
                "cwd": str(folder),
                "sessionId": session_id,
            }
            if role == "summary":
                boundary = _boundary(record)
                lines.append(_line(boundary))
                record |= {"parentUuid": boundary["uuid"], "type": "user", "isCompactSummary": True}
            if index == 0:
                record |= {"promptSource": "sdk"} if turn.prompt else {"isMeta": True}
            lines.append(_line(record))
            parent = line_id
    project = home / "projects" / project_name(str(folder))
    write_atomically(project / f"{session_id}{SUFFIX}", "".join(lines))
    return session_id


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


def _messages(turn: Turn) -> Iterator[_Said]:
    """The main agent's side of a turn. Thinking is left out: the API wants it signed."""
    attached = content_blocks(turn.attachments)
    yield "user", [*attached, text_block(turn.prompt.strip() or "Background work has finished.")]
    said: list[Json] = []
    for step in turn.steps:
        if step.parent is not None:
            continue
        if step.kind == "text" and step.text.strip():
            said.append(text_block(step.text))
        elif step.kind in ("summary", "steer") and step.text.strip():
            if said:
                yield "assistant", said
            role = "summary" if step.kind == "summary" else "user"
            yield role, [*content_blocks(step.attachments), text_block(step.text)]
            said = []
        elif step.kind == "tool":
            call, result = _call_and_result(step)
            yield "assistant", [*said, call]
            yield "user", [result]
            said = []
    # A history that ends on the user's side would be taken for an interrupted turn.
    yield "assistant", said or [text_block("(The turn ended here.)")]


def _call_and_result(step: Step) -> tuple[Json, Json]:
    call_id = f"toolu_{uuid.uuid4().hex}"  # the API refuses ids that repeat or are oddly spelled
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
