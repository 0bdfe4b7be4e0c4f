"""The options of a chat that are not saved with it, and what follows from them for each turn."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.launch import Launch, plan_launch
from opencli_nb.agent.modes import Policy
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.host import current_host, running_notebook
from opencli_nb.chat.job import Job
from opencli_nb.config.settings import load_settings, standing_secrets
from opencli_nb.config.trust import is_trusted, kept_off
from opencli_nb.conversation.model import Json
from opencli_nb.conversation.tools import KERNEL_PREFIX, KERNEL_RUN
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.departments import departments

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat
    from opencli_nb.recording.replay import Replayer


@dataclass
class Setup:
    header: ChatHeader
    budget: float | None = None
    kernel: bool = False
    functions: list[PythonTool] = field(default_factory=list)
    replayer: Replayer | None = None
    idle_seconds: float = 600
    _kept_off: dict[Path, list[str]] = field(default_factory=dict)
    _signed_in: str = ""
    _matched: Json = field(default_factory=dict)  # the options that the current turn began with

    def kept_off(self, folder: Path) -> list[str]:
        """Views ask at every change, so the answer is kept until the next turn."""
        if folder not in self._kept_off:
            self._kept_off[folder] = kept_off(folder)
        return self._kept_off.get(folder, [])

    def forget_trust(self) -> None:
        self._kept_off = {}

    def signed_in(self) -> str:
        if not self._signed_in:
            account = sign_in(find_claude(load_settings().claude))
            self._signed_in = ". ".join(filter(None, [account.how, account.warning]))
        return self._signed_in

    def launch(self, chat: Chat, policy: Policy, schema: Json | None) -> Launch:
        """Read afresh for each turn, so that a changed setting or department counts at once."""
        settings = load_settings()
        self.forget_trust()
        policy.notebook = running_notebook()  # it may have been renamed
        policy.standing_secrets = standing_secrets(settings)
        self.idle_seconds = settings.idle_minutes * 60
        return plan_launch(
            policy,
            claude=settings.claude,
            model=self.header.model,
            instructions=self._instructions(),
            trusted=is_trusted(policy.folder),
            schema=schema,
            tools={
                "kernel": current_host().kernel_tools(chat) if self.kernel else [],
                "python": [*self.functions, *policy.profile.python_tools],
            },
            in_one_turn=bool(schema or self.replayer),
        )

    async def replay(self, chat: Chat, gate: Gate, job: Job) -> bool:
        if not self.replayer:
            return False

        def approve_code(code: str) -> bool:
            return runner.submit(gate.permits(KERNEL_RUN, {"code": code})).result()

        def run_code(code: str) -> None:
            async def run() -> None:
                served = {KERNEL_PREFIX + t.name: t for t in current_host().kernel_tools(chat)}
                await served[KERNEL_RUN].run({"code": code})

            runner.submit(run()).result()

        self._matched = self._options(gate.policy, job)
        approve = approve_code if self.kernel else None
        tools = [*self.functions, *gate.policy.profile.python_tools]
        arguments = job.record, self._matched, approve, run_code, tools
        replaying = asyncio.ensure_future(asyncio.to_thread(self.replayer.replay, *arguments))
        try:
            return await asyncio.shield(replaying)
        except asyncio.CancelledError:  # a thread cannot be stopped, and it is writing files
            gate.dismiss_pending()
            await asyncio.gather(replaying, return_exceptions=True)
            raise

    async def record(self, chat: Chat, job: Job, cli_version: str | None) -> None:
        if self.replayer:
            facts = {"cli_version": cli_version, "session_id": chat.session_id}
            await asyncio.to_thread(self.replayer.record, job.record, self._matched, facts)

    def _instructions(self) -> str:
        department = self.header.department
        known = departments() if department else []  # a chat outlives its department
        standing = next((other.instructions for other in known if other.name == department), "")
        return "\n\n".join(filter(None, [standing, self.header.instructions]))

    def _options(self, policy: Policy, job: Job) -> Json:
        """What must be the same for a recorded turn to stand in for this one."""
        return {
            "mode": policy.mode,
            "model": self.header.model,
            "instructions": self._instructions(),
            "system_prompt": policy.profile.system_prompt,
            "schema": job.schema.json_schema if job.schema else None,
            "kernel": self.kernel,
            "tools": [[tool.name, tool.description, tool.input_schema] for tool in self.functions],
        }
