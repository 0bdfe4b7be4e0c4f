"""Taking one turn, from its message to its outcome. Chats and errands both build on this."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Approve, Gate
from opencli_nb.agent.connection import Connection, Exchange, Keeper
from opencli_nb.agent.launch import Launch, plan_launch
from opencli_nb.agent.modes import Allowances, Policy
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.agent.spend import Response
from opencli_nb.cells import labs
from opencli_nb.chat.change_tracking import ChangeTracking
from opencli_nb.chat.holding import keep_below
from opencli_nb.chat.protocol import Send, TurnOutcome
from opencli_nb.chat.setup import Setup, Span
from opencli_nb.config.settings import Settings, load_settings, standing_secrets
from opencli_nb.config.trust import is_trusted
from opencli_nb.conversation.model import Json, Mode, OwnerKind, Turn
from opencli_nb.conversation.pricing import add_response
from opencli_nb.conversation.requests import CellPreview, Grant
from opencli_nb.conversation.tools import KERNEL_PREFIX, KERNEL_RUN, ToolCall
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.private_files import inherit_sharing
from opencli_nb.logs import log
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.departments import departments
from opencli_nb.transcripts.subagent_output import subagents_output

if TYPE_CHECKING:
    from opencli_nb.recording.mismatch import Mismatch

_MOST_OBJECTIONS = 3  # Claude Code gives up at the fifth value, and would not say what was wrong


def _uncancellable() -> Future[TurnOutcome]:
    future: Future[TurnOutcome] = Future()
    future.set_running_or_notify_cancel()
    return future


@dataclass(eq=False, kw_only=True)
class Job(Exchange):
    """A turn together with what is needed to run it."""

    message: Send
    outcome: Future[TurnOutcome] = field(default_factory=_uncancellable)
    awaited: bool = False  # someone is waiting, so the answer will be seen
    stopping: bool = False
    timed_out: bool = False
    is_cut_off: bool = False  # it is stopped because its owner is ending
    has_done_enough: bool = False  # so it counts as done, though it is interrupted
    preparing: asyncio.Task[bool] | None = None  # cancelled by a stop, as nothing has been sent
    matched: Json = field(default_factory=dict)  # what must be equal for a recorded turn to fit
    joined: str | None = None  # the turn that its message went into
    objections: int = 0  # to values that the agent gave for its schema

    @classmethod
    def of(cls, message: Send) -> Job:
        turn = Turn(id=message.new_id, prompt=message.prompt, status="queued")
        turn.attachments = message.attachments
        turn.schema = message.schema
        turn.wrapped = message.wrapped
        return cls(turn, message=message)


class TurnRunner(Keeper):
    """Lives on the runner. It is the gate's `Authority`."""

    entrypoint = ""  # with which Claude Code marks the transcripts, if not the SDK's

    def __init__(self, header: ChatHeader, turns: list[Turn], setup: Setup) -> None:
        self.header = header
        self.turns = turns
        self.setup = setup
        self.tracking = ChangeTracking(header.id, self.policy, self._cell_times)
        self._kernel = setup.kernel
        self.others_cell_times: Callable[[], Sequence[Span]] = list
        self.gate = Gate(self, self.tracking)
        self.connection = Connection(self.gate, self)
        self.spent = 0.0
        self.notebook = setup.kernel.notebook_path()
        self._environment = setup.kernel.environment()
        self.settings = Settings()  # as they were at the latest launch
        self._standing_secrets: list[str] = []
        self._message_waits_for_reset = False

    @property
    def kind(self) -> OwnerKind:
        return self._kernel.kind

    def policy(self) -> Policy:
        header = self.header
        waits = header.wait_for_reset or self._message_waits_for_reset
        return Policy(
            mode=header.mode,
            mode_before_plan=header.mode_before_plan,
            folder=Path(header.folder),
            read_folders=[*map(Path, header.read_folders)],
            grants=header.grants,
            secrets=[*self._standing_secrets, *header.secrets],
            notebook=self.notebook,
            chosen_notebook=Path(header.notebook) if header.notebook else None,
            environment=self._environment,
            python=header.python,
            limits=replace(self.setup.limits, waits_for_reset=waits),
        )

    def approver(self) -> Approve | None:
        return self.setup.approve

    def grant(self, grants: Sequence[Grant]) -> None:
        self.header.grants = list(dict.fromkeys([*self.header.grants, *grants]))

    def open_notebooks(self) -> list[Path]:
        return labs.open_notebooks()

    def unsaved_files(self) -> list[Path]:
        return labs.unsaved_files()

    async def objection_to(self, value: Json) -> str:
        job = self.connection.exchange
        if not isinstance(job, Job) or job.objections >= _MOST_OBJECTIONS:
            return ""
        objection = await self.setup.objection_to(job.turn.id, value)
        job.objections += bool(objection)
        return objection

    # A chat has more to do than an errand at each of these.

    def kernel_tools(self) -> list[PythonTool]:
        return []

    def notebook_tools(self) -> list[PythonTool]:
        return []

    async def preview_cells(self, call: ToolCall) -> list[CellPreview]:
        return []

    def set_mode(self, mode: Mode) -> None: ...

    def turn_changed(self, turn: Turn) -> None: ...

    def turn_sent(self, turn: Turn) -> None: ...

    def gives_way(self, job: Job) -> bool:
        return False

    # The course of a turn

    def start_clock(self, job: Job) -> None:
        """It runs here, as the thread that waits for the turn may be running one of its tools."""
        timeout = job.message.timeout
        if timeout is not None:
            clock = runner.spawn(self._stop_after(job, timeout))
            job.outcome.add_done_callback(lambda _: clock.cancel())

    async def _stop_after(self, job: Job, timeout: float) -> None:
        left = timeout
        while left > 0:
            await asyncio.sleep(left)
            # The time starts afresh at a reset that the turn has waited for.
            left = self.connection.stream.plan.waits_until + timeout - time.time()
        if not job.turn.finished and not job.over.is_set():
            job.timed_out = True
            job.turn.error = f"The turn took over {timeout:g} s and was stopped. Raise `timeout`."
            self.stop_job(job)

    def stop_job(self, job: Job) -> None:
        if job.stopping or job.over.is_set():
            return
        job.stopping = True
        if job is self.connection.exchange:
            runner.spawn(self.connection.interrupt(job))
        elif job.preparing:
            job.preparing.cancel()

    async def run(self, job: Job) -> None:
        turn = job.turn
        try:
            if turn.prompt:
                turn.status = "running"
                turn.started = time.time()
                turn.running_in = self.kind
                turn.steers = False
                turn.plans = self.header.mode == "plan"
                self.turn_changed(turn)
                job.preparing = asyncio.create_task(self.prepare(job))
                if not await job.preparing or job.stopping or self.gives_way(job):
                    return
                await self._send(job)
            # While the model thinks.
            runner.spawn(self.tracking.attempt(lambda tracker: tracker.begin(turn.id)))
            self.turn_sent(turn)
            await job.over.wait()
        except asyncio.CancelledError:
            if not job.stopping:
                raise
        except Exception as error:  # whatever it is, the waiting caller must hear of it
            job.error = error

    async def prepare(self, job: Job) -> bool:
        """Get a process ready for the turn. False if it needs none, as when it is replayed."""
        self.gate.someone_can_answer = job.message.attended
        if self.setup.replayer and await self._replay(job):
            return False
        self.require_budget(self.setup)
        self._message_waits_for_reset = job.message.wait_for_reset
        await self.connect(job.message.schema)
        if ceiling := job.message.ceiling or self.setup.limits.ceiling:
            waits = self.header.wait_for_reset
            await keep_below(ceiling, job.turn, self.connection.stream, waits=waits)
        return True

    def require_budget(self, setup: Setup) -> None:
        budget = setup.limits.budget_usd
        if budget is not None and self.spent >= budget:
            raise OpencliError(f"The budget of ${budget:g} is spent. Raise `budget_usd` to go on.")

    def launch_is_quick(self) -> bool:
        """The first looks for programs, and a kernel with no page asks its server."""
        if self.connection.process is None:
            return False
        return self.kind != "kernel" or self.notebook in self.open_notebooks()

    async def connect(self, schema: Json | None) -> None:
        is_quick = self.launch_is_quick()
        launch = self.launch(schema) if is_quick else await asyncio.to_thread(self.launch, schema)
        if self.connection.keeps(launch, self.header.session_id):
            return  # without a pause, in which views would draw ahead of the message
        starting = runner.spawn(self.connection.ensure(launch, self.header.session_id, self.spent))
        starting.add_done_callback(self.connected)
        await asyncio.shield(starting)

    def connected(self, starting: asyncio.Task[None]) -> None:
        if not starting.cancelled() and (error := starting.exception()):
            log.debug("Claude Code did not start", exc_info=error)  # after a stop, nobody waits

    def launch(self, schema: Json | None) -> Launch:
        """Read afresh for each turn, so that a changed setting or department counts at once."""
        settings = self.settings = load_settings()
        self.notebook = self.setup.kernel.notebook_path()  # it may have been renamed
        self._environment = self.setup.kernel.environment()
        self._standing_secrets = standing_secrets(settings)
        policy = self.gate.policy
        if schema or self.setup.replayer:  # so that the turn ends with its subagents' work
            policy = replace(policy, limits=replace(policy.limits, in_one_turn=True))
        return plan_launch(
            policy,
            claude=settings.claude,
            model=self.header.model,
            effort=self.header.effort,
            instructions=self._instructions(),
            trusted=is_trusted(policy.folder),
            schema=schema,
            tools={
                "kernel": self.kernel_tools(),
                "python": self.setup.python_tools,
                "notebook": self.notebook_tools(),
            },
            entrypoint=self.entrypoint,
        )

    async def settle(self, job: Job) -> None:
        """Give the turn its changes and its status, and record it."""
        turn = job.turn
        ran = job.over.is_set()
        self.connection.stream.plan.waits_until = 0
        if ran and job.stopping and self.connection.stream.tasks:
            await self.connection.end()  # a task that is merely stopped starts a turn to say so
        if ran:
            await self.tracking.finish(turn, self.header.session_id, self.number_of(turn))
        if self.setup.replayer and self.tracking.needs_audit:  # a recording cannot be added to
            await self.tracking.audit(turn, self.header.session_id, self.number_of(turn))
        inherit_sharing(turn, self.turns)
        if not turn.replayed:
            await self.count_unreported(turn)
            self.spent += turn.usage.cost_usd or 0
            turn.duration = time.time() - (turn.started or time.time())
        self._conclude(job)
        if ran and self.setup.replayer:
            python = self.policy().chosen_python
            facts = {
                "cli_version": self.connection.version,
                "other_python": None if python.is_creators else python.prefix or python.interpreter,
            }
            await asyncio.to_thread(self.setup.replayer.record, turn, job.matched, facts)

    async def count_unreported(self, turn: Turn) -> None:
        """Add what a process that has ended spent after its last result, at list prices."""
        stream = self.connection.stream
        if responses := stream.uncounted:
            stream.uncounted = []
            await asyncio.to_thread(_add_responses, turn, responses, self.header.session_id)

    def break_down(self, job: Job, fault: Exception) -> None:
        """Not even a fault of ours may strand those who wait."""
        log.error("A turn broke down", exc_info=fault)
        job.turn.status = "failed"
        job.turn.running_in = None
        job.turn.error = repr(fault)

    def resolve(self, job: Job) -> None:
        outcome = TurnOutcome(
            session_id=self.header.session_id if job.over.is_set() else None,
            timed_out=job.timed_out,
            could_not_replay=isinstance(job.error, ReplayError),
            joined=job.joined,
        )
        job.outcome.set_result(outcome)

    def number_of(self, turn: Turn) -> int:
        return next(number for number, other in enumerate(self.turns, 1) if other is turn)

    async def _replay(self, job: Job) -> bool:
        """False if it must run live. Recorded code runs in the kernel only as the gate permits."""

        def approve_code(code: str) -> bool:
            return runner.submit(self.gate.permits(KERNEL_RUN, {"code": code})).result()

        def run_code(code: str) -> None:
            served = {KERNEL_PREFIX + tool.name: tool for tool in self.kernel_tools()}
            runner.submit(served[KERNEL_RUN].run({"code": code})).result()

        def may_go_live(mismatch: Mismatch) -> bool:
            async def ask() -> bool:  # on the runner, so that a stop cannot slip in between
                return not job.stopping and await self.gate.person_allows(mismatch.request())

            return runner.submit(ask()).result()

        setup = self.setup
        assert setup.replayer
        job.matched = {
            "mode": self.header.mode,
            "model": self.header.model,
            "instructions": self._instructions(),
            "system_prompt": None,  # part of the format, though no specialist is recorded
            "schema": job.message.schema,
            "kernel": setup.offers_kernel,
            "tools": [[tool.name, tool.description, tool.input_schema] for tool in setup.functions],
        }
        if self.header.effort:  # only then, so that recordings from before it still match
            job.matched["effort"] = self.header.effort
        if self.header.notebook_tools:
            job.matched["notebook"] = self.header.notebook or True
        approve = approve_code if setup.offers_kernel else None
        ask = may_go_live if job.message.attended else None
        arguments = job.turn, job.matched, approve, run_code, setup.python_tools, ask
        replaying = asyncio.ensure_future(asyncio.to_thread(setup.replayer.replay, *arguments))
        try:
            return await asyncio.shield(replaying)
        except asyncio.CancelledError:  # a thread cannot be stopped, and it is writing files
            self.gate.dismiss_pending()
            await asyncio.gather(replaying, return_exceptions=True)
            raise

    async def _send(self, job: Job) -> None:
        notes: list[str] = []
        is_command = job.turn.prompt.startswith("/") and not job.message.verbatim
        if not is_command and self.connection.process:  # a built-in command would drop them
            notes = self.header.notes_for_agent
            self.header.notes_for_agent = []
        self.gate.allowances = Allowances(job.message.allowed)
        await self.connection.send(job, notes, verbatim=job.message.verbatim)

    def _conclude(self, job: Job) -> None:
        turn = job.turn
        if not job.is_cut_off:
            turn.running_in = None
        if job.stopping:
            turn.status = "done" if job.has_done_enough else "stopped"
            return
        if not job.error and (answer := self.setup.typed_answers.get(turn.id)):
            answer.read(turn)
            job.error = answer.error
        turn.status = "failed" if job.error else "done"
        if isinstance(job.error, OpencliError | OSError):
            turn.error = str(job.error)
        elif job.error:
            log.info("A turn failed", exc_info=job.error)
            turn.error = repr(job.error)

    def _cell_times(self) -> list[Span]:
        return [*self._kernel.cell_times(), *self.others_cell_times()]

    def _instructions(self) -> str:
        department = self.header.department
        known = departments() if department else []  # a chat outlives its department
        standing = next((other.instructions for other in known if other.name == department), "")
        return "\n\n".join(filter(None, [standing, self.header.instructions]))


def _add_responses(turn: Turn, responses: list[Response], session_id: str | None) -> None:
    from opencli_nb.transcripts.prices import Prices

    prices = Prices()
    written = subagents_output(session_id) if session_id else {}
    for model, tokens, response_id in responses:
        output = max(tokens.output_tokens, written.get(response_id, 0))
        whole = tokens._replace(output_tokens=output)
        add_response(turn.usage, whole, prices.rates(model), time.time())
