"""Plain text that a notebook stores as a cell's output, such as a `repr`."""

from typing import Any

from opencli_nb.errors import OpencliError
from opencli_nb.text import shortened


def shown_text(text: str, longest: int | None = None) -> str:
    """Masked, and only then cut to `longest`, since no rule knows half a key."""
    from opencli_nb.masking.redaction import Redactor

    try:
        masked = with_tilde(Redactor().text(text))
    except OpencliError as error:  # the patterns cannot be read, so nothing can be masked
        return not_shown(error)
    return masked if longest is None else shortened(masked, longest)


def not_shown(error: OpencliError) -> str:
    return f"Not shown, as it cannot be masked. {error}"


def with_tilde(masked: str) -> str:
    return masked.replace("[masked:home]", "~")


def masked_in_cells(value: object, printer: Any, cycle: bool) -> None:
    """A `_repr_pretty_` for a value whose `repr` is also a message, where paths must be real."""
    printer.text(shown_text(repr(value)))
