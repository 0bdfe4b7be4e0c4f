"""Following a chat's folder after it was renamed or moved in Jupyter."""

import asyncio

from opencli_nb.chat.contents import Contents
from opencli_nb.file_changes.store import Store, store_path


async def follow_folder(contents: Contents) -> None:
    """Between turns. The copies that a revert needs go along."""
    old = contents.folder
    new = contents.after_renames(old)
    if new == old:
        return
    changes = [change for turn in contents.turns for change in turn.changes]
    versions = {version for change in changes for version in (change.before, change.after)}
    await asyncio.to_thread(Store(store_path(new)).take_over, Store(store_path(old)), versions)
    contents.update(folder=str(new))
