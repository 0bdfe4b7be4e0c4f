"""`@name` in a prompt: which of the kernel's values it means."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from IPython.core.getipython import get_ipython

from opencli_nb.chat.summaries import Summary, is_a
from opencli_nb.errors import OpencliError

TRACEBACK = "traceback"
RECENT_CELLS = 20  # offered by the composer

_NAME = r"[^\W\d]\w*+"
_ACCESSOR = rf"""\.({_NAME})|\[(-?\d{{1,18}}|'[^'\\\n]{{0,100}}'|"[^"\\\n]{{0,100}}")\]"""
_MENTION = re.compile(
    r"^[ \t]*+(?P<fence>```|~~~)(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)"  # code and decorators stay
    r"|`[^`\n]*+`"
    r"|^(?:[ \t]*+@[\w.]++(?:\(.*\))?[ \t\r]*+\n){1,9}[ \t]*+(?:async def|def|class) \w+[(:]"
    # An ASCII letter before it makes an address; Chinese and Japanese put no space there.
    rf"|(?<![A-Za-z0-9_À-ɏ@/\\.+=-])@(?P<name>{_NAME})(?P<path>(?:{_ACCESSOR})*+)"
    r"(?![/\\@-]\w|\.\w|/)",  # these make it a file or a handle
    re.MULTILINE,
)
_CELL = re.compile(r"(In|Out)\[(-?\d+)\]")
_MISSING = object()


def variables() -> dict[str, Any]:
    """What the user has defined, without modules and IPython's own names."""
    shell = get_ipython()
    if shell is None:
        return {}
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if hidden.get(name, _MISSING) is not value
        and not re.fullmatch(r"_+|_i*\d*|__\w+__", name)
        and not issubclass(type(value), type(sys))
    }


def cells() -> list[str]:
    """The source of the cells that were run. A cell's position is its number; 0 is empty."""
    shell = get_ipython()
    return list(shell.history_manager.input_hist_raw) if shell and shell.history_manager else [""]


def mentions(prompt: str) -> dict[str, object]:
    """The values that a prompt names. Any other `@word` is left alone."""
    if "@" not in prompt or get_ipython() is None:
        return {}
    known = variables()
    found: dict[str, object] = {}
    for match in _MENTION.finditer(prompt):
        if match["name"]:
            found.update(_look_up(match["name"], match["path"], known))
    return found


def completions() -> list[dict[str, str]]:
    """What `@` can be followed by, as `name` and `description`."""
    offered = [(name, outline(value)) for name, value in variables().items()]
    if _last_error():
        offered.append((TRACEBACK, "the last error"))
    for number, source in reversed(list(enumerate(cells()))[1:][-RECENT_CELLS:]):
        offered.append((f"In[{number}]", source.strip().partition("\n")[0][:60]))
    return [{"name": name, "description": description} for name, description in offered]


def outline(value: Any) -> str:
    """A value's type and size, never its content. Lazy objects are not asked for theirs."""
    kind = type(value)
    if kind.__module__.partition(".")[0] in ("pandas", "numpy", "polars", "pyarrow", "torch"):
        shape = getattr(value, "shape", None)
        if isinstance(shape, tuple) and shape:
            return f"{kind.__name__}, {' x '.join(f'{size:,}' for size in shape)}"
    if kind in (str, bytes, list, tuple, dict, set):
        return f"{kind.__name__}, length {len(value):,}"
    return "class" if issubclass(kind, type) else kind.__name__


def _look_up(name: str, path: str, known: dict[str, Any]) -> Iterator[tuple[str, object]]:
    if name in known:
        yield from _follow(name, known[name], path)
    elif cell := _CELL.fullmatch(name + path):
        yield name + path, _cell(cell[1], int(cell[2]))
    elif name == TRACEBACK and not path:
        error = _last_error()
        if error is None:
            raise OpencliError("No cell has failed yet, so @traceback has nothing to send.")
        yield name, Summary("traceback", traceback_text(error))


def _follow(name: str, value: Any, path: str) -> Iterator[tuple[str, object]]:
    """Only the part that is named. `@data.csv` is a file, even beside a variable `data`."""
    for step in re.finditer(_ACCESSOR, path):
        try:
            part = getattr(value, step[1]) if step[1] else _item(value, ast.literal_eval(step[2]))
        except Exception:
            return
        if inspect.isroutine(part) and is_a(value, "pandas", "DataFrame", "Series"):
            break  # `@df.head()` is about df
        name, value = name + step[0], part
    yield name, value


def _item(value: Any, key: object) -> Any:
    if isinstance(value, Mapping) and key not in value:  # a defaultdict would gain the key
        raise KeyError(key)
    return value[key]


def _cell(which: str, number: int) -> object:
    sources = cells()
    if which == "In" and 0 < abs(number) < len(sources):
        return Summary("cell", sources[number])
    results = getattr(get_ipython(), "user_ns", {}).get("_oh", {})
    if which == "Out" and number in results:
        return results[number]
    what = "has not been run" if which == "In" else "gave no result"
    raise OpencliError(f"@{which}[{number}]: that cell {what} in this kernel.")


def _last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def traceback_text(error: BaseException) -> str:
    """Without the frames of the machinery that ran the code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        ("IPython.", "opencli_nb.")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
