"""The message that each command which begins a turn comes down to."""

import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from opencli_nb.cells.focus import FOCUS_KINDS
from opencli_nb.chat import protocol
from opencli_nb.chat.branching import Branching
from opencli_nb.chat.composing import checked_prompt, continuation, reworded
from opencli_nb.chat.protocol import Send
from opencli_nb.chat.setup import Setup, TypedAnswer
from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.conversation.model import Replaced, Step, Turn
from opencli_nb.conversation.prompts import slash_command
from opencli_nb.conversation.requests import LEAVES_SANDBOX
from opencli_nb.errors import OpencliError
from opencli_nb.values.attachments import in_full

_PLANS_NOW = "Plan mode: the agent now only reads, and ends with a plan for you to approve."
# The terminal has these, and `claude` does not offer them to us. Views and magics take them first.
_IN_PYTHON = {
    "rewind": "In Python, go back with `chat.turns[n].retry()`.",
    "fork": "In Python, fork with `chat.fork()`.",
}


@dataclass
class Sending:
    """It lives on the runner, in the chat's owner."""

    queue: TurnQueue
    setup: Setup
    branching: Branching
    enqueue: Callable[[Send, Sequence[Replaced]], str]

    def begin(self, command: protocol.Begin) -> str | Coroutine[None, None, str]:
        """The new turn's id."""
        match command:
            case protocol.Begin(new_id=new_id) if self._has_received(new_id):
                return new_id  # its earlier owner had saved it, and then ended
            case Send():
                return self._send(_sendable(command))
            case protocol.SendAgain():
                return self._send_again(command)
            case protocol.Retry():
                return self._retry(command)
            case protocol.AllowRefused():
                return self._allow_refused(command)
        raise OpencliError(f"A chat takes no command {type(command).__name__}.")

    def _has_received(self, message_id: str) -> bool:
        turns = self.queue.turns
        has_gone_in = any(step.id == message_id for turn in turns[-2:] for step in turn.steps)
        return has_gone_in or any(turn.id == message_id for turn in turns)

    def _send(self, message: Send, replaced: Sequence[Replaced] = ()) -> str:
        name, rest = slash_command(message.prompt)
        if name != "plan" or message.verbatim:
            return self.enqueue(message, replaced)
        self.queue.set_mode("plan")
        if rest:
            return self.enqueue(replace(message, prompt=rest), replaced)
        contents = self.queue.contents
        turn = Turn(id=message.new_id, prompt=message.prompt, started=time.time())
        turn.steps = [Step(id=f"{turn.id}-plan", kind="notice", text=_PLANS_NOW)]
        turn.replaced = list(replaced)
        turn = contents.place(turn)
        contents.save(turn)
        contents.turn_changed(turn)
        return turn.id

    def _send_again(self, command: protocol.SendAgain) -> str:
        turn = next((turn for turn in self.queue.turns if turn.id == command.turn_id), None)
        if turn is None:
            raise OpencliError("That message has been sent or withdrawn in another view.")
        message = self._message_like(turn, command.new_id, attended=True)
        message.wait_for_reset = command.wait_for_reset
        if not turn.is_unsent:
            return self._send(message)
        self._send(message, turn.replaced)
        turn.replaced = []
        self.queue.withdraw(turn)
        return message.new_id

    async def _retry(self, command: protocol.Retry) -> str:
        turn = self.branching.turn_to_retry(command.turn_id)
        message = self._message_like(turn, command.new_id, attended=command.attended)
        if command.prompt is not None:
            message = _sendable(reworded(message, command.prompt, command.attachments))
        return await self.branching.retry(command, partial(self._send, message))

    def _message_like(self, turn: Turn, new_id: str, *, attended: bool) -> Send:
        message = Send(checked_prompt(turn.prompt), attended=attended, new_id=new_id)
        message.attachments = in_full(turn, self.queue.turns)
        message.schema = turn.schema
        message.wrapped = turn.wrapped
        if job := self.queue.jobs.get(turn.id):
            if focus := job.message.focus:  # which is told afresh, as far as that is needed
                message.attachments = [a for a in message.attachments if a.kind not in FOCUS_KINDS]
                message.focus = focus
            message.allowed = job.message.allowed
            message.verbatim = job.message.verbatim
        if answer := self.setup.typed_answers.get(turn.id):
            self.setup.typed_answers.setdefault(new_id, TypedAnswer(answer.schema))
        return message

    def _allow_refused(self, command: protocol.AllowRefused) -> str:
        request = command.request
        contents = self.queue.contents
        if request.kind in LEAVES_SANDBOX and not command.decision.outside:
            raise OpencliError(
                "That request leaves the sandbox. If you mean it: "
                "chat.allow(request, oc.Allow(outside=True))"
            )
        if request.kind == "plan":
            self.queue.gate.approve_plan(request, command.decision)
        if command.decision.remember:
            self.queue.gate.remember(request)
        for turn in contents.turns:
            for step in turn.steps:
                if step.request and step.request.id == request.id:
                    step.request = None
                    contents.amend(turn, step)
        prompt = continuation(request, contents.folder)
        allowed = [] if request.kind == "plan" else [request]
        message = Send(prompt, allowed=allowed, attended=command.attended, new_id=command.new_id)
        return self._send(message)


def _sendable(message: Send) -> Send:
    name, _ = slash_command(message.prompt)
    if name in _IN_PYTHON and not message.verbatim:
        raise OpencliError(f"Type /{name} by itself in a chat's message box. {_IN_PYTHON[name]}")
    return message
