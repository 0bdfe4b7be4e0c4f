"""Putting each tool call to the policy, and to a person or a function where that is needed."""

from __future__ import annotations

import asyncio
import inspect
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from opencli_nb.agent.modes import MAY_WRITE, Policy, path_of
from opencli_nb.agent.preview import preview
from opencli_nb.conversation.model import Json
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.conversation.tools import ToolCall, label, target

Approve = Callable[[Request], "bool | Decision | Awaitable[bool | Decision]"]

_NOTEBOOK_IS_OPEN = (
    "This notebook is open in Jupyter, whose autosave would collide with your edit. "
    "Do not change the file: put the code in your answer, for the user to insert as a cell."
)
_STAYS_INSIDE = "Leaving the sandbox was not approved. Work inside it, or say what you need."


class Watcher(Protocol):
    """Is told when a tool that may write starts and ends."""

    async def before_tool(self, step_id: str, call: ToolCall) -> None: ...
    async def withdraw_tool(self, step_id: str) -> None: ...
    async def after_tool(self, step_id: str) -> None: ...
    async def unrestorable(self, call: ToolCall) -> list[str]: ...


class Gate:
    """One chat's approvals. It lives on the runner."""

    def __init__(self, policy: Policy, watcher: Watcher, changed: Callable[[], None]) -> None:
        self.policy, self.watcher = policy, watcher
        self.approve: Approve | None = None
        self.someone_can_answer = False
        self.pending: dict[str, tuple[Request, asyncio.Future[Decision]]] = {}
        self.refused: dict[str, Request | None] = {}  # by tool call; None: cannot be allowed
        self.refused_hosts: list[Request] = []  # these belong to no tool call
        self.trouble = ""  # why work was left undone without anyone deciding so
        self._changed = changed
        self.cwd = policy.folder

    async def before_tool(self, call: Json) -> Json:
        """The `PreToolUse` hook."""
        self.cwd = Path(call.get("cwd") or self.policy.folder)
        request = self._request(call["tool_name"], call["tool_input"], call)
        if self.policy.edits_the_notebook(request, self.cwd):
            self.refused[call["tool_use_id"]] = None
            return _hook_answer("deny", _NOTEBOOK_IS_OPEN)
        verdict = self.policy.judge(request, self.cwd)
        # A subagent's definition can give it a laxer mode, to which nothing may be left.
        lax = call.get("permission_mode", "default") not in ("default", "plan")
        if verdict == "defer" and lax and self.policy.may_change_things(request, self.cwd):
            verdict = "ask"
        if verdict == "refuse":
            await self._add_consequences(request)
            return _hook_answer(
                "deny", self._refuse(request, self.policy.why_refused(request)).reason
            )
        if verdict == "ask":
            return _hook_answer("ask")
        if self.policy.needs_watching(request):
            await self.watcher.before_tool(call["tool_use_id"], request.call)
        if verdict == "defer" or call.get("permission_mode") == "plan":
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
        await self.watcher.withdraw_tool(request.tool_use_id or "")
        await self._add_consequences(request)
        if verdict == "refuse":
            return self._refuse(request, self.policy.why_refused(request))
        decision = await self._ask(request)
        if isinstance(decision, Deny):
            return self._refuse(request, decision.reason or "The user refused this.")
        if self.policy.judge(request, self.cwd) == "refuse":  # the mode has changed meanwhile
            return self._refuse(request, self.policy.why_refused(request))
        if request.kind == "unsandboxed" and decision.unsandboxed:
            decision = replace(decision, outside=True)
        if not request.sandboxed:
            decision = replace(decision, unsandboxed=False)
        elif decision.unsandboxed and self.policy.mode in ("read", "unattended"):
            return self._refuse(request, self.policy.why_refused(request))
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

    def answer(self, request_id: str, decision: Decision) -> None:
        """A second answer, such as from another view, changes nothing."""
        if (waiting := self.pending.get(request_id)) and not waiting[1].done():
            waiting[1].set_result(decision)

    def settle_pending(self) -> None:
        """Answer what a new mode or grant has decided."""
        for request, _ in list(self.pending.values()):
            verdict = self.policy.judge(request, self.cwd)
            if verdict == "run":
                unsandboxed = self.policy.mode == "allow-all"
                self.answer(request.id, Allow(outside=True, unsandboxed=unsandboxed))
            elif self.policy.settle(request) == "refuse":
                self.answer(request.id, Deny(self.policy.why_refused(request)))

    def dismiss_pending(self) -> None:
        for _, future in list(self.pending.values()):
            future.cancel()

    def _request(self, tool: str, arguments: Json, context: Json) -> Request:
        request = self.policy.describe(uuid.uuid4().hex, tool, arguments, self.cwd)
        request.tool_use_id, request.agent_id = context.get("tool_use_id"), context.get("agent_id")
        request.reason = context.get("decision_reason") or ""
        return request

    async def _add_consequences(self, request: Request) -> None:
        if request.kind in MAY_WRITE:
            request.unrestorable = await self.watcher.unrestorable(request.call)
        if request.call.kind == "edit":
            path = path_of(request.call, self.cwd)
            with suppress(OSError):
                request.diff = await asyncio.to_thread(preview, request.call, path)

    async def _ask(self, request: Request) -> Decision:
        if self.approve:
            return await self._call_approve(self.approve, request)
        if not self.someone_can_answer:
            what = f"{label(request.tool)} {target(request.input)[:200]}".strip()
            self.trouble = (
                f"A step needed approval and nobody could answer ({what}). Pass `approve=`, "
                "choose a mode that allows it, or call `chat.allow(turn.denied[0])`."
            )
            return Deny("Nobody is there to approve this. Say what you could not do, and stop.")
        future: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self.pending[request.id] = request, future
        self._changed()
        try:
            return await future
        finally:
            del self.pending[request.id]
            self._changed()

    async def _call_approve(self, approve: Approve, request: Request) -> Decision:
        try:
            answer = await asyncio.to_thread(approve, request)
            if inspect.isawaitable(answer):
                answer = await answer
            if isinstance(answer, Allow | Deny):
                return answer
            if answer not in (True, False):
                raise TypeError(f"it returned {answer!r}, not a bool, oc.Allow or oc.Deny")
        except Exception as error:
            self.trouble = f"The `approve` function failed, so a step was refused: {error!r}"
            return Deny("The approval could not be given.")
        return Allow() if answer else Deny()

    def remember(self, request: Request) -> None:
        self.policy.grants += [new for new in request.grants if new not in self.policy.grants]
        self.settle_pending()
        self._changed()

    def _refuse(self, request: Request, reason: str) -> Deny:
        if request.kind == "network":
            self.refused_hosts.append(request)
        elif request.tool_use_id:
            self.refused[request.tool_use_id] = None if request.kind == "question" else request
        return Deny(reason)


def outside_the_sandbox(arguments: Json) -> Json:
    """A command's input, changed so. Claude Code refuses a list of hosts on such a command."""
    kept = {key: value for key, value in arguments.items() if key != "allowed_domains"}
    return kept | {"dangerouslyDisableSandbox": True}


def _hook_answer(decision: str, reason: str = "", **more: object) -> Json:
    answer = {"hookEventName": "PreToolUse", "permissionDecision": decision, **more}
    return {"hookSpecificOutput": answer | ({"permissionDecisionReason": reason} if reason else {})}
