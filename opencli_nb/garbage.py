"""Doing without the garbage collector while many lasting objects are made."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_FROZEN_BY_PYTHON = 1000  # at most; any more are the user's own doing


@contextmanager
def collector_paused() -> Iterator[None]:
    """Making many objects sets off collections, which in a kernel walk a large heap for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def import_quickly(name: str) -> None:
    """For a large library, where the collector takes a quarter of the time."""
    if name in sys.modules:
        import_module(name)  # which waits, if another thread is at it
        return
    with collector_paused():
        import_module(name)
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # This makes the new objects old, or the next collections would go through them all.
            gc.freeze()
            gc.unfreeze()
