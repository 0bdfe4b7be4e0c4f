"""Where a chat runs, as its header says it."""

import os
from dataclasses import dataclass

from opencli_nb.chat.following import FORKED
from opencli_nb.chat.protocol import ChatState
from opencli_nb.saved.claims import owner_label

MOVING = (
    "This chat moves to the background service once its work here is over. "
    "Until then, a restart would cut it off."
)
_FROM_HERE = "Keep running without this kernel"


@dataclass(frozen=True)
class Place:
    label: str
    note: str
    detach_label: str = _FROM_HERE
    is_here: bool = False


_HERE = Place("This kernel", "A restart of this kernel cuts off its work.", is_here=True)
_SERVICE = Place("Service", "It runs in the background service, which outlives any kernel.")
_ELSEWHERE = Place("", "", detach_label="")  # no menu; its banner says where it is open


def place_of(chat: ChatState, *, runs_here: bool) -> Place:
    """With no owner, where a message from this view would run."""
    owner = chat.owner
    if owner and owner.has_sent and owner.kind != "service":
        if owner.pid == os.getpid():
            return _HERE
        note = f"It runs in {owner.name or f'another {owner.kind}'}, and ends with that."
        label = owner_label(owner.kind, owner.name)
        return Place(label, note, f"Keep running without that {owner.kind}")
    if FORKED in chat.notes and not (owner and owner.has_sent):
        return _ELSEWHERE
    is_busy_there = owner is not None and owner.kind == "service" and not chat.is_idle
    return _HERE if runs_here and not (chat.header.detached or is_busy_there) else _SERVICE
