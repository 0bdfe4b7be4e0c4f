"""What can be read from a chat and set on it, from any thread."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.hidden import Secrets, check_secrets
from opencli_nb.agent.modes import check_mode
from opencli_nb.chat.driver import Driver
from opencli_nb.chat.state import State
from opencli_nb.config.folders import PathLike, absolute
from opencli_nb.conversation import model as conversations
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.saved.labels import editing_labels, label_of
from opencli_nb.text import one_line
from opencli_nb.transcripts.status import status_of


class ChatAttributes:
    _state: State
    _driver: Driver

    @property
    def id(self) -> str:
        return self._state.header.id

    @property
    def name(self) -> str | None:
        return self._state.header.name

    @property
    def session_id(self) -> str | None:
        """Claude Code's id for the conversation; None before the first live message."""
        return self._state.header.session_id

    @property
    def session_ids(self) -> list[str]:
        return self._state.header.session_ids

    @property
    def department(self) -> str | None:
        return self._state.header.department

    @property
    def saved(self) -> bool:
        """It is saved from its first message on, or once it is pinned, renamed or given a mode."""
        return self._state.saved

    @property
    def record(self) -> Path | None:
        """The folder of its recording."""
        replayer = self._driver.setup.replayer
        return replayer.path if replayer else None

    @property
    def background(self) -> bool:
        return self._driver.gate.policy.profile.background

    @property
    def title(self) -> str:
        """The same as in the dashboard and the tables. Set it to "" to remove one of your own."""
        return self._state.title

    @title.setter
    def title(self, title: str) -> None:
        title = one_line(title)
        if self.session_id and label_of(self.session_id).title != title:
            with editing_labels() as labels:  # so that it outlasts our copy of the chat
                labels[self.session_id].title = title
        prompts = (turn.prompt for turn in list(self._state.turns) if turn.prompt)
        original = self._state.transcript_title.text or title_from_prompt(next(prompts, ""))
        self._set(title=title or original, titled_by_user=bool(title))

    @property
    def pinned(self) -> bool:
        return self._state.header.pinned

    @pinned.setter
    def pinned(self, pinned: bool) -> None:
        self._set(pinned=bool(pinned))

    @property
    def unseen(self) -> bool:
        """Whether it has answered since anyone looked."""
        return self._state.header.unseen

    @unseen.setter
    def unseen(self, unseen: bool) -> None:
        if unseen != self.unseen:
            self._set(unseen=unseen)

    @property
    def mode(self) -> Mode:
        """What the agent may do. A change counts from its next step."""
        return self._state.header.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        runner.call(self._driver.set_mode, check_mode(mode))

    @property
    def secrets(self) -> list[str]:
        """Variables and files that the sandbox does not hide, from the next step on."""
        return list(self._driver.gate.policy.secrets)

    @secrets.setter
    def secrets(self, secrets: Secrets) -> None:
        self._driver.gate.policy.secrets = checked = check_secrets(secrets)
        self._set(secrets=checked)

    @property
    def model(self) -> str | None:
        """The model that was asked for; None means the user's default."""
        return self._state.header.model

    @model.setter
    def model(self, name: str | None) -> None:
        self._set(model=name)

    @property
    def kernel(self) -> bool:
        return self._driver.setup.kernel

    @kernel.setter
    def kernel(self, on: bool) -> None:
        self._driver.setup.kernel = on
        runner.soon(self._state.changed)

    @property
    def folder(self) -> Path:
        """Can be changed until the first message, or when it is gone."""
        return self._state.folder

    @folder.setter
    def folder(self, folder: PathLike) -> None:
        runner.call(self._driver.set_folder, absolute(folder))

    # How it stands

    @property
    def status(self) -> conversations.Status:
        driver = self._driver
        if driver.gate.pending:
            return "approval"
        if driver.busy or driver.stream.subagents_at_work:
            return "working"
        if driver.connection.process and self._state.turns:
            return "waiting"
        return status_of(None, sum(todo.status != "completed" for todo in driver.stream.todos))

    @property
    def has_background_work(self) -> bool:
        """Whether commands or subagents that it started run on. Closing the chat ends them."""
        return bool(self._driver.stream.tasks)

    @property
    def open_elsewhere(self) -> bool:
        """Whether another program, such as a terminal, has the conversation open."""
        return self._driver.connection.held_elsewhere()

    @property
    def activity(self) -> str:
        return self._driver.stream.activity

    @property
    def notes(self) -> list[str]:
        gone = [] if self.folder.is_dir() else [missing_folder(self.folder)]
        of_duty = [self._state.duty_note] if self._state.duty_note else []
        return gone + self._state.notes + of_duty

    @property
    def last_active(self) -> float:
        return self._state.header.last_active

    @property
    def commands(self) -> list[Json]:
        """Claude Code's slash commands and skills, once the process has started."""
        return list(self._driver.connection.info.get("commands", ()))

    async def details(self, *, context: bool = True) -> Json:
        """The model, sign-in, context use and connectors. Await it on the runner."""
        driver = self._driver
        await asyncio.wait([driver.warm()])
        details: Json = {"model": self.model, "context": None, "connectors": []}
        details["signed_in"] = await asyncio.to_thread(driver.setup.signed_in)
        if process := driver.connection.process:
            with suppress(Exception):  # it may end at any moment; the next turn would say why
                details["connectors"] = (await process.client.get_mcp_status())["mcpServers"]
                if context:
                    details["context"] = usage = await process.client.get_context_usage()
                    details["model"] = usage["model"]
        return details

    def _set(self, **fields: object) -> None:
        runner.call(self._state.update, fields)
        self._state.untold.tell()
