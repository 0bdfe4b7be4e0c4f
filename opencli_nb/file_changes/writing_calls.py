"""Which tool calls may write to a folder, and which go on doing so after they have returned."""

import json
import re

from opencli_nb.agent.commands import programs_to_approve
from opencli_nb.conversation.model import Step
from opencli_nb.conversation.tools import ToolCall, ToolKind

# A subagent's own tools are seen one by one.
_WRITE_NO_FILES: set[ToolKind] = {"subagent", "todo", "answer", "tool-search", "web-search"}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|<<.*""", re.DOTALL)
_DETACHES = re.compile(r"(?<![&>|])&(?![&>])")
_BACKGROUNDED = re.compile(r"Command .{0,120}background")  # as one is that outlasts its timeout


def text_that_may_write(call: ToolCall) -> str:
    """The command, the code or the arguments of a call; nothing if it is known only to read."""
    if call.kind in _WRITE_NO_FILES:
        return ""
    # A connector's tool may run commands or code too.
    text = str(call.input.get("command") or call.input.get("code") or json.dumps(call.input))
    only_reads = call.is_bash and programs_to_approve(text, lambda _: True) in ([], ["sleep"])
    return "" if only_reads else text


def goes_on(step: Step) -> bool:
    return step.status == "running" or bool(_BACKGROUNDED.match(step.output))


def detaches(command: str) -> bool:
    return bool(_DETACHES.search(_QUOTED.sub("", command)))
