"""What follows a variable's name in a mention, such as `.iloc[0:2]`, and the part that it picks.

Attributes and items are read as Python reads them. Nothing is given to `eval`, as a call that is
only talked about, such as `@order.pay()`, must not be made.
"""

import ast
import difflib
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from opencli_nb.errors import OpencliError
from opencli_nb.text import shortened
from opencli_nb.values.summaries import is_a

NAME = r"[^\W\d]\w*+"
LONGEST_PATH = 150  # characters; with its variable's name, a path names an attachment

# These change nothing, and whoever writes one means less than the whole table.
_TABLE_METHODS = ("head", "tail", "describe", "drop", "filter", "select")
_NAMES_COMPARED = 2_000  # to suggest one for a misspelt name
_ATTRIBUTE = re.compile(rf"\.{NAME}")
_QUOTED_OR_BRACKET = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|[][()\n]""")
_UNSPACED_TEXT = re.compile(r"[\u2e80-\ud7ff].*")
_MISSING = object()
_ASSIGN = "Put the value in a variable, and mention that."


class PathError(OpencliError):
    """Why a path leads to nothing that can be sent."""


@dataclass(frozen=True)
class PathStep:
    kind: Literal["attribute", "item", "call", "unclosed"]
    text: str  # as it was written, with its dot or brackets


def read_path(prompt: str, start: int) -> list[PathStep]:
    """The steps that are written from `start` on."""
    steps: list[PathStep] = []
    position = start
    while position - start <= LONGEST_PATH:
        if attribute := _ATTRIBUTE.match(prompt, position):
            steps.append(PathStep("attribute", attribute[0]))
        elif prompt.startswith(("[", "("), position):
            steps.append(_bracketed(prompt, position))
        else:
            break
        if steps[-1].kind == "unclosed":
            break
        position += len(steps[-1].text)
    return steps


def before_unspaced_text(word: str) -> str:
    """Chinese, Japanese and Korean go on right after a name."""
    return _UNSPACED_TEXT.sub("", word)


def follow(
    name: str, value: Any, steps: list[PathStep], variables: Mapping[str, Any]
) -> tuple[str, object]:
    """The part of `value` that the steps pick, and its name. Raises `PathError`."""
    if sum(len(step.text) for step in steps) > LONGEST_PATH:
        raise PathError(f"it is over {LONGEST_PATH} characters long. {_ASSIGN}")
    owner = None
    table = None  # the last table or array on the way, with its name
    for step in steps:
        if step.text.startswith("(") and not _is_table_method(value, owner):
            break  # `@clean(df)` is about the function, and `@df(the old one)` is prose
        if _is_data(value):
            table = name, value
        shorter = before_unspaced_text(step.text)
        runs_on = step.kind == "attribute" and shorter not in (step.text, ".")
        if runs_on and not _has(value, step.text.removeprefix(".")):
            return follow(name, value, read_path(shorter, 0), variables)
        owner = value
        value = _take(name, owner, step, variables)
        name += step.text
    is_method = inspect.ismethod(value) or inspect.isbuiltin(value)
    if table and is_method and (_is_data(owner) or _is_accessor(owner)):
        return table  # `@df.groupby("shop").sum()` is about df
    if owner is not None and inspect.isbuiltin(value):
        raise PathError(f"{name} is a method, which a mention does not call. {_ASSIGN}")
    if owner is not None and _is_accessor(value):
        raise PathError(f"{name} holds no data of its own. Name the rows or the column.")
    return name, value


def literal_of(step: PathStep, variables: Mapping[str, Any]) -> Any:
    """What stands between a subscript's brackets."""
    subscript = _parsed(step)
    assert isinstance(subscript, ast.Subscript)
    return _key(subscript.slice, variables)


def _bracketed(prompt: str, start: int) -> PathStep:
    depth = 0
    for token in _QUOTED_OR_BRACKET.finditer(prompt, start, start + LONGEST_PATH + 1):
        if token[0] == "\n":
            break
        if token[0] in ("[", "("):
            depth += 1
        elif token[0] in ("]", ")"):
            depth -= 1
        if depth == 0:
            text = prompt[start : token.end()]
            return PathStep("item" if text.startswith("[") else "call", text)
    return PathStep("unclosed", prompt[start])


def _take(name: str, value: Any, step: PathStep, variables: Mapping[str, Any]) -> Any:
    try:
        match step.kind:
            case "attribute":
                return _attribute(name, value, step.text.removeprefix("."))
            case "item":
                return _item(name, value, literal_of(step, variables))
            case "call":
                return _call(value, step, variables)
    except PathError:
        raise
    except Exception as error:  # a property or `__getitem__` may raise anything
        cause = shortened(f"{type(error).__name__}: {error}", 200)
        raise PathError(f"{name}{step.text} fails with {cause}") from None
    raise PathError(f"its {step.text} is not closed within {LONGEST_PATH} characters of the line.")


def _attribute(name: str, value: Any, attribute: str) -> Any:
    is_table = _has_columns(value)
    if is_table and attribute in value.columns:
        return value[attribute]  # also `count` or `size`, which Python would take for pandas' own
    try:
        return getattr(value, attribute)
    except AttributeError:
        if inspect.getattr_static(value, attribute, _MISSING) is not _MISSING:
            raise  # from inside a property
    names = value.columns if is_table else [n for n in dir(value) if not n.startswith("_")]
    what = "column" if is_table else "attribute"
    raise PathError(f"{name} has no {what} {attribute!r}.{_suggestion(attribute, names)}")


def _item(name: str, value: Any, key: Any) -> Any:
    if not hasattr(type(value), "__getitem__"):
        raise PathError(f"{name} is of type {type(value).__name__}, which has no items.")
    if isinstance(value, Mapping) and key not in value:  # a defaultdict would gain the key
        raise PathError(f"{name} has no key {key!r}.{_suggestion(key, value)}")
    if is_a(value, "pandas", "DataFrame") and isinstance(key, str) and key not in value.columns:
        raise PathError(f"{name} has no column {key!r}.{_suggestion(key, value.columns)}")
    return value[key]


def _call(method: Any, step: PathStep, variables: Mapping[str, Any]) -> Any:
    call = _parsed(step)
    assert isinstance(call, ast.Call)
    arguments = [_key(argument, variables) for argument in call.args]
    named = {str(keyword.arg): _key(keyword.value, variables) for keyword in call.keywords}
    if named.get("inplace"):
        raise PathError("a mention changes nothing, so leave out inplace.")
    return method(*arguments, **named)


def _parsed(step: PathStep) -> ast.expr:
    try:
        return ast.parse(f"_{step.text}", mode="eval").body
    except (SyntaxError, ValueError):
        raise PathError(f"{step.text} is not Python. If it is text, put a space first.") from None


def _key(node: ast.expr | None, variables: Mapping[str, Any]) -> Any:
    match node:
        case None:
            return None
        case ast.Slice(lower, upper, step):
            return slice(*(_key(bound, variables) for bound in (lower, upper, step)))
        case ast.Tuple(members):
            return tuple(_key(member, variables) for member in members)
        case ast.List(members):
            return [_key(member, variables) for member in members]
        case ast.Name(name) if name not in variables:
            raise PathError(f"there is no variable {name}. If it is text, put it in quotes.")
        case ast.Name(name) if _is_plain_key(variables[name]):
            return variables[name]
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return ast.literal_eval(node)
    raise PathError(f"a mention does not work out {ast.unparse(node)}. {_ASSIGN}")


def _is_plain_key(key: Any) -> bool:
    """pandas would call a function that is given as a key."""
    members = key if isinstance(key, tuple) else [key]
    return not any(map(callable, members))


def _has(value: Any, attribute: str) -> bool:
    return (_has_columns(value) and attribute in value.columns) or hasattr(value, attribute)


def _has_columns(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def _is_table(value: object) -> bool:
    return any(is_a(value, library, "DataFrame", "Series") for library in ("pandas", "polars"))


def _is_data(value: object) -> bool:
    return _is_table(value) or is_a(value, "numpy", "ndarray") or is_a(value, "pandas", "Index")


def _is_table_method(value: object, owner: object) -> bool:
    return _is_table(owner) and inspect.ismethod(value) and value.__name__ in _TABLE_METHODS


def _is_accessor(value: object) -> bool:
    """Such as `df.iloc` or `names.str`."""
    if is_a(value, "pandas", "DataFrame", "Series", "Index"):
        return False  # without making a repr
    return type(value).__module__.startswith("pandas") and repr(value) == object.__repr__(value)


def _suggestion(wanted: object, names: Iterable[object]) -> str:
    if not isinstance(wanted, str):
        return ""
    first = [name for name in islice(names, _NAMES_COMPARED) if isinstance(name, str)]
    close = difflib.get_close_matches(wanted, first, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
