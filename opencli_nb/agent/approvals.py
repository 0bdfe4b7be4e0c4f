"""Putting each tool call to the policy, and to a person or a function where that is needed."""

import asyncio
import dataclasses
import inspect
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from opencli_nb.agent.modes import (
    MAY_WRITE,
    NEVER_LEAVE_SANDBOX,
    Allowances,
    Policy,
    ProcessFacts,
    names_one_of,
    path_of,
)
from opencli_nb.conversation.diffs import unified
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.conversation.requests import (
    LEAVES_SANDBOX,
    Allow,
    CellPreview,
    Decision,
    Deny,
    Grant,
    Request,
)
from opencli_nb.conversation.tools import ToolCall, label, target
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

Approve = Callable[[Request], "bool | Decision | Awaitable[bool | Decision]"]

_NOTEBOOK_IS_OPEN = (
    "This notebook is open in Jupyter, whose autosave would collide with your edit. "
    "Do not change the file. Use edit_notebook if you have it, or else put the code in your "
    "answer, for the user to insert as a cell."
)
_FILE_IS_UNSAVED = (
    "The user has unsaved changes to this file in Jupyter's editor, and would have to give up "
    "either those or yours. Do not change it in any other way. Ask them to save it, then read "
    "it again."
)
_STAYS_INSIDE = "Leaving the sandbox was not approved. Work inside it, or say what you need."
_PLAN_WAITS = "The user will read the plan later. Do not carry it out; end your turn now."
_KEEP_PLANNING = "The user has not approved the plan, and you are still in plan mode."
_IN_A_CHAT = "Pass `approve=`, choose a mode that allows it, or call `chat.allow(turn.denied[0])`."
_LARGEST_PREVIEWED = 5_000_000  # bytes; beyond this, the diff is of the replaced text alone


class Absent(Exception):
    """The `approve` function is in a process that is not there now, so a person must answer."""


class Watcher(Protocol):
    """Is told when a tool that may write starts and ends."""

    async def before_tool(self, step_id: str, call: ToolCall) -> None: ...
    async def withdraw_tool(self, step_id: str) -> None: ...
    async def after_tool(self, step_id: str) -> None: ...
    async def unrestorable(self, call: ToolCall) -> list[str]: ...


class Authority(Protocol):
    """Whose permissions they are."""

    def policy(self) -> Policy: ...
    def approver(self) -> Approve | None: ...
    def grant(self, grants: Sequence[Grant]) -> None: ...
    def set_mode(self, mode: Mode) -> None: ...
    def state_changed(self) -> None: ...
    def open_notebooks(self) -> list[Path]: ...
    def unsaved_files(self) -> list[Path]: ...
    async def preview_cells(self, call: ToolCall) -> list[CellPreview]: ...
    async def objection_to(self, value: Json) -> str: ...


class Gate:
    """One chat's approvals. It lives on the runner."""

    def __init__(self, authority: Authority, watcher: Watcher) -> None:
        self.watcher = watcher
        self.process = ProcessFacts()
        self.allowances = Allowances()
        self.someone_can_answer = False
        self.ways_to_approve = _IN_A_CHAT
        self.refused: dict[str, Request | None] = {}  # by tool call; None: cannot be allowed
        self.let_run_at: dict[str, float] = {}  # by tool call, until its result
        self.refused_hosts: list[Request] = []  # these belong to no tool call
        self.trouble = ""  # why work was left undone without anyone deciding so
        self._authority = authority
        self._pending: dict[str, tuple[Request, asyncio.Future[Decision]]] = {}
        self._cwd: Path | None = None

    @property
    def policy(self) -> Policy:
        of_the_chat = self._authority.policy()
        return dataclasses.replace(of_the_chat, process=self.process, allowances=self.allowances)

    @property
    def cwd(self) -> Path:
        """Where the latest call was made."""
        return self._cwd or self.policy.folder

    @property
    def waiting(self) -> list[Request]:
        return [request for request, answer in list(self._pending.values()) if not answer.done()]

    @property
    def _waiting_calls(self) -> list[Request]:
        return [request for request in self.waiting if request.kind != "go-live"]

    async def before_tool(self, call: Json) -> Json:
        """The `PreToolUse` hook."""
        policy = self.policy
        self._cwd = Path(call.get("cwd") or policy.folder)
        request = self._request(call["tool_name"], call["tool_input"], call)
        self._note_start(request)  # it may have stood behind another call's approval
        if collision := self._refuse_behind_editor(request):
            return _hook_answer("deny", collision.reason)
        # Claude Code knows only the JSON Schema, and not the user's own validators.
        is_answer = request.call.kind == "answer" and not request.agent_id
        if is_answer and (objection := await self._authority.objection_to(request.input)):
            return _hook_answer("deny", f"{objection}\nCorrect it, and call {request.tool} again.")
        verdict = policy.judge(request, self.cwd)
        # A subagent's definition can give it a laxer mode, to which nothing may be left.
        lax = call.get("permission_mode", "default") not in ("default", "plan")
        if verdict == "defer" and lax and policy.may_change_things(request, self.cwd):
            verdict = "ask"
        if verdict == "refuse":
            await self._add_consequences(request)
            return _hook_answer("deny", self._refuse(request).reason)
        if verdict == "ask":
            return _hook_answer("ask")
        if policy.needs_watching(request):
            await self.watcher.before_tool(call["tool_use_id"], request.call)
        plans_unbidden = call.get("permission_mode") == "plan" and policy.mode != "plan"
        if verdict == "defer" or plans_unbidden:
            return {}
        if self.policy.mode == "allow-all" and request.kind == "command" and request.call.is_bash:
            return _hook_answer("allow", updatedInput=outside_the_sandbox(request.input))
        return _hook_answer("allow")

    async def decide(self, tool: str, arguments: Json, context: Json) -> Decision:
        """Answer Claude Code's question whether a call may run."""
        request = self._request(tool, arguments, context)
        verdict = self.policy.settle(request)
        if verdict == "run":
            return Allow(outside=True)
        is_routine = bool(context.get("is_routine"))
        if self.policy.runs_while_planning(request, self.cwd, is_routine=is_routine):
            return Allow()
        await self.watcher.withdraw_tool(request.tool_use_id or "")
        futile = await self._add_consequences(request)
        if verdict == "refuse":
            return self._refuse(request)
        if futile:
            return Deny(futile)
        decision = await self._ask(request)
        self._note_start(request)
        if request.kind == "plan":
            return self._decide_on_plan(request, decision)
        if isinstance(decision, Deny):
            return self._refuse(request, decision.reason or "The user refused this.")
        if self.policy.judge(request, self.cwd) == "refuse":  # the mode has changed meanwhile
            return self._refuse(request)
        if collision := self._refuse_behind_editor(request):  # they have typed meanwhile
            return collision
        if request.kind == "unsandboxed" and decision.unsandboxed:
            decision = replace(decision, outside=True)
        if not request.sandboxed:
            decision = replace(decision, unsandboxed=False)
        elif decision.unsandboxed and self.policy.mode in NEVER_LEAVE_SANDBOX:
            return self._refuse(request)
        if request.kind in LEAVES_SANDBOX and not decision.outside:
            return self._refuse(request, _STAYS_INSIDE)
        if request.kind == "question" and not decision.answers:
            return Deny("The user gave no answer. Use your own judgement.")
        if decision.remember or request.kind == "kernel-look":
            self.remember(request)
        if self.policy.needs_watching(request) and request.tool_use_id:
            await self.watcher.before_tool(request.tool_use_id, request.call)
        return decision

    async def permits(self, tool: str, arguments: Json) -> bool:
        """Judge a call that does not come from `claude`."""
        verdict = self.policy.judge(self._request(tool, arguments, {}), self.cwd)
        if verdict in ("run", "refuse"):
            return verdict == "run"
        return isinstance(await self.decide(tool, arguments, {}), Allow)

    async def person_allows(self, request: Request) -> bool:
        """For a request that is about no tool, so that no mode, grant or function decides it."""
        return isinstance(await self._wait_for_answer(request), Allow)

    def answer(self, request_id: str, decision: Decision) -> None:
        """A second answer, such as from another view, changes nothing."""
        if (waiting := self._pending.get(request_id)) and not waiting[1].done():
            waiting[1].set_result(decision)

    def settle_pending(self) -> None:
        """Answer what a new mode or grant has decided."""
        for request in self._waiting_calls:
            verdict = self.policy.judge(request, self.cwd)
            if verdict == "run":
                unsandboxed = self.policy.mode == "allow-all"
                self.answer(request.id, Allow(outside=True, unsandboxed=unsandboxed))
            elif self.policy.settle(request) == "refuse":
                self.answer(request.id, Deny(self.policy.why_refused(request)))

    def dismiss_pending(self) -> None:
        for _, future in list(self._pending.values()):
            future.cancel()

    def approve_plan(self, request: Request, decision: Allow) -> None:
        is_planning = self.policy.mode == "plan" and request.modes
        if mode := decision.mode or (request.modes[0] if is_planning else None):
            self._authority.set_mode(mode)

    def _decide_on_plan(self, request: Request, decision: Decision) -> Decision:
        if isinstance(decision, Deny):
            advice = decision.reason or "End your turn, and wait for what they say."
            return self._refuse(request, f"{_KEEP_PLANNING} {advice}")
        try:
            self.approve_plan(request, decision)
        except OpencliError as error:
            self.trouble = f"The plan was not carried out. {error}"
            return self._refuse(request, _PLAN_WAITS)
        return decision

    def _request(self, tool: str, arguments: Json, context: Json) -> Request:
        request = self.policy.describe(uuid.uuid4().hex, tool, arguments, self.cwd)
        request.tool_use_id = context.get("tool_use_id")
        request.agent_id = context.get("agent_id")
        request.reason = context.get("decision_reason") or ""
        return request

    def _note_start(self, request: Request) -> None:
        """A host is asked for by a command that already runs."""
        if request.tool_use_id and request.kind != "network":
            self.let_run_at[request.tool_use_id] = time.time()

    def _refuse_behind_editor(self, request: Request) -> Deny | None:
        """An edit that Jupyter's next save of the same file would collide with."""
        if request.call.kind != "edit":
            return None
        notebooks = [self.policy.notebook, *self._authority.open_notebooks()]
        if names_one_of(request.call, self.cwd, filter(None, notebooks)):
            reason = _NOTEBOOK_IS_OPEN
        elif names_one_of(request.call, self.cwd, self._authority.unsaved_files()):
            reason = _FILE_IS_UNSAVED
        else:
            return None
        if request.tool_use_id:
            self.refused[request.tool_use_id] = None
        return Deny(reason)

    async def _add_consequences(self, request: Request) -> str:
        """Returns why the call would fail anyway, if that shows, so that nobody need be asked."""
        if request.call.kind in ("cells-edit", "cells-run"):
            try:
                request.cells = await self._authority.preview_cells(request.call)
            except OpencliError as error:
                return str(error)
            return ""
        if request.kind in MAY_WRITE:
            request.unrestorable = await self.watcher.unrestorable(request.call)
        if request.call.kind == "edit":
            path = path_of(request.call, self.cwd)
            with swallowing(OSError):
                request.diff = await asyncio.to_thread(_preview, request.call, path)
        return ""

    async def _ask(self, request: Request) -> Decision:
        if approve := self._authority.approver():
            with suppress(Absent):
                return await self._call_approve(approve, request)
        if not self.someone_can_answer and request.modes:
            return Deny(_PLAN_WAITS)  # a plan is what was asked for, so nothing has gone wrong
        if not self.someone_can_answer:
            what = f"{label(request.tool)} {target(request.input)[:200]}".strip()
            self.trouble = (
                f"A step needed approval and nobody could answer ({what}). {self.ways_to_approve}"
            )
            return Deny("Nobody is there to approve this. Say what you could not do, and stop.")
        return await self._wait_for_answer(request)

    async def _wait_for_answer(self, request: Request) -> Decision:
        future: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._pending[request.id] = request, future
        self._authority.state_changed()
        try:
            return await future
        finally:
            del self._pending[request.id]
            self._authority.state_changed()

    async def _call_approve(self, approve: Approve, request: Request) -> Decision:
        try:
            return await decision_of(approve, request)
        except Absent:
            raise
        except (Exception, SystemExit) as error:  # an exit would end the runner's loop
            cause = str(error) if isinstance(error, OpencliError) else repr(error)
            self.trouble = f"The `approve` function failed, so a step was refused: {cause}"
            return Deny("The approval could not be given.")

    async def put_waiting_to(self, approve: Approve) -> None:
        """For a function that has come back. A person may still be quicker."""
        with suppress(Absent):
            for request in self._waiting_calls:
                self.answer(request.id, await self._call_approve(approve, request))

    def remember(self, request: Request) -> None:
        self._authority.grant(request.grants)
        self.settle_pending()

    def _refuse(self, request: Request, reason: str = "") -> Deny:
        """Without a `reason`, it is the mode."""
        if request.kind == "network":
            self.refused_hosts.append(request)
        elif request.tool_use_id:
            self.refused[request.tool_use_id] = None if request.kind == "question" else request
        return Deny(reason or self.policy.why_refused(request))


async def decision_of(approve: Approve, request: Request) -> Decision:
    """The function gets a thread, so it may block. Whatever it raises is raised."""
    answer = await asyncio.to_thread(approve, request)
    if inspect.isawaitable(answer):
        answer = await answer
    if isinstance(answer, Allow | Deny):
        return answer
    if answer not in (True, False):
        raise TypeError(f"it returned {answer!r}, not a bool, oc.Allow or oc.Deny")
    return Allow() if answer else Deny()


def outside_the_sandbox(arguments: Json) -> Json:
    """A command's input, changed so. Claude Code refuses a list of hosts on such a command."""
    kept = {key: value for key, value in arguments.items() if key != "allowed_domains"}
    return kept | {"dangerouslyDisableSandbox": True}


def _hook_answer(decision: str, reason: str = "", **more: object) -> Json:
    answer = {"hookEventName": "PreToolUse", "permissionDecision": decision, **more}
    return {"hookSpecificOutput": answer | ({"permissionDecisionReason": reason} if reason else {})}


def _preview(call: ToolCall, path: Path) -> str:
    """The diff that an edit would make, before it is made."""
    arguments = call.input
    small = path.is_file() and path.stat().st_size <= _LARGEST_PREVIEWED
    before = path.read_text(encoding="utf-8", errors="replace") if small else ""
    if call.tool == "Write":
        return unified(before, str(arguments.get("content", "")))
    if call.tool == "NotebookEdit":
        mode = arguments.get("edit_mode")
        old = "" if mode == "insert" else _cell_source(before, arguments.get("cell_id"))
        return unified(old, "" if mode == "delete" else str(arguments.get("new_source", "")))
    after = before
    for edit in arguments.get("edits") or [arguments]:
        old = str(edit.get("old_string", ""))
        new = str(edit.get("new_string", ""))
        if old not in after:
            return unified(old, new)
        after = after.replace(old, new, -1 if edit.get("replace_all") else 1)
    return unified(before, after)


def _cell_source(notebook: str, cell_id: object) -> str:
    with swallowing(ValueError, LookupError, TypeError):  # the tool reports a broken notebook
        for index, cell in enumerate(json.loads(notebook)["cells"]):
            if cell_id in (cell.get("id"), f"cell-{index}"):
                return "".join(cell["source"])
    return ""
