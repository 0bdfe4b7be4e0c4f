"""Folding the messages of a running `claude` into turns and steps."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable

from opencli_nb.agent import failures
from opencli_nb.agent.approvals import Gate
from opencli_nb.conversation.model import Json, Step, StepKind, Todo, Turn, Usage
from opencli_nb.conversation.steps import finish_step, read_content, step_from_block, todos_after
from opencli_nb.conversation.tools import label

_TOKEN_KEYS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_write_tokens": "cacheCreationInputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
}
_AGENT_TASKS = ("local_agent", "local_workflow")


class Stream:
    """Steps go to `turn`, but a subagent's go to the turn that started it."""

    def __init__(
        self,
        gate: Gate,
        step_changed: Callable[[Turn, Step], None],
        state_changed: Callable[[], None],
    ) -> None:
        self.turn = Turn(id="")
        self.activity = ""
        self.todos: list[Todo] = []
        self.tasks: list[Json] = []  # subagents and commands that run in the background
        self._gate, self._step_changed, self._state_changed = gate, step_changed, state_changed
        self._calls: dict[str, tuple[Turn, Step]] = {}  # those still out
        self._agents: dict[str, str] = {}  # tool call to agent id, while the subagent works
        self._growing: Step | None = None
        self._summary_is_next = False
        self.stopping = False
        self._error, self._retries = "", 0
        self._resets_at: float | None = None

    @property
    def subagents_at_work(self) -> bool:
        return bool(self._agents)

    def begin(self, turn: Turn) -> None:
        self.turn, self._error, self._retries, self.stopping = turn, "", 0, False

    def handle(self, message: Json) -> None:
        match message["type"]:
            case "stream_event" if not message.get("parent_tool_use_id"):
                self._event(message["event"])
            case "assistant":
                self._assistant(message)
            case "user":
                self._user(message)
            case "system":
                self._system(message)
            case "rate_limit_event":
                limit = message["rate_limit_info"]
                self._resets_at = limit.get("resetsAt") if limit["status"] == "rejected" else None
            case "conversation_reset":
                self.todos = []
                self.add("summary", "The conversation was cleared. The agent starts afresh.")
            case "result":
                _add_usage(self.turn.usage, message.get("model_usage_since_last_result") or {})

    def failure(self, result: Json) -> str:
        return failures.turn_failure(result, self._error, self._retries, self._resets_at)

    def end(self, *, process_ended: bool = False) -> None:
        """Close what is still open. Background subagents go on for as long as the process."""
        self._close_growing()
        if process_ended:
            self._agents.clear()
            self.tasks = []
        for turn, step in list(self._calls.values()):
            if step.id not in self._agents and step.parent not in self._agents:
                del self._calls[step.id]
                step.status = "stopped"
                self._step_changed(turn, step)
        self._note_refused_hosts()
        self.show("")

    def add(self, kind: StepKind, text: str) -> Step:
        return self._append(self.turn, Step(id=uuid.uuid4().hex, kind=kind, text=text))

    def show(self, activity: str) -> None:
        if activity != self.activity:
            self.activity = activity
            self._state_changed()

    def _append(self, turn: Turn, step: Step) -> Step:
        step.timestamp = time.time()
        turn.steps.append(step)
        self._step_changed(turn, step)
        return step

    def _event(self, event: Json) -> None:
        match event:
            case {"type": "content_block_delta", "delta": delta} if self._growing:
                self._growing.text += delta.get("text") or delta.get("thinking") or ""
                self._step_changed(self.turn, self._growing)
            case {"type": "content_block_start", "content_block": block}:
                self._close_growing()
                step = step_from_block(block, uuid.uuid4().hex)
                if step and step.kind == "tool":
                    self.show(f"{label(step.tool)}…")
                elif step:
                    step.status = "running"
                    self._growing = self._append(self.turn, step)
            case {"type": "message_start"}:
                self._resets_at = None
                self.show("")

    def _close_growing(self) -> None:
        if step := self._growing:
            self._growing, step.status = None, "stopped"
            self._step_changed(self.turn, step)

    def _assistant(self, message: Json) -> None:
        body, parent = message["message"], message.get("parent_tool_use_id")
        if message.get("error") and not parent:
            self._error = message["error"]  # the result repeats its text
            return
        if parent and parent not in self._calls:  # a resumed subagent names its first call
            resumed = (call for call, id_ in self._agents.items() if id_ == message.get("agent_id"))
            parent = next(resumed, parent)
        turn = self._calls[parent][0] if parent in self._calls else self.turn
        if not parent and body.get("model") != "<synthetic>":
            turn.model = body.get("model", "")
        for block in body["content"]:
            if not (step := step_from_block(block, uuid.uuid4().hex)):
                continue
            if not parent and (grown := self._growing) and grown.kind == step.kind:
                self._growing, grown.text = None, step.text
                grown.status = "stopped" if message.get("aborted") else "done"
                self._step_changed(turn, grown)
                continue
            step.parent, step.agent_id = parent, self._agents.get(parent or "")
            self._append(turn, step)
            if step.kind == "tool":
                self._calls[step.id] = turn, step
                self.show("")

    def _user(self, message: Json) -> None:
        content = message["message"]["content"]
        if self._summary_is_next and not message.get("parent_tool_use_id"):
            self._summary_is_next = False
            self.add("summary", read_content(content)[0])
        for meta in message.get("tool_result_meta") or ():
            if meta.get("non_execution_kind") == "permission-rule":  # the user's own deny rule
                self._gate.refused.setdefault(meta["id"], None)
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "tool_result" and block["tool_use_id"] in self._calls:
                self._result(block, message.get("tool_use_result"))

    def _result(self, block: Json, details: object) -> None:
        turn, step = self._calls[block["tool_use_id"]]
        match details:
            case {"status": "async_launched"} | {"resumedAgentId": _}:
                return  # its report comes with the task's notification
        del self._calls[step.id]
        self._agents.pop(step.id, None)
        if step.id in self._gate.refused:
            step.status, step.request = "denied", self._gate.refused.pop(step.id)
        folder, failed = str(self._gate.policy.folder), bool(block.get("is_error"))
        finish_step(step, block.get("content"), is_error=failed, details=details, folder=folder)
        if self.stopping and step.status == "error":
            step.status = "stopped"
        step.duration = time.time() - (step.timestamp or 0)
        todos = None if failed else todos_after(self.todos, step.tool, step.input, details)
        if todos is not None and not step.parent:
            self.todos = turn.todos = todos
        self._step_changed(turn, step)
        self._note_refused_hosts()

    def _note_refused_hosts(self) -> None:
        while self._gate.refused_hosts:
            request = self._gate.refused_hosts.pop(0)
            step = Step(id=request.id, kind="tool", status="denied", request=request)
            step.tool, step.input = request.tool, request.input
            self._append(self.turn, step)

    def _system(self, message: Json) -> None:
        call = message.get("tool_use_id", "")
        match message["subtype"]:
            case "status" if message.get("status") == "compacting":
                self.show("Summarising the conversation…")
            case "status" if "compact_result" in message:
                self.show("")
            case "compact_boundary":
                self._summary_is_next = True
            case "api_retry":
                self._retries = message.get("attempt", 0)
                self.show(failures.retrying(message, self._resets_at))
            case "background_tasks_changed":
                self.tasks = message.get("tasks", [])
                self._state_changed()
            case "informational" if blocked := message.get("prompt_submit_outcome"):
                if blocked["kind"] == "blocked_by_hook":
                    self._gate.trouble = f"A hook refused this message: {blocked.get('reason')}"
            case "task_started" if call in self._calls and message.get("task_type") in _AGENT_TASKS:
                self._agents[call] = message["task_id"]
            case "task_notification" if call in self._agents:
                self._subagent_reported(call, message)

    def _subagent_reported(self, call: str, message: Json) -> None:
        del self._agents[call]
        turn, step = self._calls.pop(call)
        step.output, step.duration = message.get("summary", ""), time.time() - (step.timestamp or 0)
        status = message.get("status")
        step.status = (
            "done" if status == "completed" else "error" if status == "failed" else "stopped"
        )
        self._step_changed(turn, step)


def _add_usage(usage: Usage, by_model: Json) -> None:
    """Claude Code's own count, which has subagents and summaries in it."""
    usage.cost_usd = usage.cost_usd or 0.0
    for spent in by_model.values():
        for ours, theirs in _TOKEN_KEYS.items():
            setattr(usage, ours, getattr(usage, ours) + spent.get(theirs, 0))
        if spent.get("costBasis") == "unknown":
            usage.unpriced_tokens += sum(spent.get(key, 0) for key in _TOKEN_KEYS.values())
        else:
            usage.cost_usd += spent.get("costUSD", 0)
    if usage.unpriced_tokens and not usage.cost_usd:
        usage.cost_usd = None
