"""A progress bar for a terminal or a cell.

In a cell it is plain HTML. tqdm's own widget says "Loading widget…" once its kernel has gone.
"""

import html
import sys
from typing import Any

from tqdm import tqdm

_FACTS = "{desc} {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]"


def progress_bar(*, hidden: bool = False, **options: Any) -> Any:
    """It takes tqdm's options. Outside a kernel it shows only in a terminal."""
    ipython = sys.modules.get("IPython")
    if hidden or not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        return tqdm(disable=hidden or None, **options)
    return _InCell(bar_format=_FACTS, gui=True, **options)  # `gui`: tqdm itself prints nothing


class _InCell(tqdm):  # type: ignore[type-arg]
    def __init__(self, **options: Any) -> None:
        from IPython.display import display

        super().__init__(**options)
        self._output = display(self._content(), raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def display(self, *_: object, **__: object) -> None:
        self._output.update(self._content(), raw=True)

    def close(self) -> None:
        if not self.disable:
            self._output.update(self._content() if self.leave else {"text/plain": ""}, raw=True)
        super().close()

    def _content(self) -> dict[str, str]:
        text = str(self).strip(" :")
        bar = f'<progress value="{self.n:d}" max="{self.total:.0f}"></progress>'
        return {"text/plain": text, "text/html": f"{bar} {html.escape(text)}"}
