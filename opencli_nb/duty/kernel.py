"""Inside a notebook duty's kernel: its notes, its question, and the limits on its chats."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from opencli_nb.agent.profile import Profile
from opencli_nb.chat.host import Host, current_host, set_host
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.model import Turn
from opencli_nb.duty.run import RunningDuty, schedulers_code, working_folder
from opencli_nb.errors import OpencliError
from opencli_nb.saved.duties import RunRecord, changed_files, load_state, refusals

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat


class Escalated(BaseException):
    """Ends the notebook. It is no `Exception`, so that a cell's error handling lets it pass."""


class NotebookDuty(RunningDuty):
    def escalate(self, question: str) -> NoReturn:
        super().escalate(question)
        raise Escalated(question)


class _DutyHost(Host):
    """Holds every chat that the notebook makes to the duty's folder, mode and budget."""

    def __init__(self, duty: NotebookDuty) -> None:
        self.duty = duty
        self._plan = load_state(duty.name).plan
        self._folder = working_folder(self._plan.department)
        self._left = self._plan.budget_usd

    def present(self, chat: Chat, turn: Turn) -> bool:
        return False

    def settle(self, options: dict[str, Any]) -> dict[str, Any]:
        self._check_budget()
        options = options | {"budget_usd": min(options["budget_usd"] or self._left, self._left)}
        profile = options["profile"] or Profile()
        if profile.builtin_tools == []:  # it can touch no folder
            return options
        folder = absolute(options["folder"] or self._folder)
        if not folder.is_relative_to(self._folder):
            raise OpencliError(f"A duty's chats work in its folder, {self._folder}, not {folder}.")
        return options | {
            "folder": folder,
            "department": self._plan.department,
            "mode": "read" if options["mode"] == "read" else "unattended",
            "approve": None,
            "profile": replace(
                profile, in_one_turn=True, read_only=[*profile.read_only, *schedulers_code(folder)]
            ),
        }

    def before_turn(self, chat: Chat) -> None:
        self._check_budget()
        if not chat.background:  # so that a run that ends in this turn still leads to it
            with suppress(OpencliError, OSError), self.duty.editing() as (_, run):
                _note_chat(run, chat)
                run.last_turn_began = time.time()

    def after_turn(self, chat: Chat, turn: Turn) -> None:
        cost = 0 if turn.replayed else turn.usage.cost_usd
        self._left -= cost or 0
        with suppress(OpencliError, OSError), self.duty.editing() as (_, run):  # it may be over
            if cost is not None:
                run.cost_usd = (run.cost_usd or 0) + cost
            run.refused += refusals(turn)
            run.files_changed += changed_files(turn)
            if not chat.background:
                _note_chat(run, chat)

    def _check_budget(self) -> None:
        if self._left <= 0:
            raise OpencliError(f"The duty's budget of ${self._plan.budget_usd:g} is spent.")


def _note_chat(run: RunRecord, chat: Chat) -> None:
    run.other_chat_ids = tuple(chat_id for chat_id in run.chat_ids if chat_id != chat.id)
    run.chat_id, run.session_id = chat.id, chat.session_id


def begin(name: str, run_id: str) -> None:
    """Called in the kernel, before the notebook's first cell."""
    set_host(_DutyHost(NotebookDuty(name, run_id)))


def this_duty() -> NotebookDuty | None:
    """In a notebook that runs as a duty: its `notes`, `answer`, `save_notes` and `escalate`.

    Anywhere else it is None.
    """
    host = current_host()
    return host.duty if isinstance(host, _DutyHost) else None
