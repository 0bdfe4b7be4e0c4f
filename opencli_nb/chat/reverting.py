"""Taking back a turn's changes, as far as that concerns the chat. All of it runs on the runner."""

from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import RevertError
from opencli_nb.file_changes.reports import PreviewRow, RevertReport


async def preview(queue: TurnQueue, turn: Turn) -> list[PreviewRow]:
    await _get_ready(queue)
    later = _changed_later(queue, turn)
    return await queue.tracking.run(lambda tracker: tracker.preview_revert(turn, later))


async def revert(queue: TurnQueue, turn: Turn, paths: list[str]) -> RevertReport:
    await _get_ready(queue)
    later = _changed_later(queue, turn)
    report = await queue.tracking.run(lambda tracker: tracker.revert(turn, paths, later))
    return _kept(queue, turn, report)


async def undo(queue: TurnQueue, turn: Turn, paths: list[str]) -> RevertReport:
    await _get_ready(queue)
    report = await queue.tracking.run(lambda tracker: tracker.undo_revert(turn, paths))
    return _kept(queue, turn, report)


async def _get_ready(queue: TurnQueue) -> None:
    if queue.busy:
        raise RevertError("The agent is at work in this folder. Stop it, or wait, first.")
    await queue.contents.read_saved()  # another kernel may have reverted


def _kept(queue: TurnQueue, turn: Turn, report: RevertReport) -> RevertReport:
    if report.restored:
        header = queue.header
        header.notes_for_agent = [*header.notes_for_agent, f"The user did this: {report}"]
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
