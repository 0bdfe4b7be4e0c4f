"""What the one owner of a chat does: it alone runs `claude`, changes the chat and saves it."""

import asyncio
import inspect
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opencli_nb.agent import runner
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.hidden import check_secrets
from opencli_nb.agent.interpreters import chosen_python
from opencli_nb.chat import protocol, replies
from opencli_nb.chat.branching import Branching
from opencli_nb.chat.contents import GONE, Contents
from opencli_nb.chat.protocol import PreviewRevert, Revert, Send, UndoRevert
from opencli_nb.chat.restoring import restore
from opencli_nb.chat.sending import Sending
from opencli_nb.chat.setup import Setup, Span
from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.config import trust
from opencli_nb.config.folders import absolute
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.details import AgentDetails, ModelChoice, Suggestion
from opencli_nb.conversation.model import Conversation, Replaced, Status, Turn
from opencli_nb.conversation.requests import Grant
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import delete_chat
from opencli_nb.text import name_some
from opencli_nb.transcripts.status import status_of
from opencli_nb.wire.messages import Command, ReplyT

_NEEDS_NO_OWNER = (
    protocol.WaitFor
    | protocol.Stop
    | protocol.Answer
    | protocol.Rest
    | protocol.Close
    | protocol.CatchUp
    | protocol.IsOpenElsewhere
    | protocol.Steer
    | protocol.Fork
)

_NOT_ATTACHED = (
    "The program that gave this chat {names} is not attached, so it goes without, and requests "
    "wait for you. Run its oc.Chat(...) again to attach it."
)


class Session:
    """It knows no handle and no view. Its link gives it no command that `needs_owner` until this
    process is the owner.
    """

    def __init__(self, contents: Contents, setup: Setup, link: protocol.Owner) -> None:
        self.id = contents.header.id
        self.setup = setup
        self.has_sent = False  # since it became ours, or was last closed
        self._contents = contents
        self._queue = TurnQueue(contents, setup, lambda in_use: in_use.kernel_tools(link))
        self._branching = Branching(self._queue, lambda: self.is_idle)
        self._sending = Sending(self._queue, setup, self._branching, self._send)
        self._signed_in = ""
        self._has_lender = False

    @property
    def is_released(self) -> bool:
        return self._contents.file is None

    @property
    def is_idle(self) -> bool:
        stream = self._queue.connection.stream
        return not (self._queue.busy or stream.tasks or stream.subagents_at_work)

    @property
    def has_loose_ends(self) -> bool:
        """A process, or what another owner would not find in the saved copy."""
        return self._queue.has_process or bool(self._contents.save_failure)

    @property
    def spent(self) -> float:
        return self._queue.spent

    @property
    def state(self) -> protocol.ChatState:
        contents = self._contents
        header = contents.header
        stream = self._queue.connection.stream
        replayer = self.setup.replayer
        plan_note = stream.plan.note
        confined = self._queue.gate.process.confined if self._queue.connection.pid else None
        return protocol.ChatState(
            header=replace(header),
            title=contents.title,
            status=self._status(),
            activity=stream.activity,
            requests=self._queue.gate.waiting,
            notes=[*contents.all_notes(), *self._lacks(), *filter(None, [plan_note])],
            plan_note=plan_note,
            saved=contents.saved,
            kernel=self.setup.offers_kernel,
            confined=header.mode != "allow-all" and confined,
            untrusted=contents.untrusted(),
            record=str(replayer.path) if replayer else None,
            has_background_work=bool(stream.tasks),
            owner=self.as_owner() if contents.is_ours else None,
        )

    @property
    def conversation(self) -> Conversation:
        return self._contents.conversation

    def turn(self, turn_id: str) -> Turn:
        return self._contents.turn(turn_id)

    def submit(self, command: Command[ReplyT]) -> Future[ReplyT]:
        """A quick command has taken effect, or raised, by the time that this returns."""
        reply = runner.call(self._carry_out, command)
        if inspect.iscoroutine(reply):
            return runner.submit(reply)
        return reply if isinstance(reply, Future) else replies.given(reply)

    def subscribe(self, listener: Callable[[protocol.Event], object]) -> Callable[[], None]:
        """Call `listener`, on the runner, at each change. Returns the function that ends that."""
        return self._contents.events.add(listener)

    def needs_owner(self, command: Command[object]) -> bool:
        """False if it neither starts a process nor changes what is saved."""
        contents = self._contents
        header = contents.header
        can_be_saved = bool(contents.turns or header.pinned)
        match command:
            case protocol.Configure():
                return can_be_saved and self.differs_from(command)
            case protocol.MarkSeen():
                return header.unseen
            case protocol.SetPinned():
                return True
            case protocol.Describe():  # which someone who only reads may ask for
                return not contents.turns
            case protocol.Warm() | protocol.ListCommands():
                # Resuming would mark a terminal's conversation as live.
                return contents.saved or not contents.turns
        if isinstance(command, protocol.Setting):
            return can_be_saved
        return not isinstance(command, _NEEDS_NO_OWNER)

    def differs_from(self, command: protocol.Configure) -> bool:
        return bool(self._differing(command))

    def look_at_opening(self) -> None:
        self._queue.follower.look_at_opening()

    async def catch_up_with_saved(self) -> None:
        await self._queue.follower.read_saved()

    def begin_owning(self) -> None:
        self._contents.is_ours = True
        self._queue.connection.stream.follow(self._contents.turns)
        self._contents.changed()

    def end_owning(self) -> None:
        self._contents.is_ours = False
        self.has_sent = False
        self._contents.changed()

    def run_with(self, setup: Setup, turn_id: str) -> None:
        """That turn gets another process's functions."""
        self._queue.lent_for[turn_id] = setup

    def stand_by(self, setup: Setup | None, *, is_attached: bool) -> None:
        """And so does every turn whose sender has none."""
        self._queue.stand_by(setup)
        self._has_lender = is_attached
        self._contents.changed()

    def note_lent(self, names: list[str]) -> None:
        """Saved, so that the chat can say what it lacks after the service has let go of it."""
        if names != self._contents.header.lent:
            self._contents.update(lent=names)

    def hear_of_cells(self, others: Callable[[], Sequence[Span]]) -> None:
        """`others` says when the users of other kernels ran their own code."""
        self._queue.others_cell_times = others

    async def cut_off(self) -> None:
        """End all work, as this process is about to end."""
        await self._queue.close(is_cut_off=True)

    def _lacks(self) -> list[str]:
        header = self._contents.header
        if not (header.lent and header.detached) or self._has_lender or self.setup.has_functions:
            return []
        return [_NOT_ATTACHED.format(names=name_some(header.lent))]

    def _carry_out(self, command: Command[object]) -> Any:
        """The reply, or else a coroutine or a future that gives it."""
        queue = self._queue
        contents = self._contents
        match command:
            case protocol.Begin() if contents.is_gone:
                raise OpencliError(GONE)
            case protocol.Begin():
                return self._sending.begin(command)
            case protocol.Steer(turn_id):
                queue.steer(turn_id)
            case protocol.BringBack():
                return self._branching.bring_back(command)
            case protocol.Fork():
                return self._branching.fork(command)
            case protocol.Withdraw(turn_id):
                return any(queue.withdraw(turn) for turn in contents.turns if turn.id == turn_id)
            case protocol.Stop(turn_id, as_done):
                return queue.stop(turn_id, as_done=as_done)
            case protocol.WaitFor(turn_id, awaited):
                job = queue.jobs.get(turn_id)
                if job and awaited is not None:
                    job.awaited = awaited
                return job.outcome if job else protocol.TurnOutcome()  # from before this process
            case protocol.AmendStep():
                self._amend_step(command)
            case protocol.Answer(request_id, decision):
                queue.gate.answer(request_id, decision)
            case protocol.Revoke(grant):
                self._revoke(grant)
            case protocol.TrustFolder():
                trust.trust(contents.folder)
                contents.forget_trust()
                contents.changed()
            case protocol.Configure():
                self._configure(self._differing(command))
            case protocol.SetMode(mode):
                queue.set_mode(mode)
            case protocol.SetFolder(folder):
                self._set_folder(absolute(folder, contents.folder))
            case protocol.SetModel(model):
                contents.update(model=model)
            case protocol.SetEffort(effort):
                contents.update(effort=effort)
            case protocol.SetSecrets(secrets):
                contents.update(secrets=check_secrets(secrets))
            case protocol.SetKernel(on):
                self.setup.offers_kernel = on
                contents.changed()
            case protocol.SetPinned(pinned):
                contents.update(pinned=pinned)
            case protocol.Rename(title):
                contents.rename(title)
            case protocol.MarkSeen():
                if contents.header.unseen:
                    contents.update(unseen=False)
            case PreviewRevert() | Revert() | UndoRevert():
                return restore(command, self.turn(command.turn_id), queue)
            case protocol.Warm():
                queue.warm()
            case protocol.Rest():
                queue.rest()
            case protocol.CatchUp():
                contents.changed()  # as after a change of its title among the labels
                return queue.follower.catch_up()
            case protocol.Close():
                return self._close()
            case protocol.StartOver():
                return self._start_over()
            case protocol.Delete():
                return self._delete()
            case protocol.Describe():
                return self._describe()
            case protocol.ListCommands():
                return self._list_commands()
            case protocol.ListModels():
                return self._list_models()
            case protocol.IsOpenElsewhere():
                return asyncio.to_thread(queue.follower.held_elsewhere)
            case _:
                raise OpencliError(f"A chat takes no command {type(command).__name__}.")
        return None

    def _status(self) -> Status:
        connection = self._queue.connection
        if self._queue.gate.waiting:
            return "approval"
        if self._queue.busy or connection.stream.subagents_at_work:
            return "working"
        if connection.process and self.has_sent:
            return "waiting"
        return status_of(None, sum(todo.status != "completed" for todo in connection.stream.todos))

    def as_owner(self) -> protocol.OwnerFacts:
        kernel = self.setup.kernel
        name = kernel.name(self._queue.notebook)
        return protocol.OwnerFacts(
            kind=kernel.kind, name=name, has_sent=self.has_sent, pid=os.getpid()
        )

    def _differing(self, command: protocol.Configure) -> dict[str, Any]:
        header = self._contents.header
        fields = {"folder": command.folder, "mode": command.mode, "detached": command.detached}
        fields |= command.fields
        changes = {
            key: value for key, value in fields.items() if value not in (None, getattr(header, key))
        }
        if command.origin and command.origin not in header.asked_from:
            return changes | {"asked_from": [*header.asked_from, command.origin]}
        return changes

    def _configure(self, changes: dict[str, Any]) -> None:
        if "folder" in changes:
            self._set_folder(Path(changes.pop("folder")))
        if "mode" in changes:
            self._queue.set_mode(changes.pop("mode"))
        if changes:
            self._contents.update(**changes)

    def _send(self, message: Send, replaced: Sequence[Replaced]) -> str:
        self.has_sent = True
        if self._contents.header.detached and self.setup.kernel.kind == "service":
            message.attended = True  # by whoever opens a dashboard, however late
        return self._queue.enqueue(message, replaced)

    def _amend_step(self, command: protocol.AmendStep) -> None:
        turn = self.turn(command.turn_id)
        step = next(step for step in turn.steps if step.id == command.step_id)
        step.output = command.output
        step.images = command.images
        self._contents.amend(turn, step)

    def _revoke(self, named: Grant | str) -> None:
        grants = self._contents.header.grants
        kept = [one for one in grants if named not in (one, str(one), one.program or one.tool)]
        if kept == grants:
            held = ", ".join(map(str, grants)) or "none"
            raise OpencliError(f"This chat has no grant for {named}. Its grants: {held}.")
        self._contents.update(grants=kept)

    def _set_folder(self, folder: Path) -> None:
        contents = self._contents
        if folder == contents.folder:
            return
        if not folder.is_dir():
            raise OpencliError(missing_folder(folder))
        begun = any(turn.steps or not turn.finished for turn in contents.turns)
        if (begun or self.setup.replayer) and contents.folder.is_dir():
            raise OpencliError("A chat keeps its folder once it has begun. Start a new chat there.")
        contents.update(folder=str(folder))

    async def _close(self) -> None:
        await self._queue.close()
        self.has_sent = self._queue.busy
        self._contents.changed()

    async def _start_over(self) -> None:
        await self._queue.close()
        if file := self._contents.file:
            file.set_aside()
            self._contents.release(is_gone=False)

    async def _delete(self) -> None:
        from opencli_nb.chat.deleting import forget_chat

        is_ours = self._contents.file is not None  # else another chat may have its name by now
        if is_ours:
            self._contents.release(is_gone=True)
            delete_chat(self.id)
        await self._queue.close()
        self._contents.changed()
        if is_ours:
            await asyncio.to_thread(forget_chat, self._contents.header, self._contents.turns)

    async def _list_commands(self) -> list[Suggestion]:
        if not self._queue.connection.commands:
            await asyncio.wait([self._queue.warm()])
        return self._queue.connection.commands

    async def _list_models(self) -> list[ModelChoice]:
        if not self._queue.connection.models:
            await asyncio.wait([self._queue.warm()])
        return self._queue.connection.models

    async def _describe(self) -> AgentDetails:
        await asyncio.wait([self._queue.warm()])
        header = self._contents.header
        environment = self.setup.kernel.environment()
        self._signed_in = self._signed_in or await asyncio.to_thread(_signed_in, environment)
        details = await self._queue.connection.details(context=True)
        details.model = details.model or header.model
        details.python = str(
            chosen_python(Path(header.folder), header.python, environment).interpreter
        )
        details.signed_in = self._signed_in
        return details


def _signed_in(environment: Environment) -> str:
    variables = environment.variables
    account = sign_in(find_claude(load_settings().claude, variables), variables)
    return ". ".join(filter(None, [account.how, account.warning]))
