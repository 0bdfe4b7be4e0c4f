"""Checking the model and the effort that a person has chosen."""

from typing import get_args

from opencli_nb.conversation.model import Effort
from opencli_nb.errors import OpencliError

EFFORTS: tuple[Effort, ...] = get_args(Effort)


def check_effort(effort: object) -> Effort | None:
    if effort is not None and effort not in EFFORTS:
        raise OpencliError(
            f"There is no effort {effort!r}. Use one of: {', '.join(EFFORTS)}, "
            "or None for the model's own."
        )
    return effort


def check_model(name: object) -> str | None:
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise OpencliError('`model` takes a name such as "sonnet", or None for your default.')
    return name
