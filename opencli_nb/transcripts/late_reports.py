"""What a copy of a transcript must say of subagents that were still at work where it ends.

Else Claude Code tells the agent that they did not finish, and their reports are lost to it.
"""

import re
import time
from collections.abc import Iterable, Sequence

from msgspec import json

from opencli_nb.conversation.model import Step, Turn
from opencli_nb.conversation.steps import text_block

REPORTED_AT = "reportedAt"  # ours, in a result's details: its subagents' steps count until then

_NOTIFIED = re.compile(rb"<tool-use-id>([\w-]+)</tool-use-id>")
_LAUNCHED = b'"async_launched"'
_GOES_ON = (
    "This subagent works on for the conversation that this one was forked from, in the same "
    "folder. Its report will not come here."
)


class LateReports:
    def __init__(
        self, turns: Sequence[Turn], copied: Iterable[bytes], rest: Iterable[bytes]
    ) -> None:
        """`turns` are those of the `copied` lines."""
        steps = {step.id: step for turn in turns for step in turn.steps}
        self._by_call: dict[str, list[Step]] = {}  # the main agent's call that led to them
        calls = [step for step in steps.values() if step.call.kind == "subagent"]
        reported = _notified_in(rest) - _notified_in(copied) if calls else set()
        for step in calls:
            is_late = step.status == "running" or step.id in reported
            if is_late and step.status != "stopped":
                self._by_call.setdefault(_outermost(step, steps).id, []).append(step)

    def put_into(self, line: bytes) -> bytes:
        """They take the place of the result which says that a subagent has been started."""
        if not self._by_call or _LAUNCHED not in line:
            return line
        record = json.decode(line)
        match record:
            case {"toolUseResult": dict(details), "message": {"content": [dict(result)]}}:
                late = self._by_call.get(result.get("tool_use_id", ""))
            case _:
                late = None
        if not late:
            return line
        reports = [_GOES_ON if step.status == "running" else step.output for step in late]
        result["content"] = [text_block("\n\n".join(reports) or "(no output)")]
        details |= {"status": "completed", "isAsync": False, REPORTED_AT: max(map(_end_of, late))}
        return json.encode(record) + b"\n"


def _notified_in(lines: Iterable[bytes]) -> set[str]:
    return {call.decode() for line in lines for call in _NOTIFIED.findall(line)}


def _outermost(step: Step, steps: dict[str, Step]) -> Step:
    seen = {step.id}
    while step.parent in steps and step.parent not in seen:
        step = steps[step.parent]
        seen.add(step.id)
    return step


def _end_of(step: Step) -> float:
    return step.timestamp + step.duration if step.timestamp and step.duration else time.time()
