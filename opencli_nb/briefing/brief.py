"""The morning brief: one page a day, with an agent's summary if the user wants one."""

import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from msgspec import structs

from opencli_nb import places
from opencli_nb.chat.program import this_program
from opencli_nb.durations import DAY
from opencli_nb.duty.duties import Duty, checked_plan, load_duty, save_plan
from opencli_nb.duty.run import see_out
from opencli_nb.duty.schedule import local_time, parse_schedule
from opencli_nb.duty.scheduler import claim
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.render.brief import Page, brief_document, brief_html, brief_text
from opencli_nb.saved.departments import checked_text
from opencli_nb.saved.duties import MAX_TEXT, Plan, read_state
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored

VERSION = 1
SUMMARY_DUTY = "morning-brief"
SUMMARY_TIME_LIMIT = 15 * 60
DEFAULT_PROMPT = """\
Tell me in a few lines what needs my attention today, most urgent first. If you have tools for my \
calendar, mail, chat or issues, look at today's meetings and at what has come in since yesterday. \
Leave out whatever needs nothing from me.
"""


class _LatestBrief(Versioned, kw_only=True):
    day: str
    since: float
    until: float
    summary: str = ""
    summary_note: str = ""


@dataclass(repr=False, eq=False)
class Brief:
    """As a cell's value, the page. `path` is the day's file."""

    page: Page
    path: Path

    @property
    def html(self) -> str:
        return brief_html(self.page)

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return brief_text(self.page)


def brief(*, summary: bool = False) -> Brief:
    """Who waits, and what happened since the last brief of an earlier day.

    Args:
        summary: Have an agent write a new summary first. Otherwise no model is called.
    """
    if summary:
        state = read_state(SUMMARY_DUTY)
        if not state or state.plan.kind != "brief":
            save_plan(_summary_plan(), paused=True)
        writing = claim(SUMMARY_DUTY, this_program())  # here, as only this call has a use for it
        run = see_out(writing.future, writing.stop)
        if run.status != "done":
            cause = run.error or "It was stopped."
            raise OpencliError(f"No summary was written. {cause} The brief works without one.")
    return write_brief()


def schedule_brief(
    schedule: str | timedelta = "0 7 * * mon-fri",
    *,
    prompt: str | None = None,
    budget_usd: float | None = None,
    model: str | None = None,
) -> Duty:
    """Have the brief made on a schedule, with a summary. Returns the duty that does it.

    Args:
        schedule: Days and a time, an interval or a cron line, as for a `Duty`.
        prompt: Replaces the text of `briefs/prompt.md`, which you may also edit.
        budget_usd: The most that one summary may cost. None keeps what was set before.
        model: The model that writes the summary. None keeps what was set before.
    """
    changes = {"schedule": str(parse_schedule(schedule)), "budget_usd": budget_usd, "model": model}
    given = {name: value for name, value in changes.items() if value is not None}
    plan = checked_plan(structs.replace(_summary_plan(), **given))
    if prompt is not None:
        write_atomically(prompt_path().resolve(), checked_text(prompt, "A prompt", MAX_TEXT))
    summary_prompt()
    save_plan(plan, paused=False)
    return load_duty(SUMMARY_DUTY)


def write_brief(summary: str | None = None, summary_note: str = "") -> Brief:
    """A day's briefs all start where the last day's ended, so looking twice loses nothing."""
    from opencli_nb.briefing.sections import gather  # pandas is slow to import

    record = briefs_folder() / "latest.json"
    with lock_for(record):
        now = time.time()
        today = f"{local_time(now):%Y-%m-%d}"
        day = read_stored(record, _LatestBrief, VERSION)
        if day is None or day.day != today:
            since = min(day.until, now) if day else now - DAY
            day = _LatestBrief(VERSION, day=today, since=since, until=now)
        day.until = now
        if summary is not None:
            day.summary = summary
            day.summary_note = summary_note
        page = gather(day.since, now, day.summary, day.summary_note)
        path = briefs_folder() / f"{today}.html"
        write_atomically(path, brief_document(page))
        write_stored(record, day)
    return Brief(page, path)


def briefs_folder() -> Path:
    return places.state_home() / "briefs"


def prompt_path() -> Path:
    return briefs_folder() / "prompt.md"


def summary_prompt() -> str:
    """The user's prompt. The file is made on first use, so that there is something to edit."""
    path = prompt_path()
    if not path.exists():
        write_atomically(path, DEFAULT_PROMPT)
    try:
        prompt = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise OpencliError(f"Cannot read {path} as UTF-8 text: {error}") from None
    return checked_text(prompt, str(path), MAX_TEXT) or DEFAULT_PROMPT


def _summary_plan() -> Plan:
    state = read_state(SUMMARY_DUTY)
    if state is None:
        return Plan(
            name=SUMMARY_DUTY,
            kind="brief",
            department=None,
            schedule="0 7 * * mon-fri",
            time_limit=SUMMARY_TIME_LIMIT,
        )
    if state.plan.kind != "brief":
        raise OpencliError(
            f"The summary needs the name {SUMMARY_DUTY}. Remove the duty that has it."
        )
    return state.plan
