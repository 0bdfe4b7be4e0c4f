"""Importing libraries that depend on `jsonschema`, without its slowest optional part."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_GRAMMAR = "rfc3987_syntax"


def import_quickly(name: str) -> ModuleType:
    """Import a module, putting off a grammar that takes over a second to build.

    `jsonschema` loads it wherever Jupyter has installed it. It gets a stand-in instead, which
    loads the real one if an IRI is ever checked.
    """
    if "jsonschema" in sys.modules or _GRAMMAR in sys.modules or not find_spec(_GRAMMAR):
        return import_module(name)
    stand_in = sys.modules[_GRAMMAR] = ModuleType(_GRAMMAR)
    stand_in.__dict__["is_valid_syntax"] = lambda *a: import_module(_GRAMMAR).is_valid_syntax(*a)
    try:
        return import_module(name)
    finally:
        sys.modules.pop(_GRAMMAR, None)
