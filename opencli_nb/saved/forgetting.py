"""Deleting the diffs and the copies of files that only one chat needed."""

import shutil
import time
from pathlib import Path

from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import activity
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.change_log import forget_diffs
from opencli_nb.file_changes.listings import TooManyFiles
from opencli_nb.file_changes.revert_plan import aside_name
from opencli_nb.file_changes.snapshots import snapshots_of
from opencli_nb.file_changes.versions import content_of
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatHeader, list_chats, load_turns
from opencli_nb.saved.replaced import with_replaced
from opencli_nb.saved.unfinished import finish_abandoned


def forget_files(header: ChatHeader) -> None:
    """For a chat that has been deleted."""
    finish_abandoned()
    others = list_chats()
    shared = {session for other in others for session in other.session_ids}
    for session_id in set(header.session_ids) - shared:
        forget_diffs(session_id)
    neighbours = [other for other in others if other.folder == header.folder]
    _drop_copies(Path(header.folder), neighbours)


def _drop_copies(folder: Path, neighbours: list[ChatHeader]) -> None:
    """`neighbours` are the saved chats that still work in the folder."""
    snapshots = snapshots_of(folder)
    store = snapshots.store
    if not store.path.exists():
        return
    at_work = [each for each in activity.watchers() if each.store == name_of(store.path)]
    if not neighbours and not at_work:
        shutil.rmtree(store.path, ignore_errors=True)
        return
    # A running turn has used all that it needs since it began, or finds it in the folder still.
    used_since = min([time.time(), *(watcher.start for watcher in at_work)]) - 0.02
    try:
        turns = [turn for chat in neighbours for turn in with_replaced(load_turns(chat.id))]
    except OpencliError:  # a newer version's chat, whose needs we cannot read
        return
    changes = [change for turn in turns for change in turn.changes]
    versions = [(each.path, version) for each in changes for version in (each.before, each.after)]
    with swallowing(TooManyFiles):
        versions += snapshots.survey().whole().items()
    needed = {content_of(version) for _, version in versions if version}
    needed |= {aside_name(path, version) for path, version in versions if version}
    store.keep_only(needed, used_since)
