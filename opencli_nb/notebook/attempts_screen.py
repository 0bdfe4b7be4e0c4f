"""A kernel shows attempts under the cell that is running. The widget is slow to import."""

from collections.abc import Iterator
from contextlib import contextmanager

from opencli_nb.attempting.screen import Screen


class CellScreen(Screen):
    def show(self, set_id: str, text: str) -> None:
        from opencli_nb.notebook.attempts_widget import show_in_cell

        show_in_cell(set_id)

    @contextmanager
    def watching(self, set_id: str) -> Iterator[None]:
        """What is shown stays, as it has the results and the buttons."""
        from opencli_nb.notebook.attempts_widget import show_in_cell
        from opencli_nb.notebook.kernel import Cell

        output = show_in_cell(set_id) if Cell.running().attended else None
        try:
            yield
        finally:
            if output:
                output.refresh()
