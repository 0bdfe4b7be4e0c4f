"""What a tool call is called, and what it worked on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

EDIT_TOOLS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
READ_TOOLS = frozenset({"Read", "Glob", "Grep"})
SUBAGENT_TOOLS = frozenset({"Agent", "Task"})
TODO_TOOLS = frozenset({"TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList"})
KERNEL_PREFIX = "mcp__kernel__"
KERNEL_RUN = f"{KERNEL_PREFIX}run_python"
FUNCTION_PREFIX = "mcp__python__"

_LABELS = {
    "Bash": "Command",
    "Read": "Reads",
    "Glob": "Finds",
    "Grep": "Searches",
    "WebFetch": "Fetches",
    "WebSearch": "Searches the web",
    "AskUserQuestion": "Question",
    "EnterPlanMode": "Plans",
    "ExitPlanMode": "Plan",
    "ToolSearch": "Loads tools",
    "StructuredOutput": "Returns data",
    "SandboxNetworkAccess": "Network",
    **dict.fromkeys(EDIT_TOOLS, "Changes"),
    **dict.fromkeys(SUBAGENT_TOOLS, "Subagent"),
    **dict.fromkeys(TODO_TOOLS, "Todos"),
}
# The first of these that an input has says most about the call.
TARGET_KEYS = (
    "command",
    "file_path",
    "notebook_path",
    "pattern",
    "url",
    "query",
    "skill",
    "subject",
    "description",
    "code",
    "name",
    "host",
    "path",
)


def label(tool: str) -> str:
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        return f"{server.replace('_', ' ').capitalize()}: {name.replace('_', ' ')}"
    return _LABELS.get(tool, tool)


def target(arguments: Mapping[str, Any], folder: str = "") -> str:
    """The command, file or pattern of a call, with files in `folder` named from there."""
    for key in TARGET_KEYS:
        if key in arguments and (value := arguments[key]) and isinstance(value, str):
            return relative_path(value, folder) if "path" in key else value
    return ""


def relative_path(path: str, folder: str) -> str:
    """`path` from `folder` when inside it. Plain text, as both may be another machine's."""
    size = len(folder)
    inside = size and path.startswith(folder) and path[size : size + 1] in ("/", "\\")
    return path[size + 1 :] if inside else path
