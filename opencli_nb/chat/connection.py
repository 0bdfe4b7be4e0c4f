"""A chat's kept `claude`: started on demand, ended when idle, resumed or forked as needed."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from opencli_nb import places
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.discovery import find_claude
from opencli_nb.agent.failures import sign_in_remedy
from opencli_nb.agent.launch import Launch
from opencli_nb.agent.modes import NEED_SANDBOX
from opencli_nb.chat.following import adopt, find_or_restore, turns_taken_elsewhere, written_since
from opencli_nb.chat.state import State
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.status import live_processes, registered_pids
from opencli_nb.transcripts.write import write_transcript

if TYPE_CHECKING:
    from opencli_nb.agent.process import Process

FORKED = (
    "This conversation is open in another program, and two writers would lose history. "
    "The chat goes on in a copy."
)


class Connection:
    def __init__(
        self,
        state: State,
        gate: Gate,
        on_message: Callable[[Json], None],
        on_end: Callable[[str], None],
    ) -> None:
        self.process: Process | None = None
        self.info: Json = {}  # what the latest process said about itself
        self.sign_in_remedy = ""  # for that process, should its login or key be refused
        self._state, self._gate = state, gate
        self._on_message, self._on_end = on_message, on_end
        self._session_id: str | None = None  # the one that the process holds
        self._budget: float | None = None
        self._reader: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()
        self._cleared = asyncio.Event()
        self._cleared.set()

    @property
    def in_use(self) -> bool:
        """Whether there is a process, or will be in a moment."""
        return self.process is not None or self._changing.locked()

    def held_elsewhere(self) -> bool:
        session_id, ours = self._state.header.session_id, self.info.get("pid")
        if not session_id:
            return False
        if self.process:  # asked before each message, so no search of all processes
            return bool(registered_pids(session_id) - {ours})
        return any(live.session_id == session_id and live.pid != ours for live in live_processes())

    def note_other_holders(self) -> bool:
        if held := self.held_elsewhere():
            self._state.note(FORKED)
        else:
            self._state.drop_note(FORKED)
        return held

    async def take_over(self) -> None:
        """Before a message: add the turns that the conversation has gained in another program."""
        state = self._state
        if self.process and not written_since(state.header):
            return
        turns = await asyncio.to_thread(turns_taken_elsewhere, state.header)
        if self.process:
            known = {turn.id for turn in state.turns}
            if not any(turn.prompt and turn.id not in known for turn in turns):
                return
            await self.end()  # it has not seen them, and would branch off before them
        self.note_other_holders()
        adopt(state, turns, still_live=False)

    async def ensure(self, launch: Launch, budget: float | None, spent: float) -> None:
        async with self._changing:
            same = (self._session_id, self._budget) == (self._state.header.session_id, budget)
            fork = not launch.profile.separate_turns and self.held_elsewhere()
            if self.process and same and self.process.launch == launch and not fork:
                self.process.launch = launch
                if launch.profile.separate_turns and self._session_id:
                    await self._clear(self.process)
            else:
                await self._end()
                self._budget = budget
                await self._start(launch, None if budget is None else budget - spent, fork=fork)

    async def end(self) -> None:
        async with self._changing:
            await self._end()

    async def _start(self, launch: Launch, budget: float | None, *, fork: bool) -> None:
        claude = await asyncio.to_thread(find_claude, launch.claude)
        await asyncio.to_thread(import_module, "opencli_nb.agent.process")
        from opencli_nb.agent.process import Process

        alone = launch.profile.separate_turns
        resume = None if alone else await asyncio.to_thread(self._session_to_resume)
        self._state.use_session(resume)
        process = Process(
            launch, self._gate, claude=claude.path, resume=resume, fork=fork, budget_usd=budget
        )
        await process.start()
        self.process, self.info, self._session_id = process, process.info, resume
        self.sign_in_remedy = sign_in_remedy(claude.path, self.info.get("account") or {})
        self._reader = asyncio.create_task(self._read(process, fork=fork))
        policy = self._gate.policy
        policy.confined, policy.tight = bool(self.info.get("sandbox_enabled")), launch.tight
        if fork:
            self._state.note(FORKED)
        self._state.changed()
        if policy.mode in NEED_SANDBOX and launch.settings["sandbox"]["enabled"] > policy.confined:
            await self._end()
            raise OpencliError(
                f"Mode {policy.mode} needs the sandbox, which a managed setting has switched off. "
                "Choose another mode."
            )

    async def _clear(self, process: Process) -> None:
        """Start a new conversation, at a twentieth of the cost of a new process."""
        self._cleared.clear()
        await process.send(str(uuid.uuid4()), [{"type": "text", "text": "/clear"}], verbatim=False)
        await self._cleared.wait()

    def _session_to_resume(self) -> str | None:
        state = self._state
        if session_id := state.header.session_id:
            with suppress(OpencliError):
                return find_or_restore(session_id).stem
        # Claude Code has deleted the transcript, or the turns were replayed and never had one.
        history = [turn for turn in state.turns if turn.finished and turn.steps]
        return write_transcript(history, state.folder, places.claude_home()) if history else None

    async def _read(self, process: Process, *, fork: bool) -> None:
        resumed = self._session_id

        def handle(message: Json) -> None:
            if message["type"] == "result" or message.get("subtype") == "init":
                still_listed = fork and self._session_id == resumed
                self._session_id = message["session_id"]
                header = self._state.header
                if still_listed and not (header.name or header.titled_by_user):
                    header.title = f"{header.title.removesuffix(' (copy)')} (copy)"
                self._state.use_session(self._session_id, replaces_earlier=not still_listed)
            if self._cleared.is_set():
                self._on_message(message)
            elif message["type"] == "result":
                self._cleared.set()

        reason = await process.read(handle)
        self.process = None
        self._cleared.set()
        self._on_end(reason)
        await process.end()

    async def _end(self) -> None:
        process, reader, self.process, self._reader = self.process, self._reader, None, None
        if process and reader:
            reader.cancel()
            await process.end()
            self._on_end("")
        elif reader:
            await reader
