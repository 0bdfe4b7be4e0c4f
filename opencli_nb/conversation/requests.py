"""What an agent asks of a person, and the answers it can get."""

from pathlib import PurePath
from typing import Any, Literal

from msgspec import Struct

from opencli_nb.conversation.tools import ToolCall

Mode = Literal["read", "plan", "ask", "edit", "sandbox", "unattended", "allow-all"]
RequestKind = Literal[
    "command",  # a shell command
    "edit",  # a file in the chat's folder
    "read",  # a file or folder beyond it
    "write-outside",  # a file beyond it, or one that configures programs, such as .git/config
    "unsandboxed",  # a command that wants to leave the sandbox
    "network",  # a sandboxed command wants to reach a host
    "kernel-look",  # variables and cells
    "kernel-run",  # code in the live kernel, outside every sandbox
    "question",
    "plan",
    "go-live",  # a recorded turn does not match, and would call the model
    "tool",  # anything else, such as a connector's tool
]
LEAVES_SANDBOX: frozenset[RequestKind] = frozenset({"unsandboxed", "network"})


class Grant(Struct, frozen=True, omit_defaults=True):
    """A lasting permission of one chat: a program's commands, a notebook's cells, or one tool."""

    tool: str
    program: str | None = None
    notebook: str | None = None

    def __str__(self) -> str:
        if self.notebook:
            return f"running cells of {PurePath(self.notebook).name}"
        if self.program:
            return f"{self.program} commands"
        return {
            "Edit": "file edits in this folder",
            "kernel-look": "looking at the kernel",
        }.get(self.tool, self.tool)


class CellPreview(Struct, omit_defaults=True):
    """A cell that a request would change, with its `diff`, or else only run, with its `source`."""

    heading: str
    diff: str = ""
    source: str = ""


class Request(Struct, kw_only=True, omit_defaults=True):
    """Something that needs a person's say before it happens.

    Args:
        id: What `Chat.answer` takes.
        kind: What is asked for, such as "command" or "edit".
        tool: The tool's name.
        input: The tool's arguments.
        tool_use_id: The id of the step that asks.
        agent_id: Set if a subagent asks.
        reason: Why Claude Code asks, if it says.
        diff: What an edit would change.
        cells: The cells that a notebook tool would change or run.
        unrestorable: Files that it names, and that a revert could not bring back.
        grants: What "Allow for this chat" covers; empty where that is not offered.
        sandboxed: It is a command that runs in the sandbox, unless the answer takes it out.
        gpu_outside: And this machine has a GPU, which it could use only there.
        modes: For a plan in plan mode, those to approve it into. The first is the default.
    """

    id: str
    kind: RequestKind
    tool: str
    input: dict[str, Any]
    tool_use_id: str | None = None
    agent_id: str | None = None
    reason: str = ""
    diff: str = ""
    cells: list[CellPreview] = []
    unrestorable: list[str] = []
    grants: list[Grant] = []
    sandboxed: bool = False
    gpu_outside: bool = False
    modes: list[Mode] = []

    @property
    def call(self) -> ToolCall:
        """What kind of thing its tool does, and to which paths or with which command."""
        return ToolCall(self.tool, self.input)


class Allow(Struct, frozen=True, kw_only=True, tag=True):
    """Approve a request.

    Args:
        outside: Needed for a request to leave the sandbox or to reach the network.
        unsandboxed: Run a command outside the sandbox though it did not ask to.
        remember: Keep the request's grants for the chat.
        answers: For a question, the answer to each by its text.
        mode: For a plan, the mode in which to carry it out.
    """

    outside: bool = False
    unsandboxed: bool = False
    remember: bool = False
    answers: dict[str, str] | None = None
    mode: Mode | None = None


class Deny(Struct, frozen=True, tag=True):
    """Refuse a request.

    Args:
        reason: What the agent is told.
    """

    reason: str = ""


Decision = Allow | Deny
