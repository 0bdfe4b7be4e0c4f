"""What the buttons of a chat's view need beyond one command to its owner."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from opencli_nb.chat.protocol import Owner, Withdraw, reply_to
from opencli_nb.conversation.model import Step
from opencli_nb.conversation.requests import Request
from opencli_nb.errors import OpencliError
from opencli_nb.values.attachments import in_full
from opencli_nb.views.chat.protocol import StepCode, TakenBack


async def take_back(chat: Owner, turn_id: str) -> TakenBack:
    queued = chat.turn(turn_id)
    attached = in_full(queued, chat.conversation.turns)
    if not await reply_to(chat, Withdraw(turn_id)):
        raise OpencliError("That message has already been sent or withdrawn.")
    unnamed = [item for item in attached if f"@{item.name}" not in queued.prompt]
    pictures = [item.image for item in unnamed if item.image]
    left_out = [item.name for item in unnamed if not item.image]
    return TakenBack(queued.prompt, pictures, left_out)


def code_of(chat: Owner, step_id: str) -> StepCode:
    """All of it, where a page may have only its start."""
    call = next((step.call for step in _steps(chat) if step.id == step_id), None)
    if call and call.kind == "kernel-run":
        return StepCode(call.code, call.code)
    if call and call.is_bash:
        lines = ["%%bash", call.command]
        if chat.state.folder != Path.cwd():  # its paths start from the chat's folder
            lines.insert(1, f"cd {shlex.quote(str(chat.state.folder))} || exit")
        return StepCode(call.command, "\n".join(lines))
    raise OpencliError("That step ran no code.")


def refused_request(chat: Owner, request_id: str) -> Request:
    for step in _steps(chat):
        if step.request and step.request.id == request_id:
            return step.request
    raise OpencliError("That step has been allowed already.")


def _steps(chat: Owner) -> Iterator[Step]:
    return (step for turn in chat.conversation.turns for step in turn.steps)
