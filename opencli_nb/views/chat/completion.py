"""What the composer offers after `@` and `/`, and the header offers for a folder."""

import asyncio
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from opencli_nb.chat.protocol import ListCommands, ListVariables, Owner, reply_to
from opencli_nb.conversation.details import Suggestion
from opencli_nb.views.chat.protocol import Offer

OFFERED = 30
_ENTRIES_READ = 20_000  # of one folder
_OUR_COMMANDS = [
    Suggestion("plan", "Only read, and end with a plan to approve"),
    Suggestion("rewind", "Go back to an earlier message, and retry it"),
    Suggestion("fork", "Go on in a copy of this chat"),
]


async def complete(chat: Owner, trigger: str, typed: str) -> list[Offer]:
    if trigger == "/":
        return _best([*await reply_to(chat, ListCommands()), *_OUR_COMMANDS], typed)
    files = await asyncio.to_thread(_files, chat.state.folder, typed, trigger == "folder")
    if trigger == "folder":
        return files
    return (_best(await reply_to(chat, ListVariables()), typed) + files)[:OFFERED]


def _best(candidates: Iterable[Suggestion], typed: str) -> list[Offer]:
    """Those whose name contains what was typed; first itself, then those that start with it."""
    wanted = typed.lower()
    found = [item for item in candidates if wanted in item.name.lower()]
    found.sort(key=lambda item: (item.name != typed, not item.name.lower().startswith(wanted)))
    return [Offer(item.name, item.name, item.description) for item in found[:OFFERED]]


def _files(folder: Path, typed: str, only_folders: bool) -> list[Offer]:
    start, slash, name = typed.rpartition("/")
    try:
        with os.scandir(folder / Path(start + slash).expanduser()) as entries:
            listed = [
                Suggestion(entry.name + "/" * entry.is_dir())
                for entry in itertools.islice(entries, _ENTRIES_READ)
                if name.lower() in entry.name.lower()
                and (name.startswith(".") or not entry.name.startswith((".", "__pycache__")))
                and entry.name.isprintable()
                and (entry.is_dir() or not only_folders)
            ]
    except (OSError, RuntimeError, ValueError):  # half-typed paths often name nothing
        return []
    offers = _best(sorted(listed, key=lambda item: item.name.lower()), name)
    for offer in offers:
        path = start + slash + offer.name
        offer.text = f'"{path}"' if " " in path and not only_folders else path
        offer.description = "" if path.endswith("/") else "file"
    return offers
