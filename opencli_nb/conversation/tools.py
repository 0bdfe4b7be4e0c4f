"""What each tool does, and what a call of it works on. A new tool is one entry in `_TOOLS`."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

ToolKind = Literal[
    "edit",  # changes the file that it names
    "read",
    "command",
    "network",  # not the model's call: a sandboxed command wants to reach a host
    "web-search",
    "kernel-look",
    "kernel-run",
    "cells-read",  # the notebook tools
    "cells-edit",
    "cells-run",
    "function",  # a Python function that the chat was given
    "subagent",
    "skill",
    "todo",
    "question",
    "plan",
    "answer",  # hands over the data that a schema asked for
    "tool-search",
    "steering",  # looks at or stops the agent's own background work
    "connector",  # any other MCP server's
    "other",
]

BASH = "Bash"
KERNEL_PREFIX = "mcp__kernel__"
KERNEL_RUN = f"{KERNEL_PREFIX}run_python"
FUNCTION_PREFIX = "mcp__python__"
NOTEBOOK_PREFIX = "mcp__notebook__"
RUN_CELLS = f"{NOTEBOOK_PREFIX}run_cells"
_FILE_KEYS = ("file_path", "notebook_path", "path")


class ToolTraits(Struct, frozen=True):
    kind: ToolKind
    label: str = ""  # if not its name
    path_keys: tuple[str, ...] = ()  # the inputs that name a file or folder
    glob_key: str = ""  # the input that picks files below that folder


_EDITS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_TODOS = ("TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList")
_STEERING = ("ListAgents", "ReportFindings", "TaskOutput", "TaskStop")
_TOOLS = {
    **dict.fromkeys(_EDITS, ToolTraits("edit", "Changes", _FILE_KEYS)),
    **dict.fromkeys(_TODOS, ToolTraits("todo", "Todos")),
    **dict.fromkeys(_STEERING, ToolTraits("steering")),
    "Read": ToolTraits("read", "Reads", _FILE_KEYS),
    "Glob": ToolTraits("read", "Finds", _FILE_KEYS, glob_key="pattern"),
    "Grep": ToolTraits("read", "Searches", _FILE_KEYS, glob_key="glob"),
    BASH: ToolTraits("command", "Command"),
    "Monitor": ToolTraits("command"),
    "PowerShell": ToolTraits("command"),
    "SandboxNetworkAccess": ToolTraits("network", "Network"),
    "WebFetch": ToolTraits("other", "Fetches"),
    "WebSearch": ToolTraits("web-search", "Searches the web"),
    KERNEL_RUN: ToolTraits("kernel-run"),
    f"{NOTEBOOK_PREFIX}read_notebook": ToolTraits("cells-read", "Reads cells", ("path",)),
    f"{NOTEBOOK_PREFIX}edit_notebook": ToolTraits("cells-edit", "Changes cells", ("path",)),
    RUN_CELLS: ToolTraits("cells-run", "Runs cells", ("path",)),
    "Agent": ToolTraits("subagent", "Subagent"),
    "Task": ToolTraits("subagent", "Subagent"),
    "Skill": ToolTraits("skill"),
    "AskUserQuestion": ToolTraits("question", "Question"),
    "EnterPlanMode": ToolTraits("plan", "Plans"),
    "ExitPlanMode": ToolTraits("plan", "Plan"),
    "StructuredOutput": ToolTraits("answer", "Returns data"),
    "ToolSearch": ToolTraits("tool-search", "Loads tools"),
}
# For loops over whole histories, which cannot afford a `ToolCall` for each line.
EDIT_TOOLS = frozenset(name for name, traits in _TOOLS.items() if traits.kind == "edit")
COMMAND_TOOLS = frozenset(name for name, traits in _TOOLS.items() if traits.kind == "command")
ANSWER_TOOLS = frozenset(name for name, traits in _TOOLS.items() if traits.kind == "answer")
TODO_TOOLS = frozenset(name for name, traits in _TOOLS.items() if traits.kind == "todo")
# For a tool with no entry, the first of these that begins its name.
_BY_PREFIX = {
    KERNEL_PREFIX: ToolTraits("kernel-look"),
    FUNCTION_PREFIX: ToolTraits("function"),
    "mcp__": ToolTraits("connector"),
}
_OTHER = ToolTraits("other")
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


class ToolCall(Struct, frozen=True):
    """A tool's name and input, and what they mean. It is derived, and never stored."""

    tool: str
    input: dict[str, Any]

    @property
    def kind(self) -> ToolKind:
        return _traits(self.tool).kind

    @property
    def paths(self) -> list[str]:
        """The files or folders that it names, as it spells them. Not those inside a command."""
        return list(filter(None, map(self._text, _traits(self.tool).path_keys)))

    @property
    def glob(self) -> str:
        """The pattern with which it picks files."""
        return self._text(_traits(self.tool).glob_key)

    @property
    def command(self) -> str:
        return self._text("command") if self.kind == "command" else ""

    @property
    def is_bash(self) -> bool:
        """Other shells' commands cannot be read as bash, or be taken out of the sandbox."""
        return self.tool == BASH

    @property
    def code(self) -> str:
        """The Python that it runs in the kernel."""
        return self._text("code") if self.kind == "kernel-run" else ""

    @property
    def plan(self) -> str:
        """The plan that it puts to the user, as Markdown."""
        return self._text("plan") if self.kind == "plan" else ""

    @property
    def is_on_cells(self) -> bool:
        return self.kind in ("cells-read", "cells-edit", "cells-run")

    @property
    def runs_cells(self) -> bool:
        return self.kind == "cells-run" or (
            self.kind == "cells-edit" and bool(self.input.get("run"))
        )

    @property
    def runs_in_our_process(self) -> bool:
        return self.kind in ("kernel-look", "kernel-run", "function")

    @property
    def in_background(self) -> bool:
        return bool(self.input.get("run_in_background"))

    def _text(self, key: str) -> str:
        value = self.input.get(key)
        return value if isinstance(value, str) else ""


def _traits(tool: str) -> ToolTraits:
    if tool in _TOOLS:
        return _TOOLS[tool]
    for prefix, traits in _BY_PREFIX.items():
        if tool.startswith(prefix):
            return traits
    return _OTHER


def label(tool: str) -> str:
    if named := _traits(tool).label:
        return named
    if not tool.startswith("mcp__"):
        return tool
    server, _, name = tool.removeprefix("mcp__").partition("__")
    return f"{server.replace('_', ' ').capitalize()}: {name.replace('_', ' ')}"


def target(arguments: Mapping[str, Any], folder: str = "") -> str:
    """The command, file or pattern of a call, with files in `folder` named from there."""
    for key in TARGET_KEYS:
        if key not in arguments:
            continue
        value = arguments[key]
        if value and isinstance(value, str):
            return relative_path(value, folder) if "path" in key else value
    return ""


def relative_path(path: str, folder: str) -> str:
    """`path` from `folder` when inside it. Plain text, as both may be another machine's."""
    size = len(folder)
    inside = size and path.startswith(folder) and path[size : size + 1] in ("/", "\\")
    return path[size + 1 :] if inside else path
