"""How an attempt stands, for the table and for every view."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from opencli_nb.agent.failures import CEILING
from opencli_nb.attempting import running
from opencli_nb.attempting.applying import standing_application
from opencli_nb.attempting.chats import chat_at_work, chat_of, chats_in_copy, is_checking
from opencli_nb.attempting.records import AttemptRecord, Check, Differences, Record
from opencli_nb.attempting.undone import as_it_stands
from opencli_nb.attempting.work import as_changes, digest_of, unapplied, work_of
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.conversation.model import Change, Turn
from opencli_nb.conversation.tools import label, target
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import inherit_sharing, mark_sharing
from opencli_nb.file_changes.store import Store
from opencli_nb.saved.replaced import with_replaced

AttemptStatus = Literal[
    "working", "approval", "checking", "done", "stopped", "failed", "not started"
]
UNDER_WAY: tuple[AttemptStatus, ...] = ("working", "approval", "checking")


class Summary(Struct, kw_only=True):
    number: int
    status: AttemptStatus
    model: str | None
    activity: str = ""
    answer: str = ""
    error: str = ""
    refused: int = 0  # steps
    cost_usd: float | None = None
    duration: float | None = None
    changes: list[Change] | None = None  # None while they are being made, or cannot be read
    check: Check | None = None
    check_is_outdated: bool = False
    is_applied: bool = False  # some of it, at least
    has_unapplied: bool = False
    is_discarded: bool = False

    @property
    def passed(self) -> bool | None:
        """None unless the check has judged the files as they are now."""
        if self.check is None or self.check_is_outdated or self.changes is None:
            return None
        return {"passed": True, "failed": False, "timed out": False}.get(self.check.status)


def status_now(record: Record, number: int, program: Program) -> AttemptStatus:
    _held_open = chats_in_copy(record, number, program)
    return status_of(record, number, chat_of(record.attempts[number], program))


def status_of(record: Record, number: int, chat: ChatLink | None) -> AttemptStatus:
    """`chat` is its own. A fork of that counts while it is open in this process."""
    attempt = record.attempts[number]
    leading = chat_at_work(record, number) or chat
    state = leading.state if leading else None
    if state and state.requests:
        return "approval"
    if state and not state.is_idle:
        return "working"
    if is_checking(attempt):
        return "checking"
    last = chat.conversation.turns[-1:] if chat else []
    if running.is_followed(record.id, number):
        return "checking" if record.check and last and last[0].status == "done" else "working"
    if not last:
        return "not started" if chat else "stopped"
    if last[0].failure == CEILING:
        return "not started"
    match last[0].status:
        case "queued" | "running":
            return "working"
        case ending:
            return ending


def summarise(record: Record, number: int, program: Program) -> Summary:
    """It looks at the copy, so it blocks."""
    record = as_it_stands(record, [number])
    attempt = record.attempts[number]
    chats = chats_in_copy(record, number, program)
    chat = chat_of(attempt, program)
    summary = Summary(
        number=number,
        status=status_of(record, number, chat),
        model=attempt.model,
        check=_check_of(attempt),
        is_applied=standing_application(record, number) is not None,
        is_discarded=attempt.discarded_at is not None,
    )
    turns = _all_turns(chats)
    _add_spending(summary, turns)
    if chat and (latest := chat.conversation.turns[-1:]):
        _add_answer(summary, latest[0])
        summary.activity = activity_of(chat_at_work(record, number) or chat)
    elif not chat:
        summary.error = "Its chat has been deleted, or never began."
    if summary.status in UNDER_WAY:
        return summary
    try:
        work = work_of(record, number)
    except (OpencliError, OSError) as error:
        summary.error = str(error)
        return summary
    summary.changes = _changes(record, work, turns)
    summary.has_unapplied = bool(unapplied(record, number, work))
    if summary.check and summary.check.work:
        summary.check_is_outdated = summary.check.work != digest_of(work)
    return summary


def activity_of(chat: ChatLink) -> str:
    """A request is named, as its card does not say which attempt it is from."""
    state = chat.state
    for request in state.requests[:1]:
        asked = f"{label(request.tool)} {target(request.input, chat.folder)}"
        return f"Asks for: {asked}"
    return state.activity


def _check_of(attempt: AttemptRecord) -> Check | None:
    check = attempt.check
    was_cut_off = check and check.status == "running" and not is_checking(attempt)
    return Check(status="stopped") if was_cut_off else check


def _all_turns(chats: list[ChatLink]) -> list[Turn]:
    """Each once, though a fork repeats them. Those that a retry replaced were paid for too."""
    standing = [turn for chat in chats for turn in list(chat.conversation.turns)]
    return list({turn.id: turn for turn in with_replaced(standing)}.values())


def _add_answer(summary: Summary, last: Turn) -> None:
    summary.model = last.model or summary.model
    summary.answer = last.text
    summary.error = last.error or last.cut_off
    summary.refused = sum(step.status == "denied" for step in last.steps)


def _add_spending(summary: Summary, turns: list[Turn]) -> None:
    costs = [turn.usage.cost_usd for turn in turns if turn.usage.cost_usd is not None]
    summary.cost_usd = sum(costs) if costs else None
    durations = [turn.duration for turn in turns if turn.duration is not None]
    summary.duration = sum(durations) if durations else None


def _changes(record: Record, work: Differences, turns: list[Turn]) -> list[Change]:
    """With what the chat's turns found out about who wrote each file, and whether it is private."""
    described = _described(tuple(work.items()), record.kept.path, Path(record.top))
    prefix = "".join(f"{part}/" for part in Path(record.folder).relative_to(record.top).parts)
    seen = [replace(c, path=prefix + c.path) for turn in turns for c in turn.changes]
    by_tools = {c.path for c in seen} - {c.path for c in seen if c.source != "tool"}
    whole = Turn(id="", changes=[replace(change) for change in described])
    for change in whole.changes:
        if change.path in by_tools:
            change.source = "tool"
    inherit_sharing(whole, [Turn(id="", changes=seen)])
    return whole.changes


@lru_cache(maxsize=32)  # views ask again at every change of any attempt
def _described(
    work: tuple[tuple[str, tuple[str | None, str | None]], ...], store: Path, top: Path
) -> list[Change]:
    changes = as_changes(dict(work), Store(store))
    mark_sharing(changes, top)
    return changes
