"""The subagents that a running `claude` has at work, and what holds them up."""

from collections.abc import Callable, Sequence

from opencli_nb.agent import failures
from opencli_nb.agent.waiting import Waiting
from opencli_nb.conversation.model import Json, Step


class Subagents:
    def __init__(self, state_changed: Callable[[], None]) -> None:
        self.ids: dict[str, str] = {}  # by the tool call that started each
        self.in_background: set[str] = set()  # of those calls; a nested one's result does not say
        self.retrying = Waiting(state_changed)
        self.silence = Waiting(state_changed, "A subagent")

    def started(self, call: str, message: Json) -> None:
        self.ids[call] = message["task_id"]
        if message.get("is_backgrounded"):
            self.in_background.add(call)

    def ended(self, call: str) -> None:
        self.ids.pop(call, None)
        self.in_background.discard(call)

    def end_all(self) -> None:
        self.ids.clear()
        self.in_background.clear()
        self.silence.over()

    def call_of(self, agent_id: str | None) -> str | None:
        return next((call for call, each in self.ids.items() if each == agent_id), None)

    def includes(self, step: Step) -> bool:
        """Whether it is the call that started one, or a step of one."""
        return step.id in self.ids or step.parent in self.ids

    def hear_of_retry(self, event: Json | None, sign_in_remedy: str) -> None:
        """Progress that names no retry means that the subagent's request went through."""
        if not event:
            self.retrying.over()
            return
        named = event | {"error": event.get("error_category", "")}
        cause = failures.retry_cause(named, None, sign_in_remedy)
        attempt = f"{event.get('attempt')} of {event.get('max_retries')}"
        seconds = event.get("retry_delay_ms", 0) / 1000
        self.retrying.retry(f"A subagent is held up. {cause}", seconds, attempt)

    def time(self, running: Sequence[Step]) -> None:
        """Their responses are not streamed, so one with no tool call out is waiting for its own."""
        at_work = {s.id for s in running if s.id in self.ids and s.call.kind == "subagent"}
        if at_work - {step.parent for step in running}:
            self.silence.requested()
        else:
            self.silence.over()
