"""Where attempts are shown. This is a terminal; `notebook` puts a cell's output in its place."""

from collections.abc import Iterator
from contextlib import contextmanager


class Screen:
    def show(self, set_id: str, text: str) -> None:
        print(text)

    @contextmanager
    def watching(self, set_id: str) -> Iterator[None]:
        """Around a call that waits for them."""
        yield


_screen = Screen()


def this_screen() -> Screen:
    return _screen


def use_screen(screen: Screen) -> None:
    global _screen
    _screen = screen
