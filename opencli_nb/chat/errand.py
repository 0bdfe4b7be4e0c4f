"""The product's own runs: rows of `map`, tidying, the brief's summary and `verify`."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self

from opencli_nb.agent import runner
from opencli_nb.chat.composing import attachments_in_context, checked_prompt
from opencli_nb.chat.options import Options
from opencli_nb.chat.person import poll
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import Send
from opencli_nb.chat.setup import TypedAnswer
from opencli_nb.chat.turn_result import TurnResult
from opencli_nb.chat.turn_runner import Job, TurnRunner
from opencli_nb.conversation.details import AgentDetails
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT, Conversation
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.values.attachments import summarise
from opencli_nb.values.schemas import Schema


class Errand(TurnRunner):
    """One message at a time, as plain text. Nothing is saved or listed, and no person is asked.

    It is used from one thread, which is not the runner.
    """

    entrypoint = BACKGROUND_ENTRYPOINT

    def __init__(self, options: Options, program: Program) -> None:
        options = replace(options, limits=replace(options.limits, in_one_turn=True))
        options = program.supervisor.confine(options)
        folder = str(options.chosen_folder())
        mode = options.mode or "read"
        header = ChatHeader(id=uuid.uuid4().hex, folder=folder, mode=mode, **options.saved_fields())
        super().__init__(header, [], program.setup_for(options))
        self.setup.take(options, header, whole_answers=True)
        self.tracking.on = options.record is not None  # only a recording needs snapshots
        self.gate.ways_to_approve = "Pass `approve=`, or choose a mode that allows it."
        self._job: Job | None = None

    def send(
        self,
        prompt: str,
        *,
        attach: Mapping[str, object] | None = None,
        schema: Schema | None = None,
        timeout: float | None = None,
    ) -> TurnResult:
        message = Send(checked_prompt(prompt), timeout=timeout, verbatim=True)
        earlier = attachments_in_context(self.turns)
        recorded = self.setup.replayer is not None
        message.attachments = summarise(attach or {}, earlier=earlier, digests=recorded)
        answer = None
        if schema:
            message.schema = schema.json_schema
            message.wrapped = schema.wrapped
            answer = self.setup.typed_answers[message.new_id] = TypedAnswer(schema)
        job = self._job = Job.of(message)
        self.turns.append(job.turn)
        runner.submit(self._take(job))
        conversation = Conversation(folder=self.header.folder, turns=[job.turn])
        return TurnResult(job.turn, lambda: conversation, job.outcome, answer)

    def wait(self, turn: TurnResult) -> TurnResult:
        """Meanwhile the kernel runs the functions that the agent calls, and takes clicks."""
        poll(turn.future, partial(self.setup.kernel.serve, self.header.id))
        return turn

    def stop(self) -> None:
        if job := self._job:
            runner.call(self.stop_job, job)
            job.outcome.result()

    def start_afresh(self) -> None:
        """Forget the turns so far, but keep the process."""
        self.turns.clear()
        self.setup.typed_answers.clear()

    def describe(self) -> AgentDetails:
        async def started() -> AgentDetails:
            await self.connect(None)
            return await self.connection.details(context=False)

        return runner.submit(started()).result()

    def close(self) -> None:
        self.stop()
        runner.submit(self.connection.end()).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def session_to_resume(self) -> str | None:
        if len(self.turns) <= 1:
            self.header.session_id = None
        return self.header.session_id

    def session_began(self, session_id: str, *, is_copy: bool) -> None:
        self.header.session_id = session_id

    async def prepare(self, job: Job) -> bool:
        self.setup.supervisor.before_turn(None)
        if len(self.turns) == 1:
            await asyncio.shield(runner.spawn(self.connection.clear()))
        return await super().prepare(job)

    async def _take(self, job: Job) -> None:
        try:
            self.start_clock(job)
            await self.run(job)
            await self.settle(job)
            await self.tracking.attempt(lambda tracker: tracker.saved())
            self.setup.supervisor.after_turn(None, job.turn)
        except Exception as fault:
            self.break_down(job, fault)
        self.resolve(job)
