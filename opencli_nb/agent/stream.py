"""Folding the messages of a running `claude` into turns and steps."""

import time
import uuid
from collections.abc import Callable

from opencli_nb.agent import failures
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.plan_use import PlanUse
from opencli_nb.agent.spend import Response, Unreported, add_reported
from opencli_nb.agent.subagents import Subagents
from opencli_nb.agent.waiting import Waiting
from opencli_nb.agent.writing import Writing
from opencli_nb.conversation import answers
from opencli_nb.conversation.model import Json, Step, StepKind, StepStatus, Todo, Turn
from opencli_nb.conversation.steps import finish_step, read_content, step_from_block, todos_after
from opencli_nb.conversation.tools import label

_TASK_ENDINGS: dict[str, StepStatus] = {"completed": "done", "failed": "error"}
_AGENT_TASKS = ("local_agent", "local_workflow")
# A refused key would be tried ten times, for minutes. Two retries let a renewed token through.
_SIGN_IN_RETRIES = 2


class Stream:
    """Steps go to `turn`, but a subagent's go to the turn that started it."""

    def __init__(
        self,
        gate: Gate,
        step_changed: Callable[[Turn, Step], None],
        state_changed: Callable[[], None],
    ) -> None:
        self.turn = Turn(id="")
        self.todos: list[Todo] = []
        self.tasks: list[Json] = []  # subagents and commands that run in the background
        self.unreported = Unreported()
        self.plan = PlanUse()
        self.uncounted: list[Response] = []  # those of processes that ended without a result
        self.last_line = ""  # the id of the main agent's newest line in the transcript
        self._gate = gate
        self._step_changed = step_changed
        self._state_changed = state_changed
        self._calls: dict[str, tuple[Turn, Step]] = {}  # those still out
        self._subagents = Subagents(state_changed)
        self._writing = Writing(self.turn, self._append, step_changed)
        self._waiting = Waiting(state_changed)
        self._doing = ""
        self.fallbacks = answers.Fallbacks()
        self._thinking_display: str | None = None  # subagents' messages do not name theirs
        self.chosen_model = ""
        self.sign_in_remedy = ""
        self.hopeless = ""  # why the turn should be ended now, though `claude` would go on trying
        self._summary_is_next = False
        self.stopping = False
        self._error = ""
        self._retries = 0
        self._resets_at: float | None = None

    @property
    def subagents_at_work(self) -> bool:
        return bool(self._subagents.ids)

    @property
    def activity(self) -> str:
        held_up = self._waiting.words or self._subagents.retrying.words
        return held_up or self._doing or self._subagents.silence.words

    def follow(self, turns: list[Turn]) -> None:
        """Go on from where these left off."""
        self.todos = []
        self.fallbacks = answers.Fallbacks()
        self.last_line = ""
        for turn in turns:
            self.todos = turn.todos or self.todos
            self.fallbacks.follow(turn)

    def begin(self, turn: Turn) -> None:
        self.turn = turn
        self.stopping = False
        self.hopeless = ""
        self._error = ""
        self._retries = 0
        self.fallbacks.follow(turn)
        self._writing = Writing(turn, self._append, self._step_changed)

    def stop(self) -> None:
        """The turn is being ended early. What was holding it up stays on it."""
        if not self.stopping and not self.hopeless:
            waits = (self._waiting, self._subagents.retrying, self._subagents.silence)
            trouble = next((wait.trouble for wait in waits if wait.trouble), "")
            self.turn.error = f"{self.turn.error} {trouble}".strip()
        self.stopping = True

    def handle(self, message: Json) -> None:
        match message["type"]:
            case "stream_event" if not message.get("parent_tool_use_id"):
                self._event(message)
            case "assistant":
                self._assistant(message)
            case "user":
                self._user(message)
            case "system":
                self._system(message)
            case "tool_progress" if "subagent_type" in message:
                self._subagents.hear_of_retry(message.get("subagent_retry"), self.sign_in_remedy)
            case "rate_limit_event":
                limit = message["rate_limit_info"]
                self._resets_at = limit.get("resetsAt") if limit["status"] == "rejected" else None
                self.plan.hear(limit)
                self._state_changed()
            case "conversation_reset":
                self.todos = []
                self.turn.context_tokens = 0
                self.last_line = ""
                self.fallbacks = answers.Fallbacks()
                self.add("summary", "The conversation was cleared. The agent starts afresh.")
            case "result":
                self.unreported.take()
                add_reported(self.turn.usage, message.get("model_usage_since_last_result") or {})
        if message.get("parent_tool_use_id") and message["type"] in ("assistant", "user"):
            self._time_subagents()

    def failure(self, result: Json) -> str:
        """Why the turn failed, in words. The turn is told the kind."""
        if self.hopeless:
            self.turn.failure = failures.SIGN_IN
            return self.hopeless
        self.turn.failure = self._error
        self.turn.resets_at = self._resets_at if self._error == failures.USAGE_LIMIT else None
        return failures.turn_failure(
            result, self._error, self._retries, self._resets_at, self.sign_in_remedy
        )

    def end(self, *, process_ended: bool = False) -> None:
        """Close what is still open. Background subagents go on for as long as the process."""
        self._writing.stop()
        self._waiting.over()
        self._subagents.retrying.over()
        if process_ended:
            self.uncounted += self.unreported.take()
            self._subagents.end_all()
            self.tasks = []
        for turn, step in list(self._calls.values()):
            if not self._subagents.includes(step):
                del self._calls[step.id]
                step.status = "stopped"
                self._step_changed(turn, step)
        self._note_refused_hosts()
        self.show("")

    def add(self, kind: StepKind, text: str) -> Step:
        self._writing.interrupt()
        return self._append(self.turn, Step(id=uuid.uuid4().hex, kind=kind, text=text))

    def add_steered(self, message: Turn) -> None:
        step = Step(id=message.id, kind="steer", text=message.prompt)
        step.attachments = message.attachments
        self._writing.end_run()
        self._append(self.turn, step)

    def is_running(self, call: str) -> bool:
        return call in self._calls

    def turn_that_edits(self, edits: object) -> Turn:
        """Whose call makes these edits of cells. It may be an earlier turn's subagent."""
        calls = self._calls.values()
        return next((turn for turn, step in calls if step.input.get("edits") == edits), self.turn)

    def show_output(self, call: str, output: str) -> None:
        """What a command has printed so far. Its result replaces that."""
        turn, step = self._calls[call]
        if output != step.output:
            step.output = output
            self._step_changed(turn, step)

    def wait_for_reset(self, resets_at: float) -> None:
        self.plan.waits_until = resets_at
        self._waiting.over()
        self.show(failures.waiting_words(resets_at))

    def show(self, activity: str) -> None:
        if activity != self._doing:
            self._doing = activity
            self._state_changed()

    def _append(self, turn: Turn, step: Step) -> Step:
        step.timestamp = time.time()
        turn.steps.append(step)
        self._step_changed(turn, step)
        return step

    def _event(self, message: Json) -> None:
        self._waiting.heard()
        match message["event"]:
            case {"type": "content_block_delta", "delta": delta}:
                self._writing.grow(delta.get("text") or delta.get("thinking") or "")
            case {"type": "content_block_start", "content_block": block, "index": index}:
                self._begin_block(block, index)
            case {"type": "message_start", "message": body}:
                self._thinking_display = message.get("thinking_display")
                self._resets_at = None
                self._note_planner(body.get("model", ""))
                self.unreported.add(body, is_streamed=True)
                self._writing.enter_response(body.get("id", ""))
                self.show("")
            case {"type": "message_delta", "usage": dict(usage)}:
                if tokens := self.unreported.finish(usage):
                    self.turn.context_tokens = tokens.context + tokens.output_tokens
            case {"type": "message_stop"} if abandoned := message.get("abandoned_blocks"):
                self.show("")
                if not self.stopping:
                    self._writing.abandon(abandoned["from_block_index"])
            case {"type": "message_stop"}:
                self._waiting.over()

    def _begin_block(self, block: Json, index: int) -> None:
        step = step_from_block(block, uuid.uuid4().hex, self._thinking_display)
        if step and step.kind == "tool":
            self.show(f"{label(step.tool)}…")
        elif step:
            self.show("Thinking…" if step.kind == "thinking" else "")
            self._writing.begin_block(step, index)

    def _assistant(self, message: Json) -> None:
        body = message["message"]
        parent = message.get("parent_tool_use_id")
        self.unreported.add(body)
        if body.get("stop_reason") and not parent:  # it came in one piece, with no stream
            self._waiting.over()
        if message.get("error") and not parent:  # the result repeats its text
            at_the_limit = message.get("api_error") == "usage_limit_reached"
            self._error = failures.USAGE_LIMIT if at_the_limit else message["error"]
            if limit := (message.get("api_error_params") or {}).get("rate_limit_info"):
                self._resets_at = limit.get("resetsAt")  # a second refusal may bring no event
            return
        self._writing.withdraw(message.get("supersedes") or ())
        if parent and parent not in self._calls:  # a resumed subagent names its first call
            parent = self._subagents.call_of(message.get("agent_id")) or parent
        turn = self._calls[parent][0] if parent in self._calls else self.turn
        if not parent and body.get("model") != "<synthetic>":
            turn.model = body.get("model", "")
            self.last_line = message.get("uuid", "")
            self._writing.enter_response(body.get("id", ""))
            turn.fallback_from = self.fallbacks.replaced_by(turn.model)
        display = message.get("thinking_display", self._thinking_display)
        for block in body["content"]:
            if not (step := step_from_block(block, uuid.uuid4().hex, display)):
                continue
            if step.kind != "tool" and not parent:
                aborted = bool(message.get("aborted"))
                self._writing.finish_block(step, message.get("uuid"), aborted=aborted)
                continue
            if step.kind != "tool" and not step.text.strip():
                continue
            if not parent:
                self._writing.end_run()
            step.parent = parent
            step.agent_id = self._subagents.ids.get(parent or "")
            self._append(turn, step)
            if step.kind == "tool":
                self._calls[step.id] = turn, step
                self.show("")

    def _user(self, message: Json) -> None:
        content = message["message"]["content"]
        if self._summary_is_next and not message.get("parent_tool_use_id"):
            self._summary_is_next = False
            self.add("summary", read_content(content)[0])
        elif message.get("isSynthetic") and not message.get("parent_tool_use_id"):
            self._note_to_model(read_content(content)[0], message)
        for meta in message.get("tool_result_meta") or ():
            if meta.get("non_execution_kind") == "permission-rule":  # the user's own deny rule
                self._gate.refused.setdefault(meta["id"], None)
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "tool_result" and block["tool_use_id"] in self._calls:
                self._result(block, message.get("tool_use_result"))

    def _note_to_model(self, note: str, message: Json) -> None:
        self._writing.withdraw(message.get("retracted_message_uuids") or ())
        if answers.asks_for_the_rest(note):
            self._writing.expect_the_rest()
        self._notice(answers.notice_of_note(note))

    def _notice(self, text: str) -> None:
        if text and not self.turn.finished:
            self.add("notice", text)

    def _note_planner(self, model: str) -> None:
        """The header still names the chosen model, and this one costs more."""
        stands_in = "haiku" in self.chosen_model.lower() and "haiku" not in model
        if stands_in and self.turn.plans and not self.turn.steps:
            self._notice(f"Claude Code plans with {model} in place of Haiku.")

    def _retry(self, event: Json) -> None:
        if resets_at := (event.get("usage_limit") or {}).get("resets_at"):
            self.wait_for_reset(resets_at)
            return
        self._retries = event.get("attempt", 0)
        cause = failures.retry_cause(event, self._resets_at, self.sign_in_remedy)
        attempt = f"{self._retries} of {event.get('max_retries')}"
        self._waiting.retry(cause, event.get("retry_delay_ms", 0) / 1000, attempt)
        if event.get("error_status") == 401 and self._retries > _SIGN_IN_RETRIES:
            self.hopeless = cause

    def _time_subagents(self) -> None:
        self._subagents.time([step for _, step in self._calls.values()])

    def _announced(self, message: Json) -> None:
        subtype = message["subtype"]
        self._writing.withdraw(message.get("retracted_message_uuids") or ())
        if subtype in answers.FALLBACKS:
            self.fallbacks.add(message["original_model"], message["fallback_model"])
        level = message.get("level")
        self._notice(answers.notice_of_announcement(subtype, level, message.get("content")))

    def _result(self, block: Json, details: object) -> None:
        turn, step = self._calls[block["tool_use_id"]]
        if step.id in self._subagents.in_background and not block.get("is_error"):
            return  # its report comes with the task's notification
        match details:
            case {"status": "async_launched"} | {"resumedAgentId": _}:
                return
        del self._calls[step.id]
        self._subagents.ended(step.id)
        if step.id in self._gate.refused:
            step.status = "denied"
            step.request = self._gate.refused.pop(step.id)
        folder = str(self._gate.policy.folder)
        failed = bool(block.get("is_error"))
        finish_step(step, block.get("content"), is_error=failed, details=details, folder=folder)
        if self.stopping and step.status == "error":
            step.status = "stopped"
        self._note_times(step)
        todos = None if failed else todos_after(self.todos, step.tool, step.input, details)
        if todos is not None and not step.parent:
            self.todos = turn.todos = todos
        self._step_changed(turn, step)
        self._note_refused_hosts()
        if step.call.plan:
            self._retire_plans(turn, step)

    def _note_times(self, step: Step) -> None:
        called_at = step.timestamp or 0
        step.duration = time.time() - called_at
        step.waited = max(0, round(self._gate.let_run_at.pop(step.id, 0) - called_at, 1))

    def _retire_plans(self, turn: Turn, newest: Step) -> None:
        """Only the newest can still be approved."""
        for step in turn.steps:
            if step.request and step.request.kind == "plan" and step is not newest:
                step.request = None
                self._step_changed(turn, step)

    def _note_refused_hosts(self) -> None:
        while self._gate.refused_hosts:
            request = self._gate.refused_hosts.pop(0)
            step = Step(id=request.id, kind="tool", status="denied", request=request)
            step.tool = request.tool
            step.input = request.input
            self._append(self.turn, step)

    def _system(self, message: Json) -> None:
        call = message.get("tool_use_id", "")
        match message["subtype"]:
            case "status" if message.get("status") == "compacting":
                self._waiting.over()  # a summary is not streamed, so silence means nothing
                self.show("Summarising the conversation…")
            case "status" if message.get("status") == "requesting":
                self._waiting.requested()
            case "status" if "compact_result" in message:
                self._waiting.over()
                self.show("")
            case "compact_boundary":
                self._summary_is_next = True
                self.turn.context_tokens = message.get("compact_metadata", {}).get("post_tokens")
            case "thinking_tokens":
                self._waiting.heard()
            case "api_retry":
                self._retry(message)
            case "background_tasks_changed":
                self.tasks = message.get("tasks", [])
                self._state_changed()
            case "informational" if blocked := message.get("prompt_submit_outcome"):
                if blocked["kind"] == "blocked_by_hook":
                    self._gate.trouble = f"A hook refused this message: {blocked.get('reason')}"
            case subtype if subtype in answers.ANNOUNCEMENTS:
                self._announced(message)
            case "task_started" if call in self._calls and message.get("task_type") in _AGENT_TASKS:
                self._subagents.started(call, message)
                self._time_subagents()
            case "task_notification" if call in self._subagents.ids:
                self._subagent_reported(call, message)

    def _subagent_reported(self, call: str, message: Json) -> None:
        self._subagents.ended(call)
        self._subagents.retrying.over()
        turn, step = self._calls.pop(call)
        self._time_subagents()
        step.output = message.get("summary", "")
        self._note_times(step)
        step.status = _TASK_ENDINGS.get(message.get("status", ""), "stopped")
        self._step_changed(turn, step)
