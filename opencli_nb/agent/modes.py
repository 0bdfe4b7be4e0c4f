"""What each mode lets a tool call do.

`claude` always runs in its own `default` mode. A hook puts every call, a subagent's too, to the
policy here. A hook outranks any settings file, and switching modes takes effect at the next call.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.agent.commands import programs_to_approve
from opencli_nb.agent.profile import Profile
from opencli_nb.conversation import tools
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.conversation.requests import Grant, Request, RequestKind
from opencli_nb.errors import OpencliError

DESCRIPTIONS: dict[Mode, str] = {
    "read": "Reads and answers. Changes nothing.",
    "ask": "Asks before each edit and each unfamiliar command.",
    "edit": "Edits files in the folder. Asks before unfamiliar commands.",
    "sandbox": "Edits and runs commands in the sandbox. Asks for more access.",
    "unattended": "Edits and runs commands in the sandbox. Never asks; refuses the rest.",
    "allow-all": "Does anything that you can, anywhere, without asking.",
}
NEED_SANDBOX: frozenset[Mode] = frozenset({"sandbox", "unattended"})
MAY_WRITE = frozenset({"command", "edit", "write-outside", "unsandboxed", "kernel-run", "tool"})

# "defer" leaves it to Claude Code, which knows safe commands and the user's own rules.
Verdict = Literal["run", "defer", "ask", "refuse"]

_MODES: tuple[Mode, ...] = ("read", "ask", "edit", "sandbox", "unattended")
_TABLE: dict[RequestKind, tuple[Verdict, ...]] = {
    "edit": ("refuse", "defer", "run", "run", "run"),
    "command": ("refuse", "defer", "defer", "run", "run"),
    "write-outside": ("refuse", "defer", "defer", "ask", "refuse"),
    "unsandboxed": ("refuse", "ask", "ask", "ask", "refuse"),
    "network": ("refuse", "ask", "ask", "ask", "refuse"),
    "read": ("defer", "defer", "defer", "defer", "defer"),
    "kernel-look": ("ask", "ask", "ask", "ask", "refuse"),
    "kernel-run": ("refuse", "ask", "ask", "ask", "refuse"),
    "tool": ("ask", "defer", "defer", "ask", "refuse"),
    "question": ("defer", "defer", "defer", "defer", "refuse"),
    "plan": ("defer", "defer", "defer", "defer", "refuse"),
}
_KINDS: dict[str, RequestKind] = {
    "AskUserQuestion": "question",
    "EnterPlanMode": "plan",
    "ExitPlanMode": "plan",
    "SandboxNetworkAccess": "network",
    tools.KERNEL_RUN: "kernel-run",
    **dict.fromkeys(tools.READ_TOOLS, "read"),
}
_SHELLS = frozenset({"Bash", "Monitor", "PowerShell"})
# These only steer the conversation. What a subagent or a skill then does is judged call by call.
_STEERING = tools.SUBAGENT_TOOLS | tools.TODO_TOOLS
_STEERING |= {"ReportFindings", "Skill", "StructuredOutput", "TaskOutput", "TaskStop", "ToolSearch"}
# Writing one of these makes some program run code later, outside the sandbox.
_CONFIGURES_PROGRAMS = frozenset(
    """
    .bash_profile .bashrc .claude .claude.json .git .gitconfig .gitmodules .husky .idea .ipython
    .jupyter .mcp.json .profile .vscode .zprofile .zshrc
    """.split()
)
_NOT_PART_OF_THE_ACT = ("description", "timeout")


def check_mode(mode: str) -> Mode:
    if mode not in DESCRIPTIONS:
        raise OpencliError(f"There is no mode {mode!r}. Use one of: {', '.join(DESCRIPTIONS)}.")
    return mode


@dataclass
class Policy:
    """One chat's permissions."""

    mode: Mode
    folder: Path
    profile: Profile
    read_folders: list[Path] = field(default_factory=list)
    notebook: Path | None = None
    grants: list[Grant] = field(default_factory=list)
    allowed_once: list[Request] = field(default_factory=list)
    scratch: Path | None = None  # holds the process's settings
    confined: bool | None = None  # the process puts commands in the sandbox
    tight: bool = False  # and no settings file has widened that sandbox

    @property
    def protected(self) -> list[Path]:
        """What would let an agent change its own permissions, should it lie in the folder."""
        paths = [places.state_home(), places.claude_home(), self.scratch, *self.profile.read_only]
        if self.folder in (prefix := Path(sys.prefix).resolve()).parents:
            paths.append(prefix)  # this code and the guard run from there, outside the sandbox
        return [path.resolve() for path in paths if path]

    def allow_once(self, requests: list[Request]) -> None:
        self.allowed_once = [replace(request, tool_use_id=None) for request in requests]

    def describe(self, request_id: str, tool: str, arguments: Json, cwd: Path) -> Request:
        kind = self._kind(tool, arguments, cwd)
        grants = self._grants_for(kind, tool, arguments, cwd)
        return Request(id=request_id, kind=kind, tool=tool, input=arguments, grants=grants)

    def judge(self, request: Request, cwd: Path) -> Verdict:
        tool, kind = request.tool, request.kind
        if tool in self.profile.allowed_tools or tool.startswith(tools.FUNCTION_PREFIX):
            return "run"
        if self.profile.only_allowed_tools and tool != "StructuredOutput":
            return "refuse"
        if self._spend_allowance(request):
            return "run"
        if self.mode == "allow-all":
            return "defer" if kind == "question" else "run"
        if self._is_harmless(request, cwd):
            return "defer"
        if kind == "read" and self._in_read_folders(request, cwd):
            return "run"
        verdict = _TABLE[kind][_MODES.index(self.mode)]
        if kind == "command" and verdict == "run" and not (self.confined and self.tight):
            verdict = "ask" if self.mode == "sandbox" else "refuse"
        if verdict == "defer" and tool in tools.SUBAGENT_TOOLS:
            verdict = "ask"  # Claude Code would make its worktree unasked
        granted = request.grants and all(grant in self.grants for grant in request.grants)
        return "run" if granted and (verdict != "refuse" or kind == "kernel-look") else verdict

    def settle(self, request: Request) -> Verdict:
        """For a call that Claude Code wants approved: whether a person is needed at all."""
        if self.mode == "allow-all":
            return "ask" if request.kind == "question" else "run"
        if self._spend_allowance(request):
            return "run"
        refused = _TABLE[request.kind][_MODES.index(self.mode)] == "refuse"
        return "refuse" if refused or self.mode == "unattended" else "ask"

    def may_change_things(self, request: Request, cwd: Path) -> bool:
        if request.kind == "command":
            return self._programs(request.input, cwd) != []
        return request.kind in MAY_WRITE and not self._is_harmless(request, cwd)

    def edits_the_notebook(self, request: Request, cwd: Path) -> bool:
        if request.tool not in tools.EDIT_TOOLS or not self.notebook:
            return False
        return _caseless(path_of(request.input, cwd)) == _caseless(self.notebook)

    def _kind(self, tool: str, arguments: Json, cwd: Path) -> RequestKind:
        if tool in _SHELLS and "command" in arguments:
            leaves = self.confined and arguments.get("dangerouslyDisableSandbox")
            return "unsandboxed" if leaves else "command"
        if tool in tools.SUBAGENT_TOOLS and arguments.get("isolation"):
            return "write-outside"  # a worktree: git writes to `.git` and runs its hooks
        if tool in tools.EDIT_TOOLS:
            return "edit" if self._is_work_file(path_of(arguments, cwd)) else "write-outside"
        return _KINDS.get(tool, "kernel-look" if tool.startswith(tools.KERNEL_PREFIX) else "tool")

    def _grants_for(self, kind: RequestKind, tool: str, arguments: Json, cwd: Path) -> list[Grant]:
        match kind:
            case "command":
                return [Grant("Bash", name) for name in self._programs(arguments, cwd) or ()]
            case "edit":
                return [Grant("Edit")]
            case "kernel-look":
                return [Grant(kind)]
            case "tool":
                return [Grant(tool)]
        return []

    def _is_harmless(self, request: Request, cwd: Path) -> bool:
        if request.kind == "command":
            return self.mode == "read" and self._programs(request.input, cwd) == []
        if request.kind == "write-outside":
            plans = (places.claude_home() / "plans").resolve()
            return self.mode != "unattended" and path_of(request.input, cwd).parent == plans
        return request.tool in _STEERING

    def _programs(self, arguments: Json, cwd: Path) -> list[str] | None:
        roots = [self.folder, *self.read_folders]

        def readable(word: str) -> bool:
            return any(map(_resolve(word, cwd).is_relative_to, roots))

        return programs_to_approve(str(arguments["command"]), readable)

    def _is_work_file(self, path: Path) -> bool:
        if not path.is_relative_to(self.folder):
            return False
        ours = any(map(_caseless(path).is_relative_to, map(_caseless, self.protected)))
        parts = set(_caseless(path.relative_to(self.folder)).parts)
        return not ours and not parts & _CONFIGURES_PROGRAMS

    def _in_read_folders(self, request: Request, cwd: Path) -> bool:
        arguments = request.input
        pattern = str(arguments.get("glob" if request.tool == "Grep" else "pattern", ""))
        escapes = pattern.startswith(("/", "~")) or "../" in pattern
        return not escapes and any(map(path_of(arguments, cwd).is_relative_to, self.read_folders))

    def _spend_allowance(self, request: Request) -> bool:
        """An allowance is bound to the first call that fits, which is judged more than once."""
        for allowed in self.allowed_once:
            call = request.tool_use_id if request.kind != "network" else None
            if _act(allowed) == _act(request) and allowed.tool_use_id in (None, call):
                allowed.tool_use_id = call
                return True
        return False


def path_of(arguments: Json, cwd: Path) -> Path:
    """The file that a call names, with links and `..` followed."""
    named = arguments.get("file_path") or arguments.get("notebook_path") or arguments.get("path")
    return _resolve(str(named or "."), cwd)


def _resolve(name: str, cwd: Path) -> Path:
    try:
        return (cwd / Path(name.strip()).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError):  # a loop of links, or no path at all
        return Path(cwd.anchor)


def _caseless(path: Path) -> Path:
    """On many disks another spelling is the same file."""
    return Path(str(path).casefold())


def _act(request: Request) -> tuple[str, Json]:
    return request.tool, {k: v for k, v in request.input.items() if k not in _NOT_PART_OF_THE_ACT}
