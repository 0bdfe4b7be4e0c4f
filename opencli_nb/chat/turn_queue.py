"""Running a chat's turns, one after another, and keeping its process between them.

Messages wait here and not in `claude`, which would merge them and run them even after a stop.
A turn that `claude` starts by itself is under way already, so it goes ahead of them. A message that
steers waits here too, until the running turn is between two steps.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from opencli_nb.agent import runner
from opencli_nb.agent.launch import require_sandbox
from opencli_nb.agent.modes import NEED_SANDBOX, check_mode
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.contents import Contents, cut_short
from opencli_nb.chat.following import Follower
from opencli_nb.chat.late_changes import LateChanges
from opencli_nb.chat.model_use import ModelUse
from opencli_nb.chat.moved_folder import follow_folder
from opencli_nb.chat.notebook_work import NotebookWork
from opencli_nb.chat.protocol import Send, TurnEnded
from opencli_nb.chat.setup import Setup
from opencli_nb.chat.turn_runner import Job, TurnRunner
from opencli_nb.conversation.model import Mode, Replaced, Step, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.conversation.requests import CellPreview, Grant
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

_LOST_FUNCTIONS = "The user's Python program is not attached now, so this chat lacks: {names}."
_NEEDS_ITS_OWN_TURN = (
    "That message waits for its own turn. Slash commands, typed answers and recorded chats "
    "cannot be steered."
)


class TurnQueue(TurnRunner):
    def __init__(
        self, contents: Contents, setup: Setup, kernel_tools: Callable[[Setup], list[PythonTool]]
    ) -> None:
        super().__init__(contents.header, contents.turns, setup)
        self.contents = contents
        self.follower = Follower(contents, self.connection, is_busy=lambda: self.busy)
        self.model_use = ModelUse(contents, self.connection)
        self.between_turns = asyncio.Lock()  # no turn begins while someone else holds it
        self.jobs: dict[str, Job] = {}  # by turn
        self.lent_for: dict[str, Setup] = {}  # by turn, if its sender has functions of its own
        self._own_setup = setup
        self._usual_setup = setup
        self._kernel_tools = kernel_tools
        self._queue: deque[Job] = deque()
        self._current: Job | None = None  # from its preparation until it is saved
        self._steering: list[Job] = []  # those that have been sent into its turn
        self._warming: asyncio.Task[None] | None = None
        self._worker: asyncio.Task[None] | None = None
        self._late = LateChanges(self, contents)
        self._idle: asyncio.TimerHandle | None = None
        self.notebooks = NotebookWork(
            contents,
            self.gate,
            setup.kernel,
            turn_that_edits=lambda edits: self.connection.stream.turn_that_edits(edits),
            is_awaited=lambda: any(job and job.awaited for job in (self._current, *self._queue)),
            show_activity=lambda words: self.connection.stream.show(words),
        )

    @property
    def busy(self) -> bool:
        return bool(self._current or self._queue)

    @property
    def has_begun(self) -> bool:
        return self._current is not None

    @property
    def has_process(self) -> bool:
        """Also while one is being started, or cleared up after."""
        tasks = (self._warming, self._late.look)
        return self.connection.in_use or any(task and not task.done() for task in tasks)

    def stand_by(self, lent: Setup | None) -> None:
        """Take this setup, or else the chat's own, for turns that have none in `lent_for`."""
        is_in_use = self.setup is self._usual_setup
        self._usual_setup = lent or self._own_setup
        if is_in_use:
            self.setup = self._usual_setup
        if lent and lent.approve:
            runner.spawn(self.gate.put_waiting_to(lent.approve))

    def setup_for(self, turn_id: str) -> Setup:
        return self.lent_for.get(turn_id, self._usual_setup)

    def enqueue(self, message: Send, replaced: Sequence[Replaced] = ()) -> str:
        job = self.jobs[message.new_id] = Job.of(message)
        job.turn.replaced = list(replaced)
        job.turn.steers = message.steer and self.busy and self._can_steer(job)
        self._call_off_warming()
        self.header.title = self.header.title or title_from_prompt(message.prompt)
        self.header.last_active = self.header.last_active or time.time()
        job.turn = self.contents.place(job.turn)
        self.contents.save(job.turn)  # its sender may go now, and a restart must not lose it
        self._queue.append(job)
        self.turn_changed(job.turn)
        self.start_clock(job)
        self._wake()
        return job.turn.id

    def steer(self, turn_id: str) -> None:
        job = self.jobs.get(turn_id)
        if not job or job not in self._queue:
            return  # it has begun
        if not self._can_steer(job):
            raise OpencliError(_NEEDS_ITS_OWN_TURN)
        job.turn.steers = True
        self.turn_changed(job.turn)

    def set_mode(self, mode: Mode) -> None:
        if check_mode(mode) in NEED_SANDBOX and self.gate.process.confined is False:
            require_sandbox(mode, self.setup.kernel.environment().variables)
        if mode == "plan" != self.header.mode:
            self.header.mode_before_plan = self.header.mode
        self.contents.update(mode=mode)
        self.gate.settle_pending()

    def withdraw(self, turn: Turn) -> bool:
        job = self.jobs.get(turn.id)
        if turn.replaced and (turn.is_unsent or job in self._queue):
            raise OpencliError("That message has replaced others. Retry it, or bring them back.")
        if job and job in self._queue and turn.prompt:
            self._queue.remove(job)
            turn.status = "stopped"
            self.resolve(job)
        elif not turn.is_unsent:
            return False
        self.contents.discard(turn)
        return True

    def stop(self, turn_id: str | None = None, *, as_done: bool = False) -> list[str]:
        """Stop one turn, or everything, and say which. Queued messages stay, unsent."""
        if self._current and any(job.turn.id == turn_id for job in self._steering):
            turn_id = self._current.turn.id
        unfinished = [job for job in (self._current, *self._queue) if job]
        chosen = [job for job in unfinished if turn_id in (None, job.turn.id)]
        if turn_id is None and self.connection.stream.tasks and not self.connection.exchange:
            runner.spawn(self.connection.end())
        if as_done and self._current:
            self._current.has_done_enough = True
        for job in chosen:
            self.stop_job(job)
        return [job.turn.id for job in chosen]

    def stop_job(self, job: Job) -> None:
        super().stop_job(job)
        if job in self._queue and job.turn.prompt:
            self._queue.remove(job)
            self._leave_unsent(job)

    async def close(self, *, is_cut_off: bool = False) -> None:
        self._call_off_warming()
        if self._current and not self._current.stopping and not self._current.over.is_set():
            self._current.is_cut_off = is_cut_off
        self.stop()
        if tasks := [task for task in (self._warming, self._worker) if task]:
            await asyncio.wait(tasks)
        await self.connection.end()
        await self.notebooks.tools.kernels.end()
        if self._late.look:
            await self._late.look

    def rest(self) -> None:
        self._call_off_warming()
        self._end_when_idle(0)

    def warm(self) -> asyncio.Task[None]:
        """Start ahead of the first message. That message reports any failure."""
        if not self._warming or self._warming.done() or self._warming.cancelling():
            self._warming = runner.spawn(self._warm())
            self._warming.add_done_callback(lambda _: self.state_changed())
        return self._warming

    # What a chat adds to the course of a turn

    def kernel_tools(self) -> list[PythonTool]:
        return self._kernel_tools(self.setup)

    def notebook_tools(self) -> list[PythonTool]:
        if replayer := self.setup.replayer:
            tools = self.notebooks.offered(may_read=False)
            return replayer.cells.watching(tools, self.notebooks.notebook_named)
        is_ordinary = not self.setup.limits.in_one_turn
        return self.notebooks.offered(may_read=is_ordinary and self.notebook is not None)

    async def preview_cells(self, call: ToolCall) -> list[CellPreview]:
        return await self.notebooks.tools.preview(call)

    def grant(self, grants: Sequence[Grant]) -> None:
        super().grant(grants)
        self.contents.save()
        self.state_changed()

    def state_changed(self) -> None:
        self.contents.changed()

    def step_changed(self, turn: Turn, step: Step) -> None:
        self.contents.step_changed(turn, step)
        if turn.finished and not step.parent and step.status != "running":
            self.contents.save(turn)  # its subagent has reported

    def turn_changed(self, turn: Turn) -> None:
        self.contents.turn_changed(turn)

    def turn_sent(self, turn: Turn) -> None:
        self.contents.touch(turn)

    def must_fork(self) -> bool:
        return self.follower.must_fork()

    async def session_to_resume(self) -> str | None:
        return await self.follower.session_to_resume()

    def session_began(self, session_id: str, *, is_copy: bool) -> None:
        self.contents.use_session(session_id, is_copy=is_copy)

    def turn_began_unprompted(self) -> Job:
        job = Job.of(Send(""))
        job.turn.status = "running"
        job.turn.started = time.time()
        job.turn.running_in = self.kind
        self.jobs[job.turn.id] = job
        self._queue_first(job)
        self.contents.insert(job.turn)
        self._wake()
        return job

    async def messages_to_steer(self) -> list[Turn]:
        if self._current is not self.connection.exchange:  # the turn before is still being saved
            return []
        jobs = [job for job in self._queue if job.turn.steers and self._can_steer(job)]
        for job in jobs:
            self._queue.remove(job)
            self._steering.append(job)
            self.gate.someone_can_answer |= job.message.attended
        for job in jobs:
            await self.notebooks.before_message(job.turn, job.message.focus)
        return [job.turn for job in jobs]

    def message_went_in(self, message: Turn) -> None:
        assert self._current
        self.jobs[message.id].joined = self._current.turn.id
        self.contents.remove(message)  # its saved copy stays until that turn is saved with it

    def gives_way(self, job: Job) -> bool:
        if not self._queue or self._queue[0].turn.prompt:
            return False
        job.turn.status = "queued"
        job.preparing = None
        self._queue_first(job)
        return True

    def connected(self, starting: asyncio.Task[None]) -> None:
        super().connected(starting)
        self._end_when_idle()

    def process_ended(self) -> None:
        if runner.python_is_exiting():
            self.stop()  # `claude` was ended for that, and what waits must stay unsent
        elif (self.tracking.has_loose_ends or self.connection.stream.unreported) and not self.busy:
            self._late.look_after_process()
        if not self.busy:
            self._end_when_idle()

    async def prepare(self, job: Job) -> bool:
        self.setup = self.setup_for(job.turn.id)
        if self.header.lent and not self.setup.has_functions:
            note = _LOST_FUNCTIONS.format(names=", ".join(self.header.lent))
            self.header.notes_for_agent = list(dict.fromkeys([*self.header.notes_for_agent, note]))
        await self.follower.take_over()
        await follow_folder(self.contents)
        await self.notebooks.before_message(job.turn, job.message.focus)
        self.contents.forget_trust()
        self.setup.supervisor.before_turn(self.header)
        return await super().prepare(job)

    async def settle(self, job: Job) -> None:
        self.lent_for.pop(job.turn.id, None)
        if runner.python_is_exiting():
            # No thread can start now. Whoever opens the chat next finds the turn's changes.
            self.contents.touch(cut_short(job.turn))
            return
        if any(not steered.joined for steered in self._steering):
            await self.connection.end()  # it would run them by itself
        await super().settle(job)
        self._late.hand_on(job.turn)
        if not self.setup.has_functions:
            self.header.lent = []  # both the person and the agent have now been told
        self.notebooks.after_turn(job.turn)
        ran = job.over.is_set()
        self.header.unseen = not job.awaited
        self.contents.touch(job.turn)
        if ran:
            await self.tracking.attempt(lambda tracker: tracker.saved())
        if self.tracking.needs_audit:
            self._late.audit(job.turn)
        self.contents.events.tell(TurnEnded(job.turn))
        self.setup.supervisor.after_turn(self.header, job.turn)
        if ran and job.turn.status == "done" and not job.message.verbatim:
            await self.model_use.after_command(job.turn.prompt)
        if ran:
            runner.spawn(self.model_use.look())
        if ran and not job.message.allowed:
            await self.follower.after_message(job.turn)

    async def _work(self) -> None:
        while self._queue:
            async with self.between_turns:
                if runner.python_is_exiting():
                    self.stop()  # so that what waits stays unsent
                if not self._queue:
                    break
                job = self._current = self._queue.popleft()
            try:
                await self.run(job)
                if job not in self._queue:
                    await self.settle(job)
            except Exception as fault:
                self.break_down(job, fault)
            self._current = None
            self.turn_changed(job.turn)
            self._resolve_steering()
            if job.turn.finished and not job.outcome.done():
                self.resolve(job)
        self._end_when_idle()

    def _can_steer(self, job: Job) -> bool:
        """A command, a typed answer, an allowance and a recording each need a whole turn."""
        message = job.message
        has_schema = message.schema or (self._current and self._current.message.schema)
        is_special = has_schema or message.allowed or message.verbatim or self.setup.replayer
        return bool(message.prompt) and not message.prompt.startswith("/") and not is_special

    def _resolve_steering(self) -> None:
        for job in self._steering:
            self.lent_for.pop(job.turn.id, None)
            if job.joined:
                self.contents.discard(job.turn)
                self.resolve(job)
            else:
                self._leave_unsent(job)
        self._steering = []

    def _leave_unsent(self, job: Job) -> None:
        job.turn.status = "stopped"
        job.turn.steers = False
        self.contents.save(job.turn)
        self.turn_changed(job.turn)
        self.resolve(job)

    def _wake(self) -> None:
        if not self._worker or self._worker.done():
            self._worker = runner.spawn(self._work())

    def _queue_first(self, job: Job) -> None:
        unprompted = sum(not other.turn.prompt for other in self._queue)
        self._queue.insert(unprompted, job)

    async def _warm(self) -> None:
        replayer = self.setup.replayer
        if self.busy or self.connection.process or (replayer and not replayer.live):
            return
        if self.between_turns.locked():
            return
        if not self.contents.is_ours:
            return
        runner.spawn(self.tracking.attempt(lambda tracker: tracker.prepare()))
        if self.follower.held_elsewhere():
            return
        await self.follower.catch_up()
        with swallowing(OpencliError, OSError):
            await self.connect(None)
            runner.spawn(self.model_use.look())

    def _call_off_warming(self) -> None:
        """Else it could start a process after a close, or replace the one that a turn is using."""
        if self._warming:
            self._warming.cancel()

    def _end_when_idle(self, seconds: float | None = None) -> None:
        def end() -> None:
            if self.connection.stream.tasks or self.gate.waiting:
                self._end_when_idle()
            elif not self.busy:
                runner.spawn(self.connection.end())

        if self._idle:
            self._idle.cancel()
        if not self.connection.process and self.notebooks.tools.kernels:
            runner.spawn(self.notebooks.tools.kernels.end())
        if self.connection.process or (self.connection.in_use and seconds is not None):
            wait = self.settings.idle_minutes * 60 if seconds is None else seconds
            self._idle = asyncio.get_running_loop().call_later(wait, end)
