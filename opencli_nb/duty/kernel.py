"""Inside a notebook duty's kernel: its notes, its question, and the limits on its chats."""

import time
from dataclasses import replace
from typing import NoReturn

from opencli_nb.chat.options import Options
from opencli_nb.chat.person import Person
from opencli_nb.chat.program import Program, introduce, this_program
from opencli_nb.chat.protocol import Owner
from opencli_nb.chat.setup import Supervisor
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.model import Turn
from opencli_nb.duty.run import RunningDuty, within_duty, working_folder
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.duties import RunRecord, changed_files, load_state, refusals


class Escalated(BaseException):
    """Ends the notebook. It is no `Exception`, so that a cell's error handling lets it pass."""


class NotebookDuty(RunningDuty):
    def escalate(self, question: str) -> NoReturn:
        super().escalate(question)
        raise Escalated(question)


class _Nobody(Person):
    def can_answer(self, chat: Owner) -> bool:
        return False


class _DutySupervisor(Supervisor):
    """Holds every agent that the notebook starts to the duty's folder, mode and budget."""

    sets_limits = True

    def __init__(self, duty: NotebookDuty) -> None:
        self.duty = duty
        self._plan = load_state(duty.name).plan
        self._folder = working_folder(self._plan)
        self._left = self._plan.budget_usd

    def confine(self, options: Options) -> Options:
        self._check_budget()
        options = replace(options, budget_usd=min(options.budget_usd or self._left, self._left))
        if options.limits.specialist:  # it can touch no folder
            return options
        folder = absolute(options.folder or self._folder)
        if not folder.is_relative_to(self._folder):
            raise OpencliError(f"A duty's chats work in its folder, {self._folder}, not {folder}.")
        return replace(
            options,
            folder=folder,
            department=self._plan.department,
            mode="read" if options.mode in ("read", "plan") else "unattended",
            approve=None,
            about_run=self.duty.run_id,
            limits=within_duty(options.limits, self._plan, folder),
        )

    def before_turn(self, chat: ChatHeader | None) -> None:
        self._check_budget()
        if chat:  # so that a run that ends in this turn still leads to it
            with swallowing(OpencliError, OSError), self.duty.editing() as (_, run):
                _note_chat(run, chat)
                run.last_turn_began = time.time()

    def after_turn(self, chat: ChatHeader | None, turn: Turn) -> None:
        cost = 0 if turn.replayed else turn.usage.cost_usd
        self._left -= cost or 0
        with swallowing(OpencliError, OSError), self.duty.editing() as (_, run):  # it may be over
            if cost is not None:
                run.cost_usd = (run.cost_usd or 0) + cost
            run.refused += refusals(turn)
            run.files_changed += changed_files(turn)
            if chat:
                _note_chat(run, chat)

    def _check_budget(self) -> None:
        if self._left <= 0:
            raise OpencliError(f"The duty's budget of ${self._plan.budget_usd:g} is spent.")


def _note_chat(run: RunRecord, chat: ChatHeader) -> None:
    run.other_chat_ids = tuple(chat_id for chat_id in run.chat_ids if chat_id != chat.id)
    run.chat_id = chat.id
    run.session_id = chat.session_id


def begin(name: str, run_id: str) -> None:
    """Called in the kernel, before the notebook's first cell."""
    introduce(Program(_Nobody(), supervisor=_DutySupervisor(NotebookDuty(name, run_id))))


def this_duty() -> NotebookDuty | None:
    """In a notebook that runs as a duty: its `notes`, `answer`, `save_notes` and `escalate`.

    Anywhere else it is None.
    """
    supervisor = this_program().supervisor
    return supervisor.duty if isinstance(supervisor, _DutySupervisor) else None
