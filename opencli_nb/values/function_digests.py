"""A hash of what a user's function does, for matching recordings.

It covers the function's code, the user's own functions and classes that it refers to, and the
data that they use without changing it.
"""

import ast
import datetime
import dis
import functools
import inspect
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from decimal import Decimal
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.logs import log
from opencli_nb.secret_names import is_secret_variable, name_kind
from opencli_nb.values.digests import digest
from opencli_nb.values.summaries import is_a

Named = list[tuple[str, Any]]  # values, each with the name that the code knows it by

_MOST_FUNCTIONS = 500
_CONSTRUCTORS = ("__init__", "__post_init__")

_SIMPLE = (bool, int, float, complex, Decimal, datetime.date, datetime.timedelta)
_TABLES = (
    ("pandas", "DataFrame", "Series", "Index"),
    ("numpy", "ndarray", "number"),
    ("polars", "DataFrame", "Series"),
    ("pyarrow", "Table"),
)
_MAX_DEPTH = 20
_CHANGES_AND_GIVES = frozenset({"pop", "popitem", "setdefault"})
# Tables have methods of these names too, which give a new table.
_ONLY_CHANGES = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "remove", "reverse", "sort", "update"}
)


def function_digests(tools: Iterable[PythonTool]) -> dict[str, str]:
    """By the tools' names."""
    used = {tool.name: _used_by(tool.function) for tool in tools if tool.function}
    # What any of them changes is their state. Replay calls none, so it would never match.
    state: set[str] = set()
    for functions, _ in used.values():
        for function in functions:
            state |= _changed_by(function.__code__)
    return {name: _digest(*parts, state) for name, parts in used.items()}


def _digest(functions: list[FunctionType], values: Named, state: set[str]) -> str:
    texts = [_text_of(function.__code__) for function in functions]
    if not all(isinstance(text, str) for text in texts):
        # Only the source tells which containers are changed in place.
        values = [(name, value) for name, value in values if isinstance(value, Number | str)]
    data = [(name, _data_in(name, value)) for name, value in values if name not in state]
    data = [(name, value) for name, value in data if value is not None]
    return digest([texts, data])


def _used_by(function: Any) -> tuple[list[FunctionType], Named]:
    """The function and the user's code behind it, and the values that they refer to."""
    functions = list(dict.fromkeys(_functions_in(function)))
    values: Named = []
    if isinstance(function, functools.partial):
        values += [("", value) for value in function.args] + sorted(function.keywords.items())
    if inspect.ismethod(function):
        values.append(("self", function.__self__))
    for each in functions:  # which grows meanwhile
        for name, value in _referred_to(each):
            values.append((name, value))
            for helper in _functions_in(value):
                is_new = helper not in functions and len(functions) < _MOST_FUNCTIONS
                if is_new and not _is_installed(helper.__code__.co_filename):
                    functions.append(helper)
    mentioned = {name for each in functions for name in _names_in(each.__code__)}
    attributes = [pair for _, value in values for pair in _attributes(value, mentioned)]
    return functions, values + attributes


def _attributes(value: Any, names: set[str]) -> Iterator[tuple[str, Any]]:
    """Those that one of the user's own classes or objects has."""
    kind = value if isinstance(value, type) else type(value)
    module = sys.modules.get(kind.__module__)
    is_built_in = kind.__module__ in sys.stdlib_module_names
    if is_built_in or _is_installed(getattr(module, "__file__", None) or ""):
        return
    for name in sorted(names):
        yield name, inspect.getattr_static(value, name, None)


def _functions_in(value: Any) -> Iterator[FunctionType]:
    """The Python functions behind a callable, a class or an object."""
    if isinstance(value, FunctionType):
        yield inspect.unwrap(value, stop=_wraps_no_function)
    elif isinstance(value, functools.partial):
        yield from _functions_in(value.func)
    elif inspect.ismethod(value):
        yield from _functions_in(value.__func__)
        yield from _methods_of(type(value.__self__))
    elif isinstance(inspect.getattr_static(value, "__wrapped__", None), FunctionType):
        yield from _functions_in(inspect.getattr_static(value, "__wrapped__"))  # `functools.cache`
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
            # What `dataclass` and `NamedTuple` generate differs between Python's versions.
            file = method.__code__.co_filename
            generated = file.startswith("<") and base.__name__ not in method.__code__.co_qualname
            if not generated and not _is_installed(file):
                yield method


def _referred_to(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    if _is_installed(code.co_filename):
        return
    used = _operands(code, "LOAD_GLOBAL", "LOAD_NAME")
    values = {name: function.__globals__[name] for name in used if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    attributes = sorted(_names_in(code))
    for name in sorted(values):
        value = values[name]
        if not isinstance(value, ModuleType):
            yield name, value
        elif not _is_installed(vars(value).get("__file__") or "<frozen"):
            yield from ((key, vars(value)[key]) for key in attributes if key in vars(value))
    defaults = function.__defaults__ or ()
    parameters = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    yield from zip(parameters, defaults, strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _names_in(code: CodeType) -> set[str]:
    return {name for inner in _nested(code) for name in inner.co_names}


def _operands(code: CodeType, *operations: str) -> set[str]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname in operations}


def _changed_by(code: CodeType) -> set[str]:
    """The names of what a function assigns to, or changes in place as in `seen.append(x)`."""
    if code.co_name in _CONSTRUCTORS:
        return set()
    names = _operands(code, "STORE_GLOBAL", "STORE_DEREF")
    source = _text_of(code)
    if not isinstance(source, str):
        return names
    local_variables = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
    try:
        tree = ast.parse(source)
    except SyntaxError as error:  # a lambda in the middle of a statement
        log.debug("Cannot tell what a function changes: %s", error)
        return names
    for part in map(_target_of, ast.walk(tree)):
        while isinstance(part, ast.Subscript | ast.Attribute):
            if isinstance(part, ast.Attribute):
                names.add(part.attr)
            part = part.value
        if isinstance(part, ast.Name) and part.id not in local_variables:
            names.add(part.id)
    return names


def _text_of(code: CodeType) -> Any:
    """The source, which unlike bytecode is the same in every version of Python."""
    try:
        return textwrap.dedent(inspect.getsource(code)).strip()
    except (OSError, SyntaxError):  # made by `exec`, or typed at a prompt
        return [
            [inner.co_code, inner.co_names, [c for c in inner.co_consts if type(c) is not CodeType]]
            for inner in _nested(code)
        ]


@functools.cache
def _is_installed(file: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders.append(str(Path(__file__).parents[1]))  # this package, also when it is a checkout
    return file.startswith(("<frozen", *(f"{folder}/" for folder in folders)))


def _data_in(name: str, value: Any, inside: tuple[int, ...] = ()) -> Any:
    """`value` without what differs between machines: credentials, paths and connections.

    None if nothing is left.
    """
    if isinstance(value, _SIMPLE) or any(is_a(value, *kinds) for kinds in _TABLES):
        return value
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        return None
    if isinstance(value, str):
        return None if _is_personal(name, value) else value
    inside = (*inside, id(value))
    if isinstance(value, dict):
        return {
            key: _data_in(key if isinstance(key, str) else "", item, inside)
            for key, item in list(value.items())
        }
    if isinstance(value, list | tuple):
        return [_data_in(name, item, inside) for item in value]
    if isinstance(value, set | frozenset):
        return frozenset(item for item in value if _data_in("", item, inside) is not None)
    return None


def _target_of(node: ast.AST) -> ast.expr | None:
    """What this piece of code changes in place."""
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
            return node
        case ast.Call(ast.Attribute(target, method)) if method in _CHANGES_AND_GIVES:
            return target
        case ast.Expr(ast.Call(ast.Attribute(target, method), _, keywords)):
            in_place = any(keyword.arg == "inplace" for keyword in keywords)
            if in_place or method in _ONLY_CHANGES:
                return target
    return None


def _is_personal(name: str, text: str) -> bool:
    # By its name, since another machine may have an empty text in a credential's place.
    if name_kind(name) or name.lower() == "authorization":
        return True
    return text.startswith(("/", "~/")) or is_secret_variable(name, text)
