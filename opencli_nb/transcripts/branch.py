"""A copy of a transcript up to some prompt, from which `claude` can go on another way.

Claude Code's own fork has no id before its first message, and cannot start behind a summary.
"""

import uuid
from collections.abc import Sequence
from pathlib import Path

from msgspec import Raw, Struct, json

from opencli_nb.conversation.model import Turn
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.late_reports import LateReports
from opencli_nb.transcripts.paths import SUFFIX

# Of the lines that are no part of the history, these bear on what the model is sent.
_NEEDED = ("content-replacement",)


class _Line(Struct, gc=False, rename="camel"):
    type: str = ""
    uuid: str = ""
    parent_uuid: str | None = None
    is_meta: bool | None = False
    request_session_id: str | None = None


_decode = json.Decoder(_Line).decode
_decode_fields = json.Decoder(dict[str, Raw]).decode


def branch_off(path: Path, kept: Sequence[Turn], left_out: Sequence[Turn]) -> str | None:
    """Copy what came before the turns that are left out, and return the copy's id.

    None if nothing did, or if this transcript does not show where they begin.
    """
    lines = _lines_of(path)
    end = _end_before(left_out, [line for line, _ in lines])
    if not end:
        return None
    session_id = str(uuid.uuid4())
    copied = [_as_copy(line, text, path.stem, session_id) for line, text in lines[:end]]
    late = LateReports(kept, copied, (text for _, text in lines[end:]))
    write_atomically(path.with_name(session_id + SUFFIX), b"".join(map(late.put_into, copied)))
    return session_id


def _lines_of(path: Path) -> list[tuple[_Line, bytes]]:
    lines = []
    with path.open("rb") as file:
        for text in file:
            with swallowing(ValueError, RecursionError):  # damaged, or being written
                line = _decode(text)
                if line.uuid or line.type in _NEEDED:
                    lines.append((line, text))
    return lines


def _end_before(left_out: Sequence[Turn], lines: list[_Line]) -> int:
    """How many lines to keep. The last is the one that `claude` goes on from."""
    places: dict[str | None, int] = {}
    for place, line in enumerate(lines):
        places.setdefault(line.uuid, place)
    for turn in left_out:
        if turn.id in places:
            parent = places.get(lines[places[turn.id]].parent_uuid, -1)
            if parent >= 0 and lines[parent].is_meta and turn.prompt.startswith("/"):
                parent = places.get(lines[parent].parent_uuid, -1)  # the command's own preamble
            return parent + 1
        has_left_a_trace = turn.model or any(step.kind == "summary" for step in turn.steps)
        if has_left_a_trace:
            return 0
    return len(lines)


def _as_copy(line: _Line, text: bytes, original: str, session_id: str) -> bytes:
    """Marked as Claude Code marks a fork, so that the tables count it with its original."""
    fields: dict[str, object] = {**_decode_fields(text), "sessionId": session_id}
    if line.type == "assistant":
        fields["requestSessionId"] = line.request_session_id or original
    return json.encode(fields) + b"\n"
