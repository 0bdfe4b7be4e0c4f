"""The one owner of a chat: it alone runs `claude`, changes the chat and writes its file."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opencli_nb.agent import runner
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.hidden import check_secrets
from opencli_nb.agent.launch import require_sandbox
from opencli_nb.agent.modes import NEED_SANDBOX, check_mode
from opencli_nb.chat import protocol
from opencli_nb.chat.composing import checked_prompt, compose, continuation
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.messages import Command, ReplyT
from opencli_nb.chat.options import Options
from opencli_nb.chat.protocol import PreviewRevert, Revert, Send, UndoRevert
from opencli_nb.chat.setup import Setup, TypedAnswer
from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.config import trust
from opencli_nb.config.folders import absolute
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.details import AgentDetails, Suggestion
from opencli_nb.conversation.model import Conversation, Mode, Status, Turn
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Grant
from opencli_nb.errors import OpencliError, RevertError
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.saved.chats import delete_chat
from opencli_nb.transcripts.status import status_of
from opencli_nb.values.attachments import in_full


class Session:
    """The protocol's `Owner`, in this process. It knows no handle and no view."""

    def __init__(self, contents: Contents, setup: Setup) -> None:
        self.id = contents.header.id
        self.setup = setup
        self._contents = contents
        self._queue = TurnQueue(contents, setup, lambda: setup.kernel.tools(self))
        self._signed_in = ""
        self._queue.follower.look_at_opening()
        contents.changed = self.announce

    @property
    def state(self) -> protocol.ChatState:
        contents = self._contents
        header = contents.header
        stream = self._queue.connection.stream
        replayer = self.setup.replayer
        confined = self._queue.gate.process.confined if self._queue.connection.pid else None
        return protocol.ChatState(
            header=replace(header),
            title=contents.title,
            status=self._status(),
            activity=stream.activity,
            requests=self._queue.gate.waiting,
            notes=contents.all_notes(),
            saved=contents.saved,
            kernel=self.setup.offers_kernel,
            confined=header.mode != "allow-all" and confined,
            untrusted=contents.untrusted(),
            record=str(replayer.path) if replayer else None,
            has_background_work=bool(stream.tasks),
        )

    @property
    def conversation(self) -> Conversation:
        return self._contents.conversation

    def turn(self, turn_id: str) -> Turn:
        for turn in reversed(self._contents.turns):
            if turn.id == turn_id:
                return turn
        raise OpencliError(f"This chat has no turn {turn_id}.")

    def submit(self, command: Command[ReplyT]) -> Future[ReplyT]:
        """A quick command has taken effect, or raised, by the time that this returns."""
        reply = runner.call(self._carry_out, command)
        if inspect.iscoroutine(reply):
            return runner.submit(reply)
        if isinstance(reply, Future):
            return reply
        answered: Future[ReplyT] = Future()
        answered.set_result(reply)
        return answered

    def subscribe(self, listener: Callable[[protocol.Event], object]) -> Callable[[], None]:
        """Call `listener`, on the runner, at each change. Returns the function that ends that."""
        return self._contents.events.add(listener)

    def announce(self) -> None:
        self._contents.events.tell(protocol.StateChanged(self.state))

    def configure(self, options: Options, origin: str | None) -> None:
        """Take the arguments of a `Chat(...)` that meant this chat, called from `origin`."""

        def apply() -> None:
            if origin and origin not in header.asked_from:
                self._contents.update(asked_from=[*header.asked_from, origin])
            if options.folder:
                self._set_folder(options.chosen_folder())
            if options.mode and options.mode != header.mode:
                self._set_mode(options.mode)
            if fields := options.saved_fields():
                self._contents.update(**fields)
            vars(self.setup).update(vars(setup))  # last, so that a refused call leaves it be

        header = self._contents.header
        setup = copy(self.setup)
        setup.take(options, header)
        runner.call(apply)

    def _carry_out(self, command: Command[object]) -> Any:
        """The reply, or else a coroutine or a future that gives it."""
        queue = self._queue
        contents = self._contents
        match command:
            case Send():
                return queue.enqueue(command)
            case protocol.SendDraft():
                return self._send_draft(command)
            case protocol.SendAgain(turn_id):
                return self._send_again(self.turn(turn_id))
            case protocol.AllowRefused():
                return self._allow_refused(command)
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
                self.announce()
            case protocol.SetMode(mode):
                self._set_mode(check_mode(mode))
            case protocol.SetFolder(folder):
                self._set_folder(absolute(folder, contents.folder))
            case protocol.SetModel(model):
                contents.update(model=model)
            case protocol.SetSecrets(secrets):
                contents.update(secrets=check_secrets(secrets))
            case protocol.SetKernel(on):
                self.setup.offers_kernel = on
                self.announce()
            case protocol.SetPinned(pinned):
                contents.update(pinned=pinned)
            case protocol.Rename(title):
                contents.rename(title)
            case protocol.MarkSeen():
                if contents.header.unseen:
                    contents.update(unseen=False)
            case PreviewRevert() | Revert() | UndoRevert():
                return _restore(command, self.turn(command.turn_id), queue)
            case protocol.Warm():
                queue.warm()
            case protocol.Rest():
                queue.rest()
            case protocol.CatchUp():
                return queue.follower.catch_up()
            case protocol.Close(release):
                return self._close(release=release)
            case protocol.Delete():
                return self._delete()
            case protocol.Describe():
                return self._describe()
            case protocol.ListCommands():
                return self._list_commands()
            case protocol.ListVariables():
                return self.setup.kernel.variables()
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
        if connection.process and self._contents.turns:
            return "waiting"
        return status_of(None, sum(todo.status != "completed" for todo in connection.stream.todos))

    async def _send_draft(self, draft: protocol.SendDraft) -> str:
        """On another thread, as summarising a large table would hold up every chat."""
        arguments = self, self.setup.kernel, draft.prompt, draft.pictures
        message = await asyncio.to_thread(compose, *arguments)
        return self._queue.enqueue(replace(message, attended=True))

    def _send_again(self, turn: Turn) -> str:
        if turn.is_unsent and not self._contents.confirm_unsent(turn):
            raise OpencliError("That message has been sent or withdrawn in another kernel.")
        message = Send(checked_prompt(turn.prompt), attended=True)
        message.attachments = in_full(turn, self._contents.turns)
        if job := self._queue.jobs.get(turn.id):
            message.schema = job.message.schema
            message.allowed = job.message.allowed
            message.verbatim = job.message.verbatim
        if answer := self.setup.typed_answers.get(turn.id):
            self.setup.typed_answers[message.turn_id] = TypedAnswer(answer.schema)
        self._queue.enqueue(message)
        if turn.is_unsent:
            self._queue.withdraw(turn)
        return message.turn_id

    def _allow_refused(self, command: protocol.AllowRefused) -> str:
        request = command.request
        if request.kind in LEAVES_SANDBOX and not command.decision.outside:
            raise OpencliError(
                "That request leaves the sandbox. If you mean it: "
                "chat.allow(request, oc.Allow(outside=True))"
            )
        if command.decision.remember:
            self._queue.gate.remember(request)
        for turn in self._contents.turns:
            for step in turn.steps:
                if step.request and step.request.id == request.id:
                    step.request = None
                    self._contents.amend(turn, step)
        prompt = continuation(request, self._contents.folder)
        return self._queue.enqueue(Send(prompt, allowed=[request], attended=command.attended))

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

    def _set_mode(self, mode: Mode) -> None:
        if mode in NEED_SANDBOX and self._queue.gate.process.confined is False:
            require_sandbox(mode)
        self._contents.update(mode=mode)
        self._queue.gate.settle_pending()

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

    async def _close(self, *, release: bool) -> None:
        await self._queue.close()
        if release:
            self._contents.release()

    async def _delete(self) -> None:
        from opencli_nb.saved.forgetting import forget_files

        is_ours = self._contents.file is not None  # else another chat may have its name by now
        if is_ours:
            self._contents.release()
            delete_chat(self.id)
        await self._queue.close()
        self.announce()
        if is_ours:
            await asyncio.to_thread(forget_files, self._contents.header)

    async def _list_commands(self) -> list[Suggestion]:
        if not self._queue.connection.commands:
            await asyncio.wait([self._queue.warm()])
        return self._queue.connection.commands

    async def _describe(self) -> AgentDetails:
        await asyncio.wait([self._queue.warm()])
        self._signed_in = self._signed_in or await asyncio.to_thread(_signed_in)
        details = await self._queue.connection.details(context=True)
        details.model = details.model or self._contents.header.model
        details.signed_in = self._signed_in
        return details


async def _restore(
    command: PreviewRevert | Revert | UndoRevert, turn: Turn, queue: TurnQueue
) -> list[PreviewRow] | RevertReport:
    if queue.busy:
        raise RevertError("The agent is at work in this folder. Stop it, or wait, first.")
    await queue.contents.read_saved()  # another kernel may have reverted
    later = _changed_later(queue, turn)
    match command:
        case PreviewRevert():
            return await queue.tracking.run(lambda tracker: tracker.preview_revert(turn, later))
        case Revert(paths=paths):
            report = await queue.tracking.run(lambda tracker: tracker.revert(turn, paths, later))
        case UndoRevert(paths=paths):
            report = await queue.tracking.run(lambda tracker: tracker.undo_revert(turn, paths))
    if report.restored:
        header = queue.header
        header.notes_for_agent = [*header.notes_for_agent, f"The user did this: {report}"]
    queue.contents.save(turn)
    queue.turn_changed(turn)
    return report


def _changed_later(queue: TurnQueue, turn: Turn) -> dict[str, int]:
    """For each file that a later turn has changed, the number of the last such turn."""
    position = queue.number_of(turn)
    return {
        path: number
        for number, later in enumerate(queue.turns[position:], position + 1)
        for change in later.changes
        for path in (change.path, change.old_path)
        if path and not change.reverted
    }


def _signed_in() -> str:
    account = sign_in(find_claude(load_settings().claude))
    return ". ".join(filter(None, [account.how, account.warning]))
