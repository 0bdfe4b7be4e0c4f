"""The code that an agent ran, whole and as a cell would run it. A page may have only its start."""

from __future__ import annotations

import shlex
from pathlib import Path

from opencli_nb.chat.protocol import Owner
from opencli_nb.errors import OpencliError
from opencli_nb.views.chat.protocol import StepCode


def code_of(chat: Owner, step_id: str) -> StepCode:
    steps = (step for turn in chat.conversation.turns for step in turn.steps)
    step = next((step for step in steps if step.id == step_id), None)
    if step and step.call.kind == "kernel-run":
        return StepCode(step.call.code, step.call.code)
    if step and step.call.is_bash:
        command = step.call.command
        lines = ["%%bash", command]
        if chat.state.folder != Path.cwd():  # its paths start from the chat's folder
            lines.insert(1, f"cd {shlex.quote(str(chat.state.folder))} || exit")
        return StepCode(command, "\n".join(lines))
    raise OpencliError("That step ran no code.")
