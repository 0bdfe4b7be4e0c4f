"""Clearing up after a chat that has been deleted."""

from opencli_nb.cells.history import forget_histories
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatHeader, list_chats, load_turns
from opencli_nb.saved.forgetting import forget_files
from opencli_nb.saved.replaced import delete_replaced, with_replaced


def forget_chat(header: ChatHeader, turns: list[Turn]) -> None:
    turns = list(with_replaced(turns))
    for turn in turns:
        for replaced in turn.replaced:
            delete_replaced(replaced)
    if with_cells := {turn.id for turn in turns if turn.cells}:
        with swallowing(OpencliError):  # a newer version's chat, whose needs we cannot read
            forget_histories(with_cells - _turns_in(header.folder))
    forget_files(header)


def _turns_in(folder: str) -> set[str]:
    """Of the chats that are left there. A fork shares its first turns with its original."""
    chats = [other for other in list_chats() if other.folder == folder]
    return {turn.id for chat in chats for turn in with_replaced(load_turns(chat.id))}
