"""The public calls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.ceilings import ceiling_from
from opencli_nb.agent.hidden import Secrets
from opencli_nb.attempting.handles import Attempts
from opencli_nb.attempting.records import list_records, record_path
from opencli_nb.attempting.starting import Task, start
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.config.folders import PathLike
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    import pandas as pd

USUAL_COUNT = 3
MOST_ATTEMPTS = 16


def attempts(
    prompt: str,
    n: int | None = None,
    models: Sequence[str] | str | None = None,
    folder: PathLike | None = None,
    check: str | None = None,
    mode: Mode = "sandbox",
    *,
    check_timeout: float = 600,
    timeout: float | None = None,
    budget_usd: float | None = None,
    ceiling: float = 1,
    overage: bool = False,
    wait: bool = True,
    instructions: str | None = None,
    attach: Mapping[str, object] | None = None,
    approve: Approve | None = None,
    read_folders: Sequence[PathLike] = (),
    secrets: Secrets | None = None,
    python: PathLike | None = None,
) -> Attempts:
    """Try one task several times at once, each in its own copy of the folder.

    Your folder stays as it is until you `apply()` one of them.

    Args:
        prompt: The task. In a kernel, `@name` in it attaches that variable.
        n: How many attempts in all. By default 3, or one for each of several `models`.
        models: The attempts take these in turn, such as `["haiku", "sonnet"]`.
        folder: What is copied. By default the setting, or else the current directory.
        check: A shell command that judges each attempt, such as "pytest -q". It runs sandboxed.
        mode: What the agents may do, as for a chat.
        check_timeout: Seconds after which a check is ended, and has failed.
        timeout: Seconds after which an attempt's turn is stopped.
        budget_usd: The most that each attempt may spend.
        ceiling: They do not start once this share of one of your plan's limits is used.
        overage: Start them even on paid extra usage.
        wait: False returns as soon as they have started.
        instructions: Added to the system prompt.
        attach: Values to send with the task, by name, such as `{"df": df}`.
        approve: Given each `Request`, in a person's place. Returns a bool, `Allow` or `Deny`.
        read_folders: Other folders that they may read without asking.
        secrets: Variables and files that the sandbox should not hide, such as `["HF_TOKEN"]`.
        python: The interpreter, or its environment's folder, for the agents and the check.
    """
    if check is not None and not (isinstance(check, str) and check.strip() and "\0" not in check):
        raise OpencliError('`check` takes a shell command, such as "pytest -q", or None.')
    options = Options(
        folder=folder,
        mode=mode,
        instructions=instructions,
        read_folders=read_folders,
        secrets=secrets,
        budget_usd=budget_usd,
        approve=approve,
        python=python,
    )
    task = Task(
        prompt=prompt,
        options=options,
        models=_model_for_each(n, models),
        check=check,
        check_timeout=_seconds("check_timeout", check_timeout),
        timeout=None if timeout is None else _seconds("timeout", timeout),
        ceiling=ceiling_from(ceiling, overage),
        attach=attach or {},
    )
    program = this_program()
    record, chats = start(task, program)
    started = Attempts(record.id)
    if wait:
        return started.wait()
    for chat in chats:
        program.person.has_sent(chat)
    return started


def load_attempts(id: str | None = None, *, folder: PathLike | None = None) -> Attempts:
    """Attempts from earlier, as after an interrupt or a restart.

    Args:
        id: One from `kept_attempts()`. By default the latest in the folder.
        folder: Where to look for the latest. By default the setting, or the current directory.
    """
    if id is not None:
        if not (isinstance(id, str) and id.isalnum() and record_path(id).exists()):
            raise OpencliError(f"There are no attempts {id!r}. `oc.kept_attempts()` lists all.")
        return Attempts(id)
    chosen = Options(folder=folder).chosen_folder()
    for record in list_records():
        if record.folder == str(chosen):
            return Attempts(record.id)
    raise OpencliError(f"No attempts are kept for {chosen}. `oc.kept_attempts()` lists all.")


def kept_attempts() -> pd.DataFrame:
    """One row for each set of attempts that can be loaded, in any folder, the newest first."""
    from opencli_nb.attempting.tables import sets_frame

    return sets_frame(list_records())


def _model_for_each(n: int | None, models: Sequence[str] | str | None) -> list[str | None]:
    names = [models] if isinstance(models, str) else models
    if names is not None and not _is_a_list_of_names(names):
        raise OpencliError('`models` takes names, such as ["haiku", "sonnet"], or None.')
    choices: list[str | None] = [*names] if names else [None]
    if n is None:
        n = len(choices) if len(choices) > 1 else USUAL_COUNT
    if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= MOST_ATTEMPTS:
        raise OpencliError(f"`n` must be a whole number from 1 to {MOST_ATTEMPTS}, not {n!r}.")
    if n < len(choices):
        raise OpencliError(f"{n} attempts cannot try {len(choices)} models. Leave out `n`.")
    return [choices[number % len(choices)] for number in range(n)]


def _is_a_list_of_names(names: object) -> bool:
    if not isinstance(names, Sequence) or not names:
        return False
    return all(isinstance(name, str) and name.strip() for name in names)


def _seconds(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise OpencliError(f"`{name}` must be a number of seconds above zero, not {value!r}.")
    return float(value)
