"""A progress bar for a terminal or a cell.

In a cell it is plain HTML. tqdm's own widget says "Loading widget…" once its kernel has gone.
"""

import html
import secrets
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
        from IPython.display import DisplayHandle

        super().__init__(**options)
        display_id = secrets.token_hex(8)
        self._output: Any = DisplayHandle(display_id)  # type: ignore[no-untyped-call]
        # Metadata is saved, so a page that was reloaded can tell which output an update is for.
        self._metadata = {"opencli_nb": {"display_id": display_id}}
        self._output.display(self._content(), raw=True, metadata=self._metadata)  # type: ignore[no-untyped-call]

    def display(self, *_: object, **__: object) -> None:
        self._update(self._content())

    def close(self) -> None:
        if not self.disable:
            self._update(self._content() if self.leave else {"text/plain": ""})
        super().close()

    def _update(self, content: dict[str, str]) -> None:
        self._output.update(content, raw=True, metadata=self._metadata)

    def _content(self) -> dict[str, str]:
        text = str(self).strip(" :")
        amount = f'value="{self.n:d}" max="{self.total:.0f}"'
        bar = f'<progress {amount} style="vertical-align: middle"></progress>'
        return {"text/plain": text, "text/html": f"{bar} {html.escape(text)}"}
