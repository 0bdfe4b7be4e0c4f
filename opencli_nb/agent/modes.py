"""What each mode lets a tool call do.

`claude` runs in its own `default` mode, or in `plan` for the sake of what that tells the model. A
hook puts every call, a subagent's too, to the policy here. A hook outranks any settings file, and
switching modes takes effect at the next call.
"""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.agent.commands import may_name, plainly_writes, programs_to_approve
from opencli_nb.agent.connectors import spelled
from opencli_nb.agent.environment import Environment, scratch_home
from opencli_nb.agent.hidden import Hidden, find_hidden
from opencli_nb.agent.hosts import is_among
from opencli_nb.agent.interpreters import Python, chosen_python, folders_venv
from opencli_nb.agent.sandbox import has_gpu
from opencli_nb.agent.scratch import FOR_COMMANDS, sockets_home
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.conversation.requests import Grant, Request, RequestKind
from opencli_nb.conversation.tools import BASH, RUN_CELLS, ToolCall, ToolKind
from opencli_nb.errors import OpencliError

DESCRIPTIONS: dict[Mode, str] = {
    "read": "Reads and answers. Changes nothing.",
    "plan": "Only reads, and ends with a plan for you to approve.",
    "ask": "Asks before each edit and each unfamiliar command.",
    "edit": "Edits files in the folder. Asks before unfamiliar commands.",
    "sandbox": "Edits and runs commands in the sandbox. Asks for more access.",
    "unattended": "Edits and runs commands in the sandbox. Never asks; refuses the rest.",
    "allow-all": "Does anything that you can, anywhere, without asking.",
}
NEED_SANDBOX: frozenset[Mode] = frozenset({"sandbox", "unattended"})
ONLY_READ: frozenset[Mode] = frozenset({"read", "plan"})
NEVER_LEAVE_SANDBOX: frozenset[Mode] = ONLY_READ | {"unattended"}
RUN_UNASKED: frozenset[Mode] = NEED_SANDBOX | ONLY_READ  # any command, inside the sandbox
MAY_WRITE = frozenset({"command", "edit", "write-outside", "unsandboxed", "kernel-run", "tool"})

# "defer" leaves it to Claude Code, which knows safe commands and the user's own rules.
Verdict = Literal["run", "defer", "ask", "refuse"]

_MODES: tuple[Mode, ...] = ("read", "ask", "edit", "sandbox", "unattended")
_TABLE: dict[RequestKind, tuple[Verdict, ...]] = {
    "edit": ("refuse", "defer", "run", "run", "run"),
    "command": ("run", "defer", "defer", "run", "run"),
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
# These only steer the conversation. What a subagent or a skill then does is judged call by call.
_STEERING: set[ToolKind] = {"subagent", "skill", "todo", "answer", "tool-search", "steering"}
# Writing one of these makes some program run code later, outside the sandbox.
_CONFIGURES_PROGRAMS = frozenset(
    """
    .bash_profile .bashrc .claude .claude.json .git .gitconfig .gitmodules .husky .idea .ipython
    .jupyter .mcp.json .profile .vscode .zprofile .zshrc
    """.split()
)
_NOT_PART_OF_THE_ACT = ("description", "timeout")
_PLAIN_COMMANDS_ONLY = (
    "With no sandbox to rely on, only plain readers such as ls, cat, grep, find, head and git log "
    "run, on paths in the folder, without variables, substitution or redirection."
)


def check_mode(mode: str) -> Mode:
    if mode not in DESCRIPTIONS:
        raise OpencliError(f"There is no mode {mode!r}. Use one of: {', '.join(DESCRIPTIONS)}.")
    return mode


@dataclass(frozen=True, kw_only=True)
class Specialist:
    """An agent for one narrow job, with none of Claude Code's tools, instructions or hooks."""

    system_prompt: str
    usable_tools: Sequence[str] = ()  # of connectors; these run unasked, and no other does
    hidden_tools: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget_usd: float | None = None
    read_only: Sequence[Path] = ()  # parts of the folder that count as beyond it
    connectors: bool = True  # all of the user's MCP servers
    named_connectors: tuple[str, ...] = ()  # these start even so, and their tools run unasked
    hosts: tuple[str, ...] = ()  # that sandboxed commands reach unasked
    in_one_turn: bool = False  # nothing works on in the background once a turn is over
    specialist: Specialist | None = None
    ceiling: float | None = None  # of the plan, at which no turn starts; 1 is at paid overage
    waits_for_reset: bool = False  # at the plan's limit


@dataclass(frozen=True, kw_only=True)
class ProcessFacts:
    """What a verdict depends on in the `claude` that is running."""

    scratch: Path | None = None  # holds its settings
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # that it started with
    foreign_programs: frozenset[str] = frozenset()  # on its PATH, of a Python not the creator's
    memory: Path | None = None  # the folder in which it is told to keep notes
    confined: bool | None = None  # it puts commands in the sandbox
    tight: bool = False  # and no settings file has widened that sandbox


class Allowances:
    """Refused requests that the user has since allowed, once each."""

    def __init__(self, requests: Sequence[Request] = ()) -> None:
        self._allowed = [replace(request, tool_use_id=None) for request in requests]

    def spend(self, request: Request) -> bool:
        """An allowance is bound to the first call that fits, which is judged more than once."""
        call = None if request.kind == "network" else request.tool_use_id
        for allowed in self._allowed:
            if _act(allowed) == _act(request) and allowed.tool_use_id in (None, call):
                allowed.tool_use_id = call
                return True
        return False

    def went_to(self, tool_use_id: str | None) -> bool:
        return bool(tool_use_id) and any(r.tool_use_id == tool_use_id for r in self._allowed)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """One chat's permissions at one moment. It is made afresh from the chat's header."""

    mode: Mode
    mode_before_plan: Mode | None = None
    folder: Path
    read_folders: Sequence[Path] = ()
    grants: Sequence[Grant] = ()
    secrets: Sequence[str] = ()  # that the user has named, for this chat or for all
    notebook: Path | None = None  # that of the program that made the chat
    chosen_notebook: Path | None = None  # for the notebook tools, if it is another
    environment: Environment = field(default_factory=Environment.here)
    python: str | None = None  # the interpreter that the user chose
    limits: Limits = field(default_factory=Limits)
    process: ProcessFacts = field(default_factory=ProcessFacts)
    allowances: Allowances = field(default_factory=Allowances)

    @property
    def chosen_python(self) -> Python:
        return chosen_python(self.folder, self.python, self.environment)

    @property
    def protected(self) -> list[Path]:
        """What would let an agent change its own permissions, should it lie in the folder."""
        python = self.chosen_python
        paths = [places.state_home(), places.claude_home(), *self.limits.read_only]
        paths += [scratch_home(), sockets_home().parent, python.interpreter]
        # Each runs outside the sandbox: as the guard, as the kernel, or by an approved command.
        prefixes = self._prefixes(python)
        if not self.python and (venv := folders_venv(self.folder, self.environment)):
            prefixes.append(venv)  # even if there is none yet, as the next turn would take it
        paths += [prefix for prefix in prefixes if self.folder in prefix.parents]
        return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))

    def hidden(self) -> Hidden:
        needed = [self.folder, *self.read_folders, *self._prefixes(self.chosen_python)]
        if self.process.scratch:
            needed.append(self.process.scratch / FOR_COMMANDS)
        variables = {**self.environment.variables, **self.process.variables}
        return find_hidden(
            replace(self.environment, variables=variables),
            unasked=self.mode in RUN_UNASKED,
            secrets=self.secrets,
            needed=needed,
        )

    def notebook_named(self, arguments: Json) -> Path:
        usual = self.chosen_notebook or self.notebook or "."
        return _resolve(str(arguments.get("path") or usual), self.folder)

    def describe(self, request_id: str, tool: str, arguments: Json, cwd: Path) -> Request:
        call = ToolCall(tool, arguments)
        if call.is_on_cells:  # so that all who judge or show it mean the same notebook
            arguments = arguments | {"path": str(self.notebook_named(arguments))}
            call = ToolCall(tool, arguments)
        kind = self._kind(call, cwd)
        grants = self._grants_for(kind, call, cwd)
        request = Request(id=request_id, kind=kind, tool=tool, input=arguments, grants=grants)
        may_be_taken_out = self.process.confined and self.mode not in RUN_UNASKED
        if kind == "command" and call.is_bash and may_be_taken_out:
            request.sandboxed = True
            request.gpu_outside = has_gpu()
        if kind == "plan" and self.mode == "plan":
            request.modes = self._modes_after_plan()
        return request

    def judge(self, request: Request, cwd: Path) -> Verdict:
        call = request.call
        kind = request.kind
        if call.kind == "function":
            return "run"
        if (specialist := self.limits.specialist) and call.kind != "answer":
            return "run" if call.tool in specialist.usable_tools else "refuse"
        if self.allowances.spend(request) or self._is_named(request):
            return "run"
        if self.mode == "allow-all":
            return "defer" if kind == "question" else "run"
        if self._is_harmless(request, cwd):
            return "defer"
        if kind == "read" and self._reads_a_hidden_file(request, cwd):
            return "refuse" if self.mode == "unattended" else "ask"
        if kind == "read" and self._in_read_folders(request, cwd):
            return "run"
        if call.kind == "cells-read":  # Claude Code knows nothing of where it reads
            path = path_of(call, cwd)
            is_near = path.is_relative_to(self.folder) or path == self.notebook_named({})
            return "run" if is_near else "ask"
        verdict = self._by_mode(request)
        if verdict == "defer" and call.is_on_cells:
            verdict = "ask"
        if verdict == "defer" and call.kind == "subagent":
            verdict = "ask"  # Claude Code would make its worktree unasked
        if verdict == "defer" and self._may_run_a_foreign_program(request, cwd):
            verdict = "ask"  # Claude Code takes `python --version` for safe
        granted = request.grants and all(grant in self.grants for grant in request.grants)
        return "run" if granted and (verdict != "refuse" or kind == "kernel-look") else verdict

    def settle(self, request: Request) -> Verdict:
        """For a call that Claude Code wants approved: whether a person is needed at all."""
        if self.mode == "allow-all":
            return "ask" if request.kind == "question" else "run"
        if self.allowances.spend(request) or self._is_named(request):
            return "run"
        if self.mode in ONLY_READ and request.kind == "command":
            return "refuse"  # Claude Code objects to it, as to a write to `.mcp.json`
        refused = self._by_mode(request) == "refuse"
        return "refuse" if refused or self.mode == "unattended" else "ask"

    def runs_while_planning(self, request: Request, cwd: Path, *, is_routine: bool) -> bool:
        """In its own plan mode Claude Code asks about commands and MCP tools that our hook allowed.

        `is_routine` says that no rule of the user's or an administrator's asks.
        """
        if self.mode != "plan" or not is_routine:
            return False
        if request.kind == "command":
            return self._by_mode(request) == "run"
        return request.tool.startswith("mcp__") and self.judge(request, cwd) == "run"

    def may_change_things(self, request: Request, cwd: Path) -> bool:
        if request.kind == "command":
            return self._programs(request.call, cwd) != []
        return request.kind in MAY_WRITE and not self._is_harmless(request, cwd)

    def needs_watching(self, request: Request) -> bool:
        """Whether a call that is about to run could change a file."""
        if self.mode in ONLY_READ and request.kind == "command" and self._sandbox_holds:
            return self.allowances.went_to(request.tool_use_id)
        if request.call.is_on_cells:  # the tools list the cells that they change themselves
            return request.call.runs_cells
        if request.call.kind == "edit" and places.is_plan_file(path_of(request.call, self.folder)):
            return False
        return request.kind in MAY_WRITE

    def why_refused(self, request: Request) -> str:
        """For the agent."""
        reason = f"The chat's mode, {self.mode}, does not allow this."
        if self.mode in ONLY_READ and request.kind == "command" and not self._sandbox_holds:
            return f"{reason} {_PLAIN_COMMANDS_ONLY}"
        return f"{reason} Do not work around it."

    @property
    def _sandbox_holds(self) -> bool:
        return bool(self.process.confined and self.process.tight)

    def _modes_after_plan(self) -> list[Mode]:
        modes: list[Mode] = ["ask", "edit", "sandbox"] if self.process.confined else ["ask", "edit"]
        if self.mode_before_plan and self.mode_before_plan not in ONLY_READ:
            modes.insert(0, self.mode_before_plan)
        return list(dict.fromkeys(modes))

    def _is_named(self, request: Request) -> bool:
        """Whether it goes to a host or a connector that the limits allow."""
        if self.mode in ONLY_READ:  # either could change things
            return False
        if request.kind == "network":
            return is_among(str(request.input.get("host")), self.limits.hosts)
        prefixes = tuple(f"mcp__{spelled(name)}__" for name in self.limits.named_connectors)
        return request.kind == "tool" and request.tool.startswith(prefixes)

    def _prefixes(self, python: Python) -> list[Path]:
        prefixes = [sys.prefix, self.environment.prefix, python.prefix]
        return [Path(os.path.realpath(prefix)) for prefix in prefixes if prefix]

    def _may_run_a_foreign_program(self, request: Request, cwd: Path) -> bool:
        """Outside the sandbox, that is."""
        if request.kind != "command" or self._sandbox_holds:
            return False
        is_known_safe = self._programs(request.call, cwd) == []
        return not is_known_safe and may_name(request.call.command, self.process.foreign_programs)

    def _by_mode(self, request: Request) -> Verdict:
        column = "read" if self.mode in ONLY_READ else self.mode
        verdict = _TABLE[request.kind][_MODES.index(column)]
        if request.kind != "command" or verdict != "run":
            return verdict
        if not self._sandbox_holds:
            return "ask" if self.mode == "sandbox" else "refuse"
        if self.mode in ONLY_READ and plainly_writes(request.call.command):
            return "refuse"  # it would only fail, whereas a refused step can be allowed
        return "run"

    def _kind(self, call: ToolCall, cwd: Path) -> RequestKind:
        if call.kind == "command" and "command" in call.input:
            leaves = self.process.confined and call.input.get("dangerouslyDisableSandbox")
            return "unsandboxed" if leaves else "command"
        if call.kind == "subagent" and call.input.get("isolation"):
            return "write-outside"  # a worktree: git writes to `.git` and runs its hooks
        if call.is_on_cells:
            return self._kind_on_cells(call)
        if call.kind == "edit":
            return "edit" if self._is_work_file(path_of(call, cwd)) else "write-outside"
        if call.kind in ("read", "network", "kernel-look", "kernel-run", "question", "plan"):
            return call.kind
        return "tool"

    def _kind_on_cells(self, call: ToolCall) -> RequestKind:
        if call.kind == "cells-read":
            return "read"
        if call.runs_cells:
            return "kernel-run"
        return "edit" if self._is_work_notebook(call) else "write-outside"

    def _is_work_notebook(self, call: ToolCall) -> bool:
        """The user has chosen the chat's own, wherever it lies."""
        path = path_of(call, self.folder)
        is_chosen = path == self.notebook_named({}) and not path.is_relative_to(self.folder)
        return is_chosen or self._is_work_file(path)

    def _grants_on_cells(self, call: ToolCall) -> list[Grant]:
        """For a call that runs them. Its edits need what they would need by themselves."""
        running = Grant(RUN_CELLS, notebook=call.paths[0])
        if call.kind == "cells-run":
            return [running]
        if not self._is_work_notebook(call):
            return []
        return [Grant("Edit"), running] if self.mode == "ask" else [running]

    def _grants_for(self, kind: RequestKind, call: ToolCall, cwd: Path) -> list[Grant]:
        match kind:
            case "command":
                return [Grant(BASH, name) for name in self._programs(call, cwd) or ()]
            case "edit":
                return [Grant("Edit")]
            case "kernel-look":
                return [Grant(kind)]
            case "kernel-run" if call.is_on_cells:
                return self._grants_on_cells(call)
            case "tool":
                return [Grant(call.tool)]
        return []

    def _is_harmless(self, request: Request, cwd: Path) -> bool:
        if request.kind == "command":
            if self.mode not in ONLY_READ or self._sandbox_holds:
                return False
            return self._programs(request.call, cwd) == []
        if request.kind == "write-outside":
            return request.call.kind == "edit" and self._is_own_note(request, cwd)
        return request.call.kind in _STEERING

    def _is_own_note(self, request: Request, cwd: Path) -> bool:
        """Claude Code tells the model to write these."""
        path = path_of(request.call, cwd)
        memory = self.process.memory
        if memory and path.is_relative_to(memory) and path.suffix == ".md":
            return self.mode not in ONLY_READ
        return self.mode != "unattended" and places.is_plan_file(path)

    def _reads_a_hidden_file(self, request: Request, cwd: Path) -> bool:
        """Where the folder holds it, as a home folder does. Beyond that, reading asks anyway."""
        path = path_of(request.call, cwd)
        inside = any(map(path.is_relative_to, [self.folder, *self.read_folders]))
        return inside and self.hidden().covers(path)

    def _programs(self, call: ToolCall, cwd: Path) -> list[str] | None:
        roots = [self.folder, *self.read_folders]

        def readable(word: str) -> bool:
            return any(map(_resolve(word, cwd).is_relative_to, roots))

        return programs_to_approve(str(call.input["command"]), readable)

    def _is_work_file(self, path: Path) -> bool:
        if not path.is_relative_to(self.folder):
            return False
        protected = [*self.protected, places.cache_home().resolve()]
        ours = any(map(_caseless(path).is_relative_to, map(_caseless, protected)))
        parts = set(_caseless(path.relative_to(self.folder)).parts)
        return not ours and not parts & _CONFIGURES_PROGRAMS

    def _in_read_folders(self, request: Request, cwd: Path) -> bool:
        call = request.call
        escapes = call.glob.startswith(("/", "~")) or "../" in call.glob
        return not escapes and any(map(path_of(call, cwd).is_relative_to, self.read_folders))


def path_of(call: ToolCall, cwd: Path) -> Path:
    """The file that a call names, with links and `..` followed."""
    return _resolve(call.paths[0] if call.paths else ".", cwd)


def _resolve(name: str, cwd: Path) -> Path:
    try:
        return (cwd / Path(name.strip()).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError):  # a loop of links, or no path at all
        return Path(cwd.anchor)


def names_one_of(call: ToolCall, cwd: Path, files: Iterable[Path]) -> bool:
    return _caseless(path_of(call, cwd)) in map(_caseless, files)


def _caseless(path: Path) -> Path:
    """On many disks another spelling is the same file."""
    return Path(str(path).casefold())


def _act(request: Request) -> tuple[str, Json]:
    return request.tool, {k: v for k, v in request.input.items() if k not in _NOT_PART_OF_THE_ACT}
