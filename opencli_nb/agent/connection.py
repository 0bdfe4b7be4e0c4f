"""A kept `claude`, and the turn that it is in. Its messages go no further than here."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.discovery import find_claude
from opencli_nb.agent.failures import sign_in_remedy
from opencli_nb.agent.launch import Launch
from opencli_nb.agent.modes import NEED_SANDBOX
from opencli_nb.agent.stream import Stream
from opencli_nb.conversation.details import AgentDetails, ModelChoice, Suggestion
from opencli_nb.conversation.model import Json, Step, Turn
from opencli_nb.conversation.steps import content_blocks, text_block
from opencli_nb.errors import OpencliError
from opencli_nb.garbage import import_quickly
from opencli_nb.logs import swallowing

if TYPE_CHECKING:
    from opencli_nb.agent.process import Process

_INTERRUPT_TRIES = 10
_INTERRUPT_SECONDS = 0.3
_SECONDS_TO_QUEUE = 5
_SECONDS_TO_GO_IN = 2
_SECONDS_BETWEEN_LOOKS = 0.5  # at a running command's output


@dataclass(eq=False)
class Exchange:
    """A turn from its message until `claude` has no more to say."""

    turn: Turn
    error: BaseException | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Keeper:
    """Whoever keeps the conversation. This one lets it go by."""

    def step_changed(self, turn: Turn, step: Step) -> None: ...
    def state_changed(self) -> None: ...
    def session_began(self, session_id: str, *, is_copy: bool) -> None: ...
    def process_ended(self) -> None: ...
    def message_went_in(self, message: Turn) -> None: ...

    async def messages_to_steer(self) -> list[Turn]:
        """Those that are to go in now, between two steps of the running turn."""
        return []

    def must_fork(self) -> bool:
        return False

    async def session_to_resume(self) -> str | None:
        return None

    def turn_began_unprompted(self) -> Exchange:
        return Exchange(Turn(id=""))


async def load_sdk() -> None:
    """On a thread, as it takes a second."""
    await asyncio.to_thread(import_quickly, "opencli_nb.agent.process")


class Connection:
    def __init__(self, gate: Gate, keeper: Keeper) -> None:
        self.process: Process | None = None
        self.pid: int | None = None  # of the latest process
        self.version: str | None = None
        self.commands: list[Suggestion] = []
        self.models: list[ModelChoice] = []
        self.stream = Stream(gate, keeper.step_changed, keeper.state_changed)
        self.exchange: Exchange | None = None  # the one that `claude` is in
        self._gate = gate
        self._keeper = keeper
        self._session_id: str | None = None  # the one that the process holds
        self._reader: asyncio.Task[None] | None = None
        self._steered: dict[str, tuple[Turn, asyncio.Event]] = {}  # sent, and yet to go in
        self._all_went_in = asyncio.Event()
        self._changing = asyncio.Lock()
        self._cleared = asyncio.Event()
        self._cleared.set()

    @property
    def in_use(self) -> bool:
        """Whether there is a process, or will be in a moment."""
        return self.process is not None or self._changing.locked()

    def keeps(self, launch: Launch, session_id: str | None) -> bool:
        """Take `launch` for the running process, if it fits and nothing is changing that."""
        return not self._changing.locked() and self._keep(launch, session_id)

    async def ensure(self, launch: Launch, session_id: str | None, spent: float) -> None:
        """Keep the process if it fits, or else start one."""
        async with self._changing:
            if not self._keep(launch, session_id):
                fork = self._keeper.must_fork()
                await self._end()
                await self._start(launch, spent, fork=fork)

    async def end(self) -> None:
        async with self._changing:
            await self._end()

    async def clear(self) -> None:
        """Start a new conversation, at a twentieth of the cost of a new process."""
        async with self._changing:
            if self.process and self._session_id:
                self._cleared.clear()
                await self.process.send(str(uuid.uuid4()), [text_block("/clear")], verbatim=False)
                await self._cleared.wait()

    async def send(self, exchange: Exchange, notes: Sequence[str], *, verbatim: bool) -> None:
        if not self.process:
            raise OpencliError("Claude Code ended unexpectedly. Send the message again.")
        turn = exchange.turn
        self._open(exchange, self.process)
        await self.process.send(turn.id, _content(turn, notes), verbatim=verbatim)

    async def interrupt(self, exchange: Exchange) -> None:
        """Ask again and again, as an interrupt that overtakes its message is lost."""
        self.stream.stop()
        self._gate.dismiss_pending()
        if self._steered:  # `claude` has them, so only it can say that they have gone in
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_went_in.wait(), _SECONDS_TO_GO_IN)
        if self._steered:  # `claude` would run them after the interrupt
            await self.end()
        for _ in range(_INTERRUPT_TRIES):
            if exchange.over.is_set() or not self.process:
                return
            with swallowing(Exception):
                async with asyncio.timeout(_INTERRUPT_SECONDS):
                    await self.process.interrupt()
                    await exchange.over.wait()
        if not exchange.over.is_set():
            await self.end()

    async def details(self, *, context: bool) -> AgentDetails:
        return await self.process.details(context=context) if self.process else AgentDetails()

    def _keep(self, launch: Launch, session_id: str | None) -> bool:
        can_stay = self._session_id == session_id and not self._keeper.must_fork()
        if not (self.process and self.process.launch == launch and can_stay):
            return False
        self.process.launch = launch  # its functions may have been redefined
        return True

    async def _start(self, launch: Launch, spent: float, *, fork: bool) -> None:
        claude, _ = await asyncio.gather(
            asyncio.to_thread(find_claude, launch.claude, launch.creator.variables),
            load_sdk(),
        )
        from opencli_nb.agent.process import Process

        resume = await self._keeper.session_to_resume()
        process = Process(
            launch,
            self._gate,
            claude.path,
            resume=resume,
            fork=fork,
            spent=spent,
            between_steps=self._steer,
        )
        await process.start()
        self.process = process
        self.pid = process.info.get("pid")
        self.version = process.info.get("claude_code_version")
        self.commands = msgspec.convert(process.info.get("commands", []), list[Suggestion])
        self.models = msgspec.convert(process.info.get("models", []), list[ModelChoice])
        self._session_id = resume
        account = process.info.get("account") or {}
        self.stream.sign_in_remedy = sign_in_remedy(claude.path, account)
        self.stream.plan.begin(account, launch.model)
        self._reader = asyncio.create_task(self._read(process, resume if fork else None))
        self._keeper.state_changed()
        policy = self._gate.policy
        if policy.mode in NEED_SANDBOX and launch.sandboxed and not policy.process.confined:
            await self._end()
            raise OpencliError(
                f"Mode {policy.mode} needs the sandbox, which a managed setting has switched off. "
                "Choose another mode."
            )

    async def _end(self) -> None:
        process = self.process
        reader = self._reader
        self.process = self._reader = None
        if process and reader:
            reader.cancel()
            await process.end()
            self._ended("Claude Code was ended. The next message resumes the chat.")
        elif reader:
            await reader

    async def _read(self, process: Process, forked_from: str | None) -> None:
        def handle(message: Json) -> None:
            if message["type"] == "result" or message.get("subtype") == "init":
                is_copy = forked_from is not None and self._session_id == forked_from
                self._session_id = message["session_id"]
                self._keeper.session_began(message["session_id"], is_copy=is_copy)
            if self._cleared.is_set():
                self._handle(message, process)
            elif message["type"] == "result":
                self._cleared.set()

        reason = await process.read(handle)
        self.process = None
        self._cleared.set()
        self._ended(reason)
        await process.end()

    async def _steer(self) -> None:
        """Only here is `claude` sure to take a message into the running turn, and not after it."""
        process = self.process
        if not process or not self.exchange or self.stream.stopping:
            return
        messages = await self._keeper.messages_to_steer()
        if not self.exchange or self.stream.stopping:  # meanwhile; they then stay unsent
            return
        arrivals = {message.id: (message, asyncio.Event()) for message in messages}
        self._steered |= arrivals
        self._all_went_in.clear()
        for message, has_arrived in arrivals.values():
            await process.send(message.id, _content(message, ()), verbatim=False)
            with suppress(TimeoutError):
                await asyncio.wait_for(has_arrived.wait(), _SECONDS_TO_QUEUE)

    def _follow_steered(self, message_id: str, state: str) -> None:
        message, has_arrived = self._steered[message_id]
        has_arrived.set()
        if state == "started" and self.exchange:
            del self._steered[message_id]
            self.stream.add_steered(message)
            self._keeper.message_went_in(message)
            if not self._steered:
                self._all_went_in.set()

    async def _follow_output(self, process: Process, task_id: str, call: str) -> None:
        while (output := await process.output_of(task_id)) is not None:
            if not self.stream.is_running(call):
                return
            self.stream.show_output(call, output)
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _handle(self, message: Json, process: Process) -> None:
        match message:
            case {"command_uuid": message_id, "state": state} if message_id in self._steered:
                self._follow_steered(message_id, state)
            case {"subtype": "task_started", "task_type": "local_bash", "tool_use_id": call}:
                runner.spawn(self._follow_output(process, message["task_id"], call))
        if self._steered and not self.exchange:
            return  # its turn ended first, and the process is being ended for that
        if not self.exchange and message.get("subtype") == "init":
            self._open(self._keeper.turn_began_unprompted(), process)
        self.stream.handle(message)
        exchange = self.exchange
        if not exchange:
            return
        if self.stream.hopeless and not self.stream.stopping:
            self.stream.stop()
            runner.spawn(self.interrupt(exchange))
        if message["type"] != "result":
            return
        answered = message.get("user_message_uuids") or ()
        if exchange.turn.prompt and message.get("origin") and exchange.turn.id not in answered:
            return  # background work took its turn first; ours follows
        exchange.turn.value = message.get("structured_output")
        failure = self.stream.failure(message) if message["is_error"] else self._gate.trouble
        self._close(exchange, failure)

    def _open(self, exchange: Exchange, process: Process) -> None:
        self.exchange = exchange
        self._gate.trouble = ""
        self.stream.chosen_model = process.launch.model or ""
        self.stream.fallbacks.choose(self.stream.chosen_model)
        self.stream.begin(exchange.turn)

    def _close(self, exchange: Exchange, failure: str) -> None:
        self.stream.end()
        exchange.error = OpencliError(failure) if failure else None
        self.exchange = None
        exchange.over.set()

    def _ended(self, reason: str) -> None:
        self._steered.clear()
        self._keeper.process_ended()
        self._gate.dismiss_pending()
        self.stream.end(process_ended=True)
        if self.exchange:
            self._close(self.exchange, reason)
        self._keeper.state_changed()


def _content(message: Turn, notes: Sequence[str]) -> list[Json]:
    told = [text_block(f"<notebook-note>{note}</notebook-note>") for note in notes]
    return [*content_blocks(message.attachments), *told, text_block(message.prompt)]
