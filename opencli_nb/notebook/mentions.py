"""`@name` in a prompt: which of the kernel's values it means."""

import asyncio
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import InteractiveShell

from opencli_nb.conversation.details import Suggestion
from opencli_nb.errors import OpencliError
from opencli_nb.notebook import mention_paths as paths
from opencli_nb.notebook.mention_paths import NAME, PathError, PathStep, follow
from opencli_nb.text import shortened
from opencli_nb.values.summaries import Summary

TRACEBACK = "traceback"
RECENT_CELLS = 20  # offered by the composer
MOST_MENTIONS = 5_000  # in one message, counting repeats

_MENTION = re.compile(
    r"^[ \t]*+(?P<fence>```|~~~)(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)"  # code and decorators stay
    r"|`[^`\n]*+`"
    r"|^(?:[ \t]*+@[\w.]++(?:\(.*\))?[ \t\r]*+\n){1,9}[ \t]*+(?:async def|def|class) \w+[(:]"
    # An ASCII letter before it makes an address; Chinese and Japanese put no space there.
    rf"|(?<![A-Za-z0-9_À-ɏ@/\\.+=-])@(?P<name>{NAME})"
    r"(?![/\\@-]\w|\.\d|/(?!@))",  # these make it a file or a handle
    re.MULTILINE,
)
_NEXT_OPERAND = re.compile(rf"[-+/=]@({NAME})")  # as in `@a/@b`; elsewhere that is an address
_FILE_NAME = re.compile(r"[\w./\\-]{0,255}\w")
# A file that is yet to be made, or is misspelt, is Claude Code's to report.
_FILE_SUFFIX = re.compile(
    r"\.(csv|tsv|jsonl?|parquet|xlsx?|txt|md|py|ipynb|sql|html|ya?ml|toml|pdf|png|jpe?g|zip|gz"
    r"|arrow|feather|db|sqlite|h5|nc|np[yz]|pkl|pickle|joblib|pth?|onnx|svg|xml|docx|tex|log|ini)$"
)
_MISSING = object()
_ENDINGS = (OpencliError, KeyboardInterrupt, asyncio.CancelledError, TimeoutError)
# The functions of this package through which a prompt is sent or waited for.
_PROMPTING = frozenset({"claude", "ask", "send", "wait", "_wait_async", "check"})

_remembered: BaseException | None = None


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


def mentions(prompt: str, folder: Path = Path()) -> dict[str, object]:
    """The values that a prompt names. Any other `@word`, and a file of `folder`, is left alone.

    Raises `OpencliError` for a mention that starts at a value and cannot be followed.
    """
    if "@" not in prompt or get_ipython() is None:
        return {}
    known = variables()
    found: dict[str, object] = {}
    for count, (name, start, steps) in enumerate(_written(prompt, known)):
        if count == MOST_MENTIONS:
            raise OpencliError(
                f"A message takes up to {MOST_MENTIONS:,} mentions. Put the rest in a code block."
            )
        written = name + "".join(step.text for step in steps)
        word = _FILE_NAME.match(prompt, start)
        file_name = word[0] if word and word[0] != name else ""
        if written in found or (file_name and os.path.lexists(folder / file_name)):
            continue
        try:
            found.update(_look_up(name, steps, known))
        except PathError as error:
            if not _FILE_SUFFIX.search(file_name):
                raise OpencliError(f"@{shortened(written, 80)} cannot be sent: {error}") from None
    return found


def completions() -> list[Suggestion]:
    """What `@` can be followed by."""
    offered = [Suggestion(name, outline(value)) for name, value in variables().items()]
    if last_error():
        offered.append(Suggestion(TRACEBACK, "the last error"))
    for number, source in reversed(list(enumerate(cells()))[1:][-RECENT_CELLS:]):
        offered.append(Suggestion(f"In[{number}]", source.strip().partition("\n")[0][:60]))
    return offered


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


def _written(prompt: str, known: dict[str, Any]) -> Iterator[tuple[str, int, list[PathStep]]]:
    """Each name that a mention could start from, with its position and the path after it."""
    for match in _MENTION.finditer(prompt):
        name = match["name"]
        start = match.start("name")
        if name and name not in known:
            name = paths.before_unspaced_text(name)
        while name in known or name in ("In", "Out", TRACEBACK):
            steps = paths.read_path(prompt, start + len(name))
            yield name, start, steps
            end = start + len(name) + sum(len(step.text) for step in steps)
            operand = _NEXT_OPERAND.match(prompt, end)
            if not operand:
                break
            name = operand[1]
            start = operand.start(1)


def _look_up(name: str, steps: list[PathStep], known: dict[str, Any]) -> dict[str, object]:
    if name in known:
        return dict([follow(name, known[name], steps, known)])
    if name == TRACEBACK:
        if steps and steps[0].kind == "attribute":
            return {}  # the module
        error = last_error()
        if error is None:
            raise OpencliError("No cell has failed yet, so @traceback has nothing to send.")
        return {name: Summary("traceback", traceback_text(error))}
    if not steps or steps[0].kind != "item":
        return {}
    cell = _cell(name, paths.literal_of(steps[0], known))
    return dict([follow(name + steps[0].text, cell, steps[1:], known)])


def _cell(which: str, number: object) -> object:
    if type(number) is not int:
        raise PathError(f"name each cell by its number, as in @{which}[3] and @{which}[4].")
    sources = cells()
    if number < 0 and f"@In[{number}]" in sources[-1]:
        sources.pop()  # that is the cell which is asking
    if which == "In" and 0 < abs(number) < len(sources):
        return Summary("cell", sources[number])
    shell: Any = get_ipython()
    results = shell.history_manager.output_hist
    if which == "Out" and number in results:
        return results[number]
    what = "has not been run" if which == "In" else "gave no result"
    raise PathError(f"that cell {what} in this kernel.")


def traceback_text(error: BaseException) -> str:
    """Without the frames of the machinery that ran the code."""
    frames = error.__traceback__
    machinery = ("IPython.", "opencli_nb.", "asyncio.", "nest_asyncio2")
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(machinery):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def remember_errors(shell: InteractiveShell) -> None:
    """Look now and before each cell, as Python keeps only the very last error."""
    last_error()
    shell.events.register("pre_run_cell", lambda _cell: last_error())


def last_error() -> BaseException | None:
    """The user's last error, not that of a prompt which asked about it."""
    global _remembered
    newest = getattr(sys, "last_value", None)
    if newest is None or not _ended_a_prompt(newest):
        _remembered = newest
    return _remembered


def _ended_a_prompt(error: BaseException) -> bool:
    return isinstance(error, _ENDINGS) and any(
        frame.f_code.co_name in _PROMPTING
        and frame.f_globals.get("__name__", "").startswith("opencli_nb.")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
