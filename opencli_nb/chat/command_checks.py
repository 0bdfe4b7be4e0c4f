"""What the types of a command cannot promise, checked before it changes a chat."""

import os
from contextlib import suppress

import msgspec

from opencli_nb.chat import protocol
from opencli_nb.conversation.model import Json, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatHeader

_SETTABLE = {field.name: field.type for field in msgspec.structs.fields(ChatHeader)}
del _SETTABLE["id"]
_ARE_SAVED = (
    protocol.Talking
    | protocol.AllowRefused
    | protocol.Choosing
    | protocol.SetSecrets
    | protocol.Branching
)


def check_command(command: object, turns: list[Turn]) -> None:
    if isinstance(command, _ARE_SAVED):
        _check_text(command)
    match command:
        case protocol.Configure():
            check_settings({"asked_from": [command.origin or ""]} | command.fields)
        case protocol.Revert(_, paths) | protocol.UndoRevert(_, paths):
            for path in paths:
                _check_path(path)
        case protocol.SetFolder(folder):
            _check_path(folder)
        case protocol.AmendStep(turn_id, step_id):
            steps = (step for turn in turns if turn.id == turn_id for step in turn.steps)
            if all(step.id != step_id for step in steps):
                raise OpencliError("That step is no longer in the chat.")


def check_settings(fields: Json) -> None:
    """With a wrong one, the saved chat could not be written or read again."""
    for name, value in fields.items():
        if name not in _SETTABLE:
            raise OpencliError(f"A chat has no setting {name[:200]!r}.")
        try:
            msgspec.json.encode(msgspec.convert(value, _SETTABLE[name]))
        except (msgspec.ValidationError, UnicodeError) as error:
            raise OpencliError(f"A chat cannot have that `{name}`: {error}.") from None


def _check_text(command: object) -> None:
    if isinstance(command, protocol.Send):  # a cell's text is mended when it is attached
        command = msgspec.structs.replace(command, focus=None)
    try:
        msgspec.json.encode(command)
    except UnicodeError as error:
        raise OpencliError(f"That text cannot be saved: {error}.") from None


def _check_path(path: str) -> None:
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(path):
            return
    raise OpencliError(f"No file or folder can be called {path[:200]!r}.")
