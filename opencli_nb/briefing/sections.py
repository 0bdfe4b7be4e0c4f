"""What goes into the morning brief, from the catalogue and the duties' records."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeVar

import pandas as pd
from msgspec import structs

from opencli_nb import places
from opencli_nb.agent.claude_settings import user_settings
from opencli_nb.briefing.period import CostAndTokens, Period, TimedChange, rows_of
from opencli_nb.catalog.catalog import Catalog
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.catalog.overview import AT_WORK, Entry, overview
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT, Change
from opencli_nb.durations import DAY, age_text
from opencli_nb.duty.duties import Duty, list_duties
from opencli_nb.duty.schedule import local_time, zone_name
from opencli_nb.masking.redaction import Redactor
from opencli_nb.render.brief import Item, Page, Section
from opencli_nb.render.words import counted, dollars, short_number
from opencli_nb.saved.duties import RunRecord, read_all_runs
from opencli_nb.text import plain_text
from opencli_nb.transcripts.locate import archive_home, conversations_in
from opencli_nb.transcripts.paths import MODIFIED, SIZE

T = TypeVar("T")

ITEMS_SHOWN = 12
DETAILS_SHOWN = 4
KEPT_DAYS = 30  # Claude Code's default
WARNING_DAYS = 7
_MASKED_LENGTH = 2000  # more than is shown, so that a secret is masked before it is cut
_BAD_ENDINGS = {"failed": "failed", "stopped": "stopped before it finished"}
_CODE_OR_TABLE = re.compile(r"^ *```(?s:.*?)(?:^ *```|\Z)|(?:^\|.*\n)*^\|.*", re.M)
_MARKS = re.compile(r"(?<!\S)(#+ |\*\*(?=\S))|(?<=\S)\*\*(?!\w)|```\w*|`")


def gather(since: float, now: float, summary: str, summary_note: str) -> Page:
    catalog = Catalog()
    start = pd.Timestamp(since, unit="s", tz="UTC")
    # In this order the transcripts are read once, as usage alone needs only a part of them.
    changes = catalog.changes(since=start)
    usage = catalog.usage(since=start)
    everything = overview(max(load_settings().dashboard_days, (now - since) / DAY), hidden=True)
    entries = [entry for entry in everything if not entry.hidden]
    duties = list_duties()
    runs = read_all_runs(since)
    period = Period(usage, changes, everything, runs, since)

    active = [entry for entry in entries if period.has_own_part(entry)]
    without_error = [run for run in runs if _place(run) and not run.failed]  # not the summary
    waiting = _waiting(entries, duties, now)
    todos, open_todos = _todos(catalog.todos(), entries)
    sections = [
        waiting,
        _failures(duties, runs, period),
        _section("Done and changed", active, partial(_conversation, period)),
        _section("Duties that ran", _by_duty(without_error), partial(_duty, period)),
        todos,
        _costs(usage),
        _expiring(catalog, now),
    ]
    today = local_time(now)
    demo_note = " Demo: the conversations are scripted." if places.in_demo() else ""
    page = Page(
        title=f"Brief for {today:%A} {today.day} {today:%B %Y}",
        period=f"From {_moment(since)} to {_moment(now)} ({zone_name()}).{demo_note}",
        figures=[
            (f"{len(waiting.items) + waiting.more:,}", "waiting for you"),
            _figure(open_todos, "open todo"),
            _figure(len(active), "conversation"),
            _figure(period.changed_files(), "changed file"),
            (str(CostAndTokens(usage.cost_usd.sum(), int(usage.unpriced_tokens.sum()))), "spent"),
        ],
        sections=[section for section in sections if section.items],
        summary=summary,
        summary_note=summary_note,
    )
    return Redactor().value(page)


def _conversation(period: Period, entry: Entry) -> Item:
    if own := period.overtaken_turn(entry):
        outcome = own.status if own.status in ("done", "failed") else "stopped"
        entry = structs.replace(entry, last_answer=own.text, outcome=outcome, error=own.error)
    state = "at work" if entry.status in AT_WORK else _BAD_ENDINGS.get(entry.outcome, "")
    fact = ", ".join(filter(None, [state, str(period.spent_in(entry))]))
    return _item(entry, fact=fact, details=_files(period.edits_in(entry)))


def _duty(period: Period, runs: list[RunRecord]) -> Item:
    """The report is that of the latest run that got as far as one."""
    latest = next((run for run in runs if run.status == "done"), runs[0])
    details = _files(period.edits_of(runs))
    if refused := sum(run.refused for run in runs):
        details.append(f"Refused: {counted(refused, 'step')}")
    fact = counted(len(runs), "run")
    statuses = Counter(run.status for run in runs)
    if statuses.keys() != {"done"}:
        fact += f" ({', '.join(f'{count:,} {status}' for status, count in statuses.items())})"
    if costs := [run.cost_usd for run in runs if run.cost_usd is not None]:
        fact += f", {dollars(sum(costs))}"
    return Item(
        title=latest.duty,
        place=_place(latest),
        fact=fact,
        text=_plain(latest.question or latest.result),
        details=details,
    )


def _files(edits: list[TimedChange]) -> list[str]:
    """The changes that stand, the largest first. The reverted are only counted."""
    by_path = defaultdict(list)
    for edit in edits:
        if not edit.change.reverted:
            by_path[edit.change.path].append(edit.change)

    def size(path: str) -> int:
        return sum(change.added + change.removed for change in by_path[path])

    paths = sorted(by_path, key=lambda path: (-size(path), path))
    lines = _some([_file(by_path[path]) for path in paths])
    reverted = {edit.change.path for edit in edits if edit.change.reverted} - by_path.keys()
    if files := sum(not path.endswith("/") for path in reverted):
        lines.append(f"Reverted: {counted(files, 'file')}")
    return lines


def _file(changes: list[Change]) -> str:
    line = changes[-1].path
    added = sum(change.added for change in changes)
    removed = sum(change.removed for change in changes)
    if changes[-1].action == "deleted":
        line += " deleted"
    elif (added or removed) and all(change.is_counted for change in changes):
        line += f" +{added:,} −{removed:,}"
    if all(change.uncertain for change in changes):
        line += " (may not be the agent's doing)"
    return line


def _waiting(entries: list[Entry], duties: list[Duty], now: float) -> Section:
    def item(waiting: Duty | Entry) -> Item:
        if isinstance(waiting, Duty):
            place = _place(waiting)
            question = plain_text(waiting.question or "")
            return Item(title=waiting.name, place=place, fact="asks", text=question, in_full=True)
        state = _BAD_ENDINGS.get(waiting.outcome, "has answered")
        if waiting.status == "approval":
            state = "needs approval"
        return _item(waiting, fact=f"{state}, {age_text(now - waiting.last_active)}")

    asking: list[Duty | Entry] = [duty for duty in duties if duty.question]
    for status in ("approval", "waiting"):
        asking += [entry for entry in entries if entry.status == status]
    return _section("Waiting for you", asking, item, urgent=True)


def _failures(duties: list[Duty], runs: list[RunRecord], period: Period) -> Section:
    def item(failed: Duty | list[RunRecord]) -> Item:
        if isinstance(failed, Duty):
            return Item(title=failed.name, fact="broken", text=failed.problem or "", in_full=True)
        latest = failed[0]
        fact = f"{latest.status}, {_moment(latest.started)}"
        if len(failed) > 1:
            fact += f", and {len(failed) - 1} earlier"
        later = (run for run in runs if run.duty == latest.duty and run.started > latest.started)
        if any(run.status == "done" for run in later):
            fact += "; it has succeeded since"
        return Item(
            title=latest.duty,
            place=_place(latest),
            fact=fact,
            text=plain_text(latest.error),
            details=_files(period.edits_of(failed)),
            in_full=True,
        )

    # A failure stays in the brief for as long as it is the duty's last run.
    known = {run.id for run in runs}
    last_runs = (duty.last_run for duty in duties)
    older = [run for run in last_runs if run and run.id not in known]
    failed: list[Duty | list[RunRecord]] = [duty for duty in duties if duty.problem]
    failed += _by_duty([run for run in (*runs, *older) if run.failed])
    return _section("Duties that failed", failed, item, urgent=True)


def _todos(todos: pd.DataFrame, entries: list[Entry]) -> tuple[Section, int]:
    texts = defaultdict(list)
    for session_id, text in rows_of(todos[todos.status != "completed"], "session_id", "text"):
        texts[session_id].append(plain_text(text[:_MASKED_LENGTH]))

    def item(entry: Entry) -> Item:
        own = texts[entry.session_id]
        return _item(entry, text="", fact=f"{len(own):,} open", details=_some(own))

    listed = [entry for entry in entries if entry.session_id in texts]
    return _section("Open todos", listed, item), sum(len(texts[e.session_id]) for e in listed)


def _costs(usage: pd.DataFrame) -> Section:
    columns = ["cost_usd", "unpriced_tokens", *TOKEN_COLUMNS]
    sums = usage.groupby(usage["project"].fillna(""))[columns].sum().reset_index()
    spent = {
        project: CostAndTokens(cost, unpriced, sum(tokens))
        for project, cost, unpriced, *tokens in rows_of(sums, "project", *columns)
    }

    def item(project: str) -> Item:
        tokens = f"{short_number(spent[project].tokens)} tokens"
        return Item(title=_name(project), place=tokens, fact=str(spent[project]))

    projects = sorted(spent, key=spent.__getitem__, reverse=True)
    return _section("Cost", projects, item, note="Estimates at list prices.")


def _expiring(catalog: Catalog, now: float) -> Section:
    """Claude Code goes by when a transcript was last written to."""
    setting = user_settings().get("cleanupPeriodDays")
    kept_days = setting if isinstance(setting, int | float) and setting >= 0 else KEPT_DAYS
    home = places.claude_home()
    archive = archive_home()
    archived = conversations_in(archive)
    ends = {}
    for path, written in conversations_in(home).items():
        end = written[MODIFIED] / 1e9 + kept_days * DAY
        if end < now + WARNING_DAYS * DAY:
            copy = archived.get(str(archive / Path(path).relative_to(home)))
            if copy is None or copy[SIZE] < written[SIZE]:
                ends[Path(path).stem] = end

    def item(row: Any) -> Item:
        days = int((ends[row.session_id] - now) // DAY)
        fact = f"in {counted(days, 'day')}" if days > 0 else "any time now"
        return Item(title=row.title, place=_name(row.project), fact=fact)

    rows = []
    if ends:
        sessions = catalog.sessions()
        is_listed = sessions.session_id.isin(ends) & (sessions.source != BACKGROUND_ENTRYPOINT)
        named = sessions.loc[is_listed, ["session_id", "title", "project"]].fillna("").itertuples()
        rows = sorted(named, key=lambda row: ends[str(row.session_id)])
    note = f"Claude Code deletes a transcript after {kept_days:g} days. "
    note += "To keep a copy, run opencli-nb archive."
    return _section("About to be deleted", rows, item, note=note)


def _section(heading: str, things: Sequence[T], item: Callable[[T], Item], **rest: Any) -> Section:
    items = [item(thing) for thing in things[:ITEMS_SHOWN]]
    return Section(heading=heading, items=items, more=len(things) - len(items), **rest)


def _item(entry: Entry, **facts: Any) -> Item:
    said = entry.error or entry.last_answer
    if entry.outcome == "stopped" and said:  # which may be from an earlier turn
        said = f"It last said: {said}"
    facts.setdefault("text", _plain(said))
    return Item(title=entry.title, place=entry.department or _name(entry.project), **facts)


def _place(work: Duty | RunRecord) -> str:
    """Empty for the summary, which has neither."""
    return work.department or Path(work.folder or "").name


def _by_duty(runs: list[RunRecord]) -> list[list[RunRecord]]:
    grouped = defaultdict(list)
    for run in runs:
        if run.status != "running":
            grouped[run.duty].append(run)
    return list(grouped.values())


def _some(lines: list[str]) -> list[str]:
    if len(lines) <= DETAILS_SHOWN + 1:
        return lines
    return [*lines[:DETAILS_SHOWN], f"and {len(lines) - DETAILS_SHOWN:,} more"]


def _figure(number: int, noun: str) -> tuple[str, str]:
    value, _, label = counted(number, noun).partition(" ")
    return value, label


def _plain(markdown: str) -> str:
    """The sentences of an answer. Code and tables make no sense when run into one line."""
    text = plain_text(markdown[:_MASKED_LENGTH])
    prose = _CODE_OR_TABLE.sub("…", text)
    return _MARKS.sub("", prose if prose.strip("…\n ") else text)


def _name(project: str) -> str:
    return PurePath(project).name or project


def _moment(moment: float) -> str:
    local = local_time(moment)
    return f"{local:%a} {local.day} {local:%b %H:%M}"
