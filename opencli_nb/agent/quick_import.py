"""Importing a large library without the garbage collector, which takes a quarter of the time."""

import gc
import sys
from importlib import import_module

_FROZEN_BY_PYTHON = 1000  # at most; any more are the user's own doing


def import_quickly(name: str) -> None:
    if name in sys.modules or not gc.isenabled():
        import_module(name)  # which waits, if another thread is at it
        return
    gc.disable()
    try:
        import_module(name)
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # This makes the new objects old, or the next collections would go through them all.
            gc.freeze()
            gc.unfreeze()
    finally:
        gc.enable()
