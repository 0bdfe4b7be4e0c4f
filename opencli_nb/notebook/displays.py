"""Our plain structs, such as `turn.denied`, as a cell's value.

Their `repr` has every field, so IPython is told to show a masked copy instead.
"""

from typing import Any

from IPython.core.getipython import get_ipython
from msgspec import Struct

from opencli_nb.attempting.screen import use_screen
from opencli_nb.errors import OpencliError
from opencli_nb.notebook.attempts_screen import CellScreen


def install() -> None:
    shell: Any = get_ipython()
    if shell is None:
        return
    shell.display_formatter.formatters["text/plain"].for_type(Struct, _print_masked)
    if hasattr(shell, "kernel"):
        use_screen(CellScreen())


def _print_masked(value: object, printer: Any, cycle: bool) -> None:
    if not type(value).__module__.startswith("opencli_nb."):
        printer.text(repr(value))
        return
    from opencli_nb.catalog.shown import shown_value
    from opencli_nb.masking.shown_text import not_shown

    try:
        printer.text(repr(shown_value(value)))
    except OpencliError as error:
        printer.text(not_shown(error))
