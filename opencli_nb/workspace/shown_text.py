"""Plain text that a notebook stores as a cell's output, such as a `repr`."""

from __future__ import annotations

from typing import Any

from opencli_nb.errors import OpencliError
from opencli_nb.text import shortened


def shown_text(text: str, longest: int | None = None) -> str:
    """Masked, and only then cut to `longest`, since no rule knows half a key."""
    from opencli_nb.workspace.redaction import Redactor

    try:
        masked = with_tilde(Redactor().text(text))
    except OpencliError as error:  # the patterns cannot be read, so nothing can be masked
        return not_shown(error)
    return masked if longest is None else shortened(masked, longest)


def not_shown(error: OpencliError) -> str:
    return f"Not shown, as it cannot be masked. {error}"


def with_tilde(masked: str) -> str:
    return masked.replace("[masked:home]", "~")


class MaskedInCells:
    """For a value whose `repr` is also its message in a terminal, where paths must be real."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(shown_text(repr(self)))
