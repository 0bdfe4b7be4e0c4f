"""One prompt over many rows, models or folders."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from typing import Any

import pandas as pd

from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.ceilings import ceiling_from
from opencli_nb.agent.modes import check_mode
from opencli_nb.chat.program import this_program
from opencli_nb.config.folders import PathLike, absolute
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import ChatWarning, OpencliError
from opencli_nb.mapping.pool import INTERRUPTED, Pool
from opencli_nb.mapping.rows import plan_rows
from opencli_nb.mapping.task import MapTask, Outcome
from opencli_nb.recording.policy import replay_policy
from opencli_nb.values.attachments import summarise
from opencli_nb.values.functions import as_tools
from opencli_nb.values.schemas import Schema, columns_frame, record_fields

MAX_CONCURRENCY = 64
_FACTS = {
    "answer": "string",
    "cost_usd": "float64",
    "duration": "float64",
    "session_id": "string",
    "error": "string",
    "replayed": "bool",
}

_interrupted: list[pd.DataFrame] = []  # the latest one


def map(
    data: Any = None,
    prompt: str | None = None,
    *,
    schema: Any = None,
    concurrency: int = 4,
    budget_usd: float | None = None,
    ceiling: float = 1,
    overage: bool = False,
    wait_for_reset: bool = False,
    timeout: float | None = 600,
    model: str | None = None,
    models: Sequence[str] | None = None,
    folder: PathLike | None = None,
    folders: Sequence[PathLike] | None = None,
    mode: Mode | None = None,
    instructions: str | None = None,
    attach: Mapping[str, object] | None = None,
    tools: Sequence[Callable[..., object]] = (),
    approve: Approve | None = None,
    record: PathLike | None = None,
    replay: str = "auto",
    inputs: Sequence[PathLike] = (),
    resume: bool | None = None,
    prefix: str = "agent_",
    progress: bool = True,
) -> pd.DataFrame:
    """Run `prompt` once for each row of `data`, with `{column}` filled in, each time afresh.

    The result has the data's index, a column for each field of `schema`, and the answer, cost,
    duration, conversation and error of each row. A failed row does not end the others. After an
    interrupt, a crash, a spent budget or a plan's limit, the same call does only what is left.

    Args:
        data: A DataFrame, a Series or a list. It can be left out with `models` or `folders`.
        prompt: Text with fields such as `{text}`, `{text[:200]}` or `{price:.2f}`.
        schema: A type or a JSON Schema for each row's value.
        concurrency: Rows at a time, each with one `claude` process.
        budget_usd: No new row starts once this call has spent it.
        ceiling: No new row starts once this share of one of your plan's limits is used.
        overage: Go on into paid extra usage when the plan is used up.
        wait_for_reset: At the ceiling or the plan's limit, wait for the reset and go on.
        timeout: Seconds for one row, or None for no limit.
        model: Any model name that Claude Code takes. It can hold `{column}`.
        models: Run each row on each of these, to compare them.
        folder: Where rows work. It can hold `{column}`.
        folders: Run each row in each of these.
        mode: Gives rows Claude Code's tools, in that mode. A folder alone implies `read`.
        instructions: Standing instructions for every row.
        attach: Values to send with every row, by name.
        tools: Typed Python functions that the agent may call.
        approve: A function that answers requests. Without it, a row that needs approval fails.
        record: A folder to record rows in. A rerun then does only what is new.
        replay: With `record`: "auto", "only" or "never".
        inputs: With `record`, for rows that work in a folder: other files that they depend on, or
            after "!" files that do not count.
        resume: True keeps the rows of a call that was cut short, and False starts over. None goes
            by what has changed since.
        prefix: Starts the names of the columns that are not the schema's.
        progress: Whether to show a bar, with the cost so far.
    """
    _check_numbers(concurrency, budget_usd, timeout)
    if not isinstance(resume, bool | None):
        raise OpencliError("`resume` is True, False, or None to go by what has changed since.")
    rows, index = plan_rows(
        data, prompt, model=model, folder=folder, models=models, folders=folders
    )
    implied: Mode | None = "read" if folder or folders else None
    mode = check_mode(mode) if mode else implied
    if mode not in (None, "read") and len(models or ()) > 1:
        raise OpencliError(
            "The models would change each other's files. Give each a copy of the folder: "
            'pass a frame with both, and model="{model}", folder="{folder}".'
        )
    if inputs and not (record and mode):
        raise OpencliError("`inputs` is for rows that are recorded and have a `folder` or `mode`.")
    task = MapTask(
        rows=rows,
        schema=None if schema is None else Schema(schema),
        mode=mode,
        program=this_program(),
        tools=as_tools(tools),
        instructions=instructions,
        attachments=summarise(attach or {}, earlier=[], digests=record is not None),
        approve=approve,
        record=None if record is None else absolute(record),
        replay=replay_policy(replay, record),
        inputs=inputs,
        resume=resume,
        ceiling=ceiling_from(ceiling, overage),
        wait_for_reset=bool(wait_for_reset),
    )
    with closing(task.resumption):
        if clash := {prefix + fact for fact in _FACTS} & set(task.fields):
            raise OpencliError(f"The schema has a field {clash.pop()}. Choose another `prefix=`.")
        try:
            pool = Pool(task, budget_usd, timeout)
        except OpencliError as refusal:
            raise refusal.with_traceback(None) from None  # our frames would push it off the screen
        this_program().kernel.keep_outputs()
        try:
            pool.run(concurrency, progress=progress)
        except KeyboardInterrupt as interrupt:
            outcomes = [outcome or Outcome(error=INTERRUPTED) for outcome in pool.outcomes]
            _interrupted[:] = [_frame(outcomes, index, task, prefix)]
            finished = sum(outcome.error is None for outcome in outcomes)
            advice = (
                f"{finished:,} of {len(rows):,} rows are finished, and oc.interrupted_map() has "
                f"them. {_way_on(task)}"
            )
            interrupt.args = interrupt.args or (advice,)
            raise interrupt.with_traceback(None) from None  # the frames of waiting say nothing
        outcomes = [outcome or Outcome(error=pool.halted) for outcome in pool.outcomes]
        frame = _frame(outcomes, index, task, prefix)
        if errors := Counter(outcome.error for outcome in outcomes if outcome.error):
            gaps = (
                f"{errors.total():,} of {len(rows):,} rows have no result; see {prefix}error. "
                f"Most often: {errors.most_common(1)[0][0]}"
            )
            warnings.warn(f"{gaps} {_way_on(task)}" if pool.cut_short else gaps, stacklevel=2)
        if pool.unkept:
            warnings.warn(f"Some results are not in the recording. {pool.unkept}", stacklevel=2)
        for notice in task.notices():
            warnings.warn(notice, ChatWarning, stacklevel=2)
        task.resumption.complete = not pool.cut_short
    return frame


def interrupted_map() -> pd.DataFrame:
    """The table of the last `map` that was interrupted in this process, as far as it got."""
    if not _interrupted:
        raise OpencliError("No map has been interrupted here. To go on with one, run it again.")
    return _interrupted[0].copy()


def _way_on(task: MapTask) -> str:
    problem = task.resumption.checkpoint.problem
    if problem and not task.record:
        return f"The finished rows could not be kept for another call. {problem}"
    if task.replay == "never":
        return 'Run it again without replay="never" to do only the rest.'
    if task.resume is False:
        return "Run it again without resume=False to do only the rest."
    return "Run it again to do only the rest."


def _check_numbers(concurrency: object, budget_usd: object, timeout: object) -> None:
    if not isinstance(concurrency, Integral) or not 1 <= int(concurrency) <= MAX_CONCURRENCY:
        raise OpencliError(f"`concurrency` is a whole number from 1 to {MAX_CONCURRENCY}.")
    for name, limit in {"budget_usd": budget_usd, "timeout": timeout}.items():
        if limit is not None and not (isinstance(limit, int | float) and limit > 0):
            raise OpencliError(f"`{name}` must be a number above 0, or None for no limit.")


def _frame(
    outcomes: list[Outcome], index: pd.Index[Any], task: MapTask, prefix: str
) -> pd.DataFrame:
    values = [outcome.value for outcome in outcomes]
    if task.schema and task.schema.fields:
        frame = columns_frame([record_fields(value) or {} for value in values], index)
        # Optional keys may be in no answer. A class has all its fields, perhaps by other names.
        if all(value is None or isinstance(value, dict) for value in values):
            frame = frame.reindex(columns=[*dict.fromkeys([*task.fields, *frame.columns])])
    else:
        frame = columns_frame([dict.fromkeys(task.fields, value) for value in values], index)
        frame = frame.reindex(columns=task.fields)
    for fact, dtype in _FACTS.items():
        column = pd.Series([getattr(outcome, fact) for outcome in outcomes], dtype=dtype)
        frame[prefix + fact] = column.array
    return frame
