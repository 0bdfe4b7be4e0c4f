"""Running a chat's turns, one after another, on the runner.

Messages wait here and not in `claude`, which would merge them and run them even after a stop.
A turn that `claude` starts by itself is under way already, so it goes ahead of them.
"""

from __future__ import annotations

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.launch import require_sandbox
from opencli_nb.agent.modes import NEED_SANDBOX, Policy
from opencli_nb.agent.stream import Stream
from opencli_nb.chat.bookkeeping import Bookkeeping
from opencli_nb.chat.connection import Connection
from opencli_nb.chat.following import adopt, turns_taken_elsewhere
from opencli_nb.chat.host import current_host
from opencli_nb.chat.job import Job
from opencli_nb.chat.setup import Setup
from opencli_nb.chat.state import State
from opencli_nb.chat.surroundings import after_message, look_again
from opencli_nb.conversation.attachment_blocks import content_blocks
from opencli_nb.conversation.model import Json, Mode, Step, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import inherit_sharing
from opencli_nb.recording.notices import is_notice

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat

_INTERRUPT_TRIES, _INTERRUPT_SECONDS = 10, 0.3
_tasks: set[asyncio.Task[None]] = set()  # the loop itself keeps only weak references


class Driver:
    def __init__(self, chat: Chat, state: State, policy: Policy, setup: Setup) -> None:
        self.chat, self.state, self.setup = chat, state, setup
        self.books = Bookkeeping(policy, state.header.id)
        self.gate = Gate(policy, self.books, self._approvals_changed)
        self.stream = Stream(self.gate, self._step_changed, state.changed)
        self.stream.todos = next((turn.todos for turn in reversed(state.turns) if turn.todos), [])
        for turn in state.turns:
            self.stream.fallbacks.follow(turn)
        self.connection = Connection(state, self.gate, self._on_message, self._on_end)
        self.queue: deque[Job] = deque()
        self.jobs: dict[str, Job] = {}  # by turn
        self.current: Job | None = None  # from its preparation until it is saved
        self.spent = 0.0
        self._speaking: Job | None = None  # the one that `claude` is in
        self._warming: asyncio.Task[None] | None = None
        self._worker: asyncio.Task[None] | None = None
        self._last_look: asyncio.Task[None] | None = None
        self._idle: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return bool(self.current or self.queue)

    def set_mode(self, mode: Mode) -> None:
        if mode in NEED_SANDBOX and self.gate.policy.confined is False:
            require_sandbox(mode)
        self.gate.policy.mode = mode
        self.gate.settle_pending()
        self.state.update({"mode": mode})

    def set_folder(self, folder: Path) -> None:
        state = self.state
        if folder == state.folder:
            return
        if not folder.is_dir():
            raise OpencliError(missing_folder(folder))
        begun = any(turn.steps or not turn.finished for turn in state.turns)
        if (begun or self.setup.replayer) and state.folder.is_dir():
            raise OpencliError("A chat keeps its folder once it has begun. Start a new chat there.")
        self.gate.policy.folder = folder
        state.update({"folder": str(folder)})

    def enqueue(self, job: Job) -> None:
        header = self.state.header
        self._call_off_warming()
        if self.gate.policy.profile.separate_turns:
            self.state.turns[:] = [turn for turn in self.state.turns if not turn.finished]
            self.jobs = {turn.id: self.jobs[turn.id] for turn in self.state.turns}
            header.earlier_session_ids.clear()
        header.title = header.title or title_from_prompt(job.record.prompt)
        self.state.turns.append(job.record)
        if self.busy:
            self._save_waiting(job)
        self.queue.append(job)
        self.jobs[job.record.id] = job
        self.state.turn_changed(job.record)
        if job.timeout is not None:
            timer = asyncio.get_running_loop().call_later(job.timeout, self._expire, job)
            job.future.add_done_callback(lambda _: timer.cancel())
        self._wake()

    def withdraw(self, job: Job) -> bool:
        if job in self.queue and job.record.prompt:
            self.queue.remove(job)
            job.record.status = "stopped"
            job.future.set_result(None)
        elif not self.state.confirm_unsent(job.record):
            return False
        self.state.discard(job.record)
        return True

    def stop(self, job: Job | None = None) -> list[Job]:
        """Stop one turn, or everything, and say which. Queued messages stay, unsent."""
        chosen = [each for each in (self.current, *self.queue) if each and job in (None, each)]
        if job is None and self.stream.tasks and not self._speaking:
            spawn(self.connection.end())
        for each in chosen:
            if each.stopping or each.over.is_set():
                continue
            each.stopping = True
            if each is self._speaking:
                spawn(self._interrupt(each))
            elif each.preparing:
                each.preparing.cancel()
            elif each is not self.current:
                self._leave_unsent(each)
        return chosen

    def end_early(self) -> None:
        """End the running turn as done, for it has done what it was for."""
        if job := self.current:
            job.has_done_enough = True
        self.stop()

    async def close(self) -> None:
        self._call_off_warming()
        self.stop()
        if tasks := [task for task in (self._warming, self._worker) if task]:
            await asyncio.wait(tasks)
        await self.connection.end()
        if self._last_look:
            await self._last_look

    def rest(self) -> None:
        self._call_off_warming()
        self._end_when_idle(0)

    def warm(self) -> asyncio.Task[None]:
        """Start ahead of the first message. That message reports any failure."""
        if not self._warming or self._warming.done() or self._warming.cancelling():
            self._warming = spawn(self._warm())
        return self._warming

    async def catch_up(self) -> None:
        """Show what the conversation has gained elsewhere, while no process of ours holds it."""
        if self.gate.policy.profile.background:
            return
        await look_again(self.state)
        if self.connection.process:
            return
        if not self.busy:
            await self.state.read_saved(idle=True)
        turns = await asyncio.to_thread(turns_taken_elsewhere, self.state.header)
        if not self.connection.in_use and not self.busy:  # ours would pass for another
            adopt(self.state, turns, still_live=self.connection.note_other_holders())

    async def _warm(self) -> None:
        replayer = self.setup.replayer
        if self.busy or self.connection.process or (replayer and not replayer.live):
            return
        spawn(self.books.prepare())
        # Resuming would mark a conversation as live, though it is only being looked at.
        only_looked_at = self.state.turns and not self.state.saved
        if not only_looked_at and not self.connection.held_elsewhere():
            await self.catch_up()
            with suppress(OpencliError, OSError):
                await self._connect(None)

    def _call_off_warming(self) -> None:
        """Else it could start a process after a close, or replace the one that a turn is using."""
        if self._warming:
            self._warming.cancel()

    async def _connect(self, schema: Json | None) -> None:
        def started(task: asyncio.Task[None]) -> None:
            _ = task.cancelled() or task.exception()  # after a stop, nobody else collects it
            self._end_when_idle()

        self.gate.policy.grants = self.state.header.grants
        launch = await asyncio.to_thread(self.setup.launch, self.chat, self.gate.policy, schema)
        starting = spawn(self.connection.ensure(launch, self.setup.budget, self.spent))
        starting.add_done_callback(started)
        await asyncio.shield(starting)

    def _save_waiting(self, job: Job) -> None:
        """A restart must not lose a message that waits, nor the one that it waits for."""
        ahead = (self.current or self.queue[0]).record
        unsaved = [] if ahead.steps else [ahead]
        self.state.save(*unsaved, job.record)

    def _leave_unsent(self, job: Job) -> None:
        self.queue.remove(job)
        job.record.status = "stopped"
        self.state.save(job.record)
        self.state.turn_changed(job.record)
        job.future.set_result(None)

    def _expire(self, job: Job) -> None:
        if not job.record.finished and not job.over.is_set():
            job.record.error = (
                f"The turn took over {job.timeout:g} s and was stopped. Raise `timeout`."
            )
            self.stop(job)

    def _wake(self) -> None:
        if not self._worker or self._worker.done():
            self._worker = spawn(self._work())

    async def _work(self) -> None:
        while self.queue:
            job = self.current = self.queue.popleft()
            try:
                async with AsyncExitStack() as held:
                    await self._run(job, held)
                    if self.state.withdrawn_elsewhere(job.record) and not job.over.is_set():
                        self._drop(job)
                        continue
                    if job not in self.queue:
                        await self._settle(job)
            except Exception as error:  # not even a fault of ours may strand those who wait
                job.error, job.record.status, job.record.error = error, "failed", repr(error)
            self.current = None
            self.state.turn_changed(job.record)
            if job.record.finished and not job.future.done():
                job.future.set_result(None)
        self._end_when_idle()

    def _drop(self, job: Job) -> None:
        """Another kernel withdrew the message while it waited here."""
        self.current = None
        job.record.status = "stopped"
        self.state.remove(job.record)
        job.future.set_result(None)

    async def _run(self, job: Job, held: AsyncExitStack) -> None:
        turn = job.record
        try:
            if turn.prompt:
                turn.status, turn.started = "running", time.time()
                self.state.turn_changed(turn)
                job.preparing = asyncio.create_task(self._prepare(job, held))
                if not await job.preparing or job.stopping:
                    return
                if self.queue and not self.queue[0].record.prompt:
                    turn.status, job.preparing = "queued", None
                    self._queue_first(job)
                    return
                await self._send(job)
            spawn(self.books.begin(turn))  # while the model thinks
            self.state.touch(turn)
            await job.over.wait()
        except asyncio.CancelledError:
            if not job.stopping:
                raise
        except Exception as error:  # whatever it is, the waiting caller must hear of it
            job.error = error

    async def _prepare(self, job: Job, held: AsyncExitStack) -> bool:
        """Get a process ready for the turn. False if it was replayed or withdrawn instead."""
        await held.enter_async_context(self.state.exclusive())
        if self.state.withdrawn_elsewhere(job.record):
            return False
        if not self.gate.policy.profile.background:
            await self.connection.take_over()
        current_host().before_turn(self.chat)
        self.gate.someone_can_answer = job.someone_can_answer
        if await self.setup.replay(self.chat, self.gate, job):
            return False
        budget = self.setup.budget
        if budget is not None and self.spent >= budget:
            raise OpencliError(f"The budget of ${budget:g} is spent. Raise `budget_usd` to go on.")
        await self._connect(job.schema.json_schema if job.schema else None)
        return True

    async def _send(self, job: Job) -> None:
        if not (process := self.connection.process):
            raise OpencliError("Claude Code ended unexpectedly. Send the message again.")
        content, policy = self._content(job.record), self.gate.policy
        self._open(job)
        policy.allow_once(job.allowed)
        await process.send(job.record.id, content, verbatim=policy.profile.verbatim)

    def _open(self, job: Job) -> None:
        self._speaking, self.gate.trouble = job, ""
        self.stream.sign_in_remedy = self.connection.sign_in_remedy
        self.stream.fallbacks.choose(self.state.header.model or "")
        self.stream.begin(job.record)

    def _queue_first(self, job: Job) -> None:
        self.queue.insert(sum(not other.record.prompt for other in self.queue), job)

    def _content(self, turn: Turn) -> list[Json]:
        header, notes = self.state.header, []
        is_command = turn.prompt.startswith("/") and not self.gate.policy.profile.verbatim
        if not is_command:  # a built-in command would drop them
            notes = [f"<notebook-note>{note}</notebook-note>" for note in header.notes_for_agent]
            header.notes_for_agent = []
        texts = [{"type": "text", "text": text} for text in (*notes, turn.prompt)]
        return content_blocks(turn.attachments) + texts

    async def _interrupt(self, job: Job) -> None:
        """Ask again and again, as an interrupt that overtakes its message is lost."""
        self.stream.stop()
        self.gate.dismiss_pending()
        for _ in range(_INTERRUPT_TRIES):
            if job.over.is_set() or not (process := self.connection.process):
                return
            with suppress(Exception):
                async with asyncio.timeout(_INTERRUPT_SECONDS):
                    await process.interrupt()
                    await job.over.wait()
        if not job.over.is_set():
            await self.connection.end()

    async def _settle(self, job: Job) -> None:
        turn, header = job.record, self.state.header
        ran = job.over.is_set()
        if ran and job.stopping and self.stream.tasks:
            await self.connection.end()  # a task that is merely stopped starts a turn to say so
        if ran:
            job.session_id = header.session_id
            number = next(n for n, other in enumerate(self.state.turns, 1) if other is turn)
            await self.books.finish(turn, header.session_id, number)
        inherit_sharing(turn, self.state.turns)
        self.spent += 0 if turn.replayed else turn.usage.cost_usd or 0
        self._conclude(job)
        if ran:
            version = self.connection.info.get("claude_code_version")
            await self.setup.record(self.chat, job, version)
        header.unseen = not job.awaited
        self.state.touch(turn)
        if ran:
            await self.books.saved()
        self._pass_on_notices(turn)
        current_host().after_turn(self.chat, turn)
        if ran and not job.allowed and not self.chat.background:
            await after_message(self.state, turn)

    def _pass_on_notices(self, turn: Turn) -> None:
        """Without a widget, the caller is warned. A background run reports in its own way."""
        if current_host().shows(self.chat):
            self.state.untold.drop()
            return
        if self.chat.background:
            return
        if turn.fallback_from:
            fallback = f"Claude Code fell back from {turn.fallback_from}, so {turn.model} answered."
            self.state.untold.add(fallback)
        if self.setup.replayer:
            for step in filter(is_notice, turn.steps):
                self.state.untold.add(step.text, once=step.status != "error")

    def _conclude(self, job: Job) -> None:
        turn = job.record
        if not turn.replayed:
            turn.duration = time.time() - (turn.started or time.time())
        if job.schema and not job.error and not job.stopping:
            try:
                job.value = job.schema.parse(turn.value)
            except Exception as error:  # users' own validators run here
                job.error = error
        if job.stopping:
            turn.status = "done" if job.has_done_enough else "stopped"
        else:
            turn.status = "failed" if job.error else "done"
        if job.error and not job.stopping:
            plain = isinstance(job.error, OpencliError | OSError)
            turn.error = str(job.error) if plain else repr(job.error)

    def _on_message(self, message: Json) -> None:
        if not self._speaking and message.get("subtype") == "init":
            self._open_unprompted()
        self.stream.handle(message)
        if self.stream.hopeless and not self.stream.stopping and self._speaking:
            self.stream.stop()
            spawn(self._interrupt(self._speaking))
        if message["type"] != "result" or not (job := self._speaking):
            return
        answered = message.get("user_message_uuids") or ()
        if job.record.prompt and message.get("origin") and job.record.id not in answered:
            return  # background work took its turn first; ours follows
        job.record.value = message.get("structured_output")
        failure = self.stream.failure(message) if message["is_error"] else self.gate.trouble
        self._close(job, failure)

    def _open_unprompted(self) -> None:
        turn = Turn(id=str(uuid.uuid4()), status="running", started=time.time())
        job = self.jobs[turn.id] = Job(turn)
        self._open(job)
        self._queue_first(job)
        self.state.insert(turn)
        self._wake()

    def _close(self, job: Job, failure: str) -> None:
        self.stream.end()
        job.error = OpencliError(failure) if failure else None
        self._speaking = None
        job.over.set()

    def _on_end(self, reason: str) -> None:
        if runner.python_is_exiting():
            self.stop()  # `claude` was ended for that, and what waits must stay unsent
        self.gate.dismiss_pending()
        self.stream.end(process_ended=True)
        if job := self._speaking:
            self._close(job, reason or "Claude Code was ended. The next message resumes the chat.")
        elif self.books.has_loose_ends and not self.busy:
            self._last_look = spawn(self._finish_background())
        if self._idle:
            self._idle.cancel()
        self.state.changed()

    async def _finish_background(self) -> None:
        """Work that outlasted its turn has ended with `claude`, and no turn will follow from it."""
        begun = [(n, turn) for n, turn in enumerate(self.state.turns, 1) if turn.steps]
        for number, turn in begun[-1:]:
            await self.books.finish_background(turn, self.state.header.session_id, number)
            inherit_sharing(turn, self.state.turns)
            self.state.save(turn)
            self.state.turn_changed(turn)
            await self.books.saved()

    def _end_when_idle(self, seconds: float | None = None) -> None:
        def end() -> None:
            if self.stream.tasks or self.gate.pending:
                self._end_when_idle()
            elif not self.busy:
                spawn(self.connection.end())

        if self._idle:
            self._idle.cancel()
        if self.connection.in_use:
            wait = self.setup.idle_seconds if seconds is None else seconds
            self._idle = asyncio.get_running_loop().call_later(wait, end)

    def _step_changed(self, turn: Turn, step: Step) -> None:
        self.state.step_changed(turn, step)
        if turn.finished and not step.parent and step.status != "running":
            self.state.save(turn)  # its subagent has reported

    def _approvals_changed(self) -> None:
        if not self.gate.pending:
            self.state.save()
        self.state.changed()


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task
