"""A hash of what a user's function does, for matching recordings.

It covers the function's code, the user's own functions and classes that it refers to, and the
numbers that they use. Other values are left out: they are often credentials, connections or paths,
which differ between machines, or lists that the function itself fills.
"""

from __future__ import annotations

import dis
import functools
import inspect
import site
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.digests import digest

_MOST_FUNCTIONS = 500
_NUMBERS = (bool, int, float, complex)
_STORES = ("STORE_GLOBAL", "STORE_DEREF")


def function_digests(tools: Iterable[PythonTool]) -> dict[str, str]:
    """By the tools' names."""
    return {tool.name: function_digest(tool.function) for tool in tools if tool.function}


def function_digest(function: Any) -> str:
    functions = list(dict.fromkeys(_functions_in(function)))
    numbers: list[tuple[str, Any]] = []
    if isinstance(function, functools.partial):
        numbers += [("", value) for value in function.args] + sorted(function.keywords.items())
    counters: set[str] = set()  # what the functions assign to is their state, and no input
    for each in functions:  # which grows meanwhile
        counters |= _assigned(each.__code__)
        for name, value in _referred_to(each):
            numbers.append((name, value))
            for helper in _functions_in(value):
                is_new = helper not in functions and len(functions) < _MOST_FUNCTIONS
                if is_new and not _is_installed(helper.__code__.co_filename):
                    functions.append(helper)
    numbers = [(name, v) for name, v in numbers if type(v) in _NUMBERS and name not in counters]
    return digest([[_text_of(each.__code__) for each in functions], numbers])


def _functions_in(value: Any) -> Iterator[FunctionType]:
    """The Python functions behind a callable, a class or an object."""
    if isinstance(value, FunctionType):
        yield inspect.unwrap(value, stop=_wraps_no_function)
    elif isinstance(value, functools.partial):
        yield from _functions_in(value.func)
    elif inspect.ismethod(value):
        yield from _functions_in(value.__func__)
        yield from _methods_of(type(value.__self__))
    elif isinstance(wrapped := inspect.getattr_static(value, "__wrapped__", None), FunctionType):
        yield from _functions_in(wrapped)  # as by `functools.cache`
    else:
        yield from _methods_of(value if isinstance(value, type) else type(value))


def _wraps_no_function(value: Any) -> bool:
    return not isinstance(value.__wrapped__, FunctionType)


def _methods_of(kind: type) -> Iterator[FunctionType]:
    for base in kind.__mro__:
        for member in list(vars(base).values()):
            method = member
            if isinstance(member, staticmethod | classmethod):
                method = member.__func__
            elif isinstance(member, property):
                method = member.fget
            if not isinstance(method, FunctionType):
                continue
            # What `dataclass` generates differs between Python's versions.
            file = method.__code__.co_filename
            generated = "__create_fn__" in method.__code__.co_qualname
            if not generated and not _is_installed(file):
                yield method


def _referred_to(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    if _is_installed(code.co_filename):
        return
    steps = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
    used = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    values = {name: function.__globals__[name] for name in used if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    attributes = sorted({name for inner in _nested(code) for name in inner.co_names})
    for name in sorted(values):
        value = values[name]
        if not isinstance(value, ModuleType):
            yield name, value
        elif not _is_installed(vars(value).get("__file__") or "<frozen"):
            yield from ((key, vars(value)[key]) for key in attributes if key in vars(value))
    yield from (("", value) for value in function.__defaults__ or ())
    yield from (function.__kwdefaults__ or {}).items()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _assigned(code: CodeType) -> set[str]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname in _STORES}


def _text_of(code: CodeType) -> Any:
    """The source, which unlike bytecode is the same in every version of Python."""
    try:
        return textwrap.dedent(inspect.getsource(code)).strip()
    except (OSError, SyntaxError):  # made by `exec`, or typed at a prompt
        return [
            [inner.co_code, inner.co_names, [c for c in inner.co_consts if type(c) is not CodeType]]
            for inner in _nested(code)
        ]


def _is_installed(file: str) -> bool:
    return file.startswith(_libraries())


@functools.cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders.append(str(Path(__file__).parents[1]))  # this package, also when it is a checkout
    return ("<frozen", *(f"{folder}/" for folder in folders))
