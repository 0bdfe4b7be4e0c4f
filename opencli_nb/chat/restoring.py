"""Reverting a turn's files and cells together, undoing that, and showing it ahead."""

from opencli_nb.cells.reverting import CellReverter
from opencli_nb.chat.moved_folder import follow_folder
from opencli_nb.chat.protocol import PreviewRevert, Revert, UndoRevert
from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import RevertError
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.text import name_some

USER_DID = "The user did this: "


async def restore(
    command: PreviewRevert | Revert | UndoRevert, turn: Turn, queue: TurnQueue
) -> list[PreviewRow] | RevertReport:
    if not queue.busy:
        await follow_folder(queue.contents)
    if queue.busy:  # perhaps only by now
        raise RevertError("The agent is at work in this folder. Stop it, or wait, first.")
    if any(step.status == "running" and step.call.kind == "subagent" for step in turn.steps):
        raise RevertError("A subagent of that turn is still at work. Stop it, or wait, first.")
    later = _changed_later(queue, turn)
    undo = isinstance(command, UndoRevert)
    cells = CellReverter(turn, queue.contents.folder, undo)
    if isinstance(command, PreviewRevert):
        files = await queue.tracking.run(lambda tracker: tracker.preview_revert(turn, later))
        return await cells.preview() + files
    chosen, paths = cells.named(command.paths)
    refusal, restorable = await cells.refusal(chosen)
    has_files = bool(paths or not command.paths)
    if refusal:
        if has_files and not undo:
            rows = await queue.tracking.run(lambda tracker: tracker.preview_revert(turn, later))
            restorable += [
                row.path for row in rows if row.ticked and row.path in (paths or [row.path])
            ]
        rest = f" To take only the others, pass their names: {name_some(restorable)}."
        raise RevertError(refusal + (rest if restorable else ""), restorable)
    report = RevertReport(undo)
    try:
        if has_files and undo:
            report = await queue.tracking.run(lambda tracker: tracker.undo_revert(turn, paths))
        elif has_files:
            report = await queue.tracking.run(lambda tracker: tracker.revert(turn, paths, later))
    except RevertError as error:
        error.restorable += restorable
        raise
    if not (undo or command.paths):
        report.left |= _listed_later(queue, turn)
    try:
        await cells.carry_out(chosen, report)
    finally:
        if report.restored:
            header = queue.header
            header.notes_for_agent = [*header.notes_for_agent, f"{USER_DID}{report}"]
        queue.contents.save(turn)
        queue.turn_changed(turn)
    return report


def _changed_later(queue: TurnQueue, turn: Turn) -> dict[str, int]:
    """For each file that a later turn has changed, the number of the last such turn."""
    position = queue.number_of(turn)
    return {
        path: number
        for number, later in enumerate(queue.turns[position:], position + 1)
        for change in later.changes
        for path in (change.path, change.old_path)
        if path and not change.reverted
    }


def _listed_later(queue: TurnQueue, turn: Turn) -> dict[str, str]:
    """For each file that the turn's subagent changed after a later turn, where to revert that."""
    position = queue.number_of(turn)
    calls = {step.id for step in turn.steps}
    return {
        change.path: f"its subagent changed it after a later turn did. Revert it in turn {number}"
        for number, later in enumerate(queue.turns[position:], position + 1)
        for change in later.changes
        if change.tool_use_id in calls and not change.reverted
    }
