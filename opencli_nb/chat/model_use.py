"""Keeping a chat's header in step with the model and the effort that its `claude` has."""

from dataclasses import dataclass, replace

from msgspec import structs

from opencli_nb.agent.connection import Connection
from opencli_nb.chat.contents import Contents
from opencli_nb.conversation.choices import EFFORTS, check_effort
from opencli_nb.conversation.details import InUse
from opencli_nb.conversation.prompts import slash_command


@dataclass
class ModelUse:
    contents: Contents
    connection: Connection
    _asked: int | None = None  # the process that has told us

    async def look(self) -> None:
        """Once for each process, as only a command changes it."""
        process = self.connection.process
        if process and self._asked != self.connection.pid:
            self._asked = self.connection.pid
            self._keep(await process.in_use())

    async def after_command(self, prompt: str) -> None:
        """Claude Code would forget `/model` and `/effort` with its process."""
        name, word = slash_command(prompt)
        process = self.connection.process
        if name not in ("model", "effort") or not process or not (now := await process.in_use()):
            return
        launch = process.launch
        if name == "model" and self._has_taken(word, now):
            launch = replace(launch, model=None if word == "default" else word)
            self.contents.update(model=launch.model)
        elif name == "effort" and word.lower() in (*EFFORTS, "auto"):
            level = word.lower()
            launch = replace(launch, effort=None if level == "auto" else check_effort(level))
            self.contents.update(effort=launch.effort)
        process.launch = launch  # so that it need not start again
        self._keep(structs.replace(now, asked_model=launch.model, asked_effort=launch.effort))

    def _has_taken(self, word: str, now: InUse) -> bool:
        """Claude Code answers in words, and keeps its model if it refuses the name."""
        listed = {choice.value: choice.resolved_model for choice in self.connection.models}
        before = self.contents.header.in_use
        has_changed = before is not None and before.model != now.model
        return now.model == listed.get(word, word) or (has_changed and bool(word))

    def _keep(self, in_use: InUse | None) -> None:
        if in_use and in_use != self.contents.header.in_use and self.contents.is_ours:
            self.contents.update(in_use=in_use)
