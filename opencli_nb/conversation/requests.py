"""What an agent asks of a person, and the answers it can get."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from opencli_nb.conversation.tools import ToolCall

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
    "tool",  # anything else, such as a connector's tool
]
LEAVES_SANDBOX: frozenset[RequestKind] = frozenset({"unsandboxed", "network"})


class Grant(Struct, frozen=True):
    """A lasting permission of one chat: a program's commands, or one tool."""

    tool: str
    program: str | None = None

    def __str__(self) -> str:
        if self.program:
            return f"{self.program} commands"
        return {
            "Edit": "file edits in this folder",
            "kernel-look": "looking at the kernel",
        }.get(self.tool, self.tool)


class Request(Struct, kw_only=True, omit_defaults=True):
    """Something that needs a person's say before it happens."""

    id: str
    kind: RequestKind
    tool: str
    input: dict[str, Any]
    tool_use_id: str | None = None
    agent_id: str | None = None
    reason: str = ""
    diff: str = ""  # what an edit would change
    unrestorable: list[str] = []  # files that it names, and that a revert could not bring back
    grants: list[Grant] = []  # what "Allow for this chat" covers; empty where it is not offered
    sandboxed: bool = False  # a command that runs in the sandbox, unless the answer takes it out
    gpu_outside: bool = False  # and this machine has a GPU, which it could use only there

    @property
    def call(self) -> ToolCall:
        """What kind of thing its tool does, and to which paths or with which command."""
        return ToolCall(self.tool, self.input)


class Allow(Struct, frozen=True, kw_only=True, tag=True):
    """Approve a request.

    A request to leave the sandbox or reach the network needs `outside=True`. `unsandboxed=True`
    runs a command outside the sandbox though it did not ask to. `remember` keeps the request's
    grants for the chat. `answers` maps the text of each question to its answer.
    """

    outside: bool = False
    unsandboxed: bool = False
    remember: bool = False
    answers: dict[str, str] | None = None


class Deny(Struct, frozen=True, tag=True):
    """Refuse a request. The agent is told the reason."""

    reason: str = ""


Decision = Allow | Deny
