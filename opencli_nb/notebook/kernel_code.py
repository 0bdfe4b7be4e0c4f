"""Running an agent's code among the user's variables, with its output kept from their cells.

It is not a cell: the execution count, the history, `_` and the last traceback stay the user's.
"""

import ast
import builtins
import codeop
import getpass
import inspect
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import Any

from IPython.core.getipython import get_ipython

from opencli_nb.agent.python_tools import ToolResult
from opencli_nb.conversation.model import Image, Json
from opencli_nb.notebook.kernel import run_on_a_new_loop
from opencli_nb.notebook.kernel_stop import raise_if_interrupted
from opencli_nb.notebook.mentions import traceback_text
from opencli_nb.text import encodable, without_terminal_codes
from opencli_nb.values.functions import result_of
from opencli_nb.values.pictures import picture_of
from opencli_nb.values.summaries import ITEM_LIMIT, cut_mark

MAX_FIGURES = 10
NO_OUTPUT = "No output."
_HEAD = ITEM_LIMIT * 2 // 3
_TAIL = ITEM_LIMIT - _HEAD - 200


class CapturedOutput:
    """The start and the end of what was written, however much that is, and the figures."""

    def __init__(self) -> None:
        self.images: list[Image] = []
        self._head = ""
        self._tail: deque[str] = deque(maxlen=_TAIL)
        self._size = 0
        self._figures = 0

    def write(self, text: str) -> None:
        self._size += len(text)
        room = _HEAD - len(self._head)
        self._head += text[:room]
        self._tail.extend(text[max(room, len(text) - _TAIL) :])

    def add_picture(self, value: object) -> None:
        self._figures += 1
        picture = self._figures <= MAX_FIGURES and picture_of(value)
        if picture:
            self.images.append(picture.image)

    def add_display(self, data: Json) -> None:
        kind = next((kind for kind in ("image/png", "image/jpeg") if kind in data), None)
        if kind:
            self.add_picture(Image(kind, data[kind]))
        elif text := data.get("text/markdown") or data.get("text/plain"):
            self.write(f"{text}\n")

    def result(self, *, is_error: bool = False) -> ToolResult:
        lost = self._size - len(self._head) - len(self._tail)
        kept = "".join([self._head, cut_mark(lost) if lost else "", *self._tail])
        text = without_terminal_codes(kept).replace("\r\n", "\n")
        if self._figures > MAX_FIGURES:
            text += f"\n[Only the first {MAX_FIGURES} of {self._figures} figures are shown.]"
        silent = "" if self.images else NO_OUTPUT
        return ToolResult(encodable(text).rstrip() or silent, self.images, is_error)


def run_code(code: str, output: CapturedOutput) -> ToolResult:
    """If it is interrupted, `output` has what it had shown by then."""
    shell: Any = get_ipython()
    failed = False
    with captured(output), shell.builtin_trap:
        try:
            value = _execute(shell, code)
            if value is not None and not _is_drawn(value):
                shown = result_of(value)
                output.write(shown.text)
                output.images += shown.images
        except (Exception, SystemExit) as error:
            output.write(traceback_text(error))
            failed = True
    return output.result(is_error=failed)


@contextmanager
def captured(output: CapturedOutput) -> Iterator[None]:
    """Collect prints, displays and figures, and refuse what would wait for the keyboard."""
    shell: Any = get_ipython()

    def take_display(message: Json) -> None:
        output.add_display(message["content"].get("data", {}))

    with ExitStack() as undo:
        for owner, name, replacement in (
            (sys.stdout, "write", _diverted(sys.stdout, output)),
            (sys.stderr, "write", _diverted(sys.stderr, output)),
            (builtins, "input", _no_keyboard),
            (getpass, "getpass", _no_keyboard),
            (shell, "ask_exit", sys.exit),  # `exit()` would end the kernel
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        shell.display_pub.register_hook(take_display)  # for this thread only
        undo.callback(shell.display_pub.unregister_hook, take_display)
        undo.enter_context(_own_figures(output))
        yield


def _execute(shell: Any, code: str) -> object:
    """Run it as IPython would, magics included, and return the last expression's value."""
    source = shell.transform_cell(code)
    name = shell.compile.cache(source, 0, raw_code=code)  # so that tracebacks show its lines
    tree = ast.parse(source, name)
    ends_in_a_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last: Any = tree.body.pop() if ends_in_a_value else None
    compiler: Any = codeop.Compile()  # remembers `from __future__` from one part to the next
    compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    parts = [compiler(ast.Module([statement], []), name, "exec") for statement in tree.body]
    if last:
        parts.append(compiler(ast.Expression(last.value), name, "eval"))
    if any(map(_awaits, parts)):
        value = run_on_a_new_loop(_evaluate_awaiting(shell, parts))
    else:
        value = None
        for part in parts:
            value = _evaluate(shell, part)
    return None if source.rstrip().endswith(";") else value


def _awaits(part: CodeType) -> bool:
    return bool(part.co_flags & inspect.CO_COROUTINE)


def _evaluate(shell: Any, part: CodeType) -> Any:
    value = eval(part, shell.user_global_ns, shell.user_ns)
    raise_if_interrupted()
    return value


async def _evaluate_awaiting(shell: Any, parts: list[CodeType]) -> object:
    value = None
    for part in parts:
        value = _evaluate(shell, part)
        if _awaits(part):
            value = await value
            raise_if_interrupted()
    return value


def _is_drawn(value: Any) -> bool:
    """Whether it is part of an open figure, which is sent anyway."""
    figure = getattr(value, "figure", None) if "matplotlib" in type(value).__module__ else None
    return any(manager.canvas.figure is figure for manager in _open_figures().values())


def _diverted(stream: Any, output: CapturedOutput) -> Callable[[str], int]:
    """Replaces the stream's method, not the stream, as logging handlers keep the stream."""
    write = stream.write
    # Threads that were there before belong to the user, but for the one relaying subprocesses.
    own = {threading.current_thread(), getattr(stream, "watch_fd_thread", None)}
    others = set(threading.enumerate()) - own

    def divert(text: str) -> int:
        (write if threading.current_thread() in others else output.write)(text)
        return len(text)

    return divert


@contextmanager
def _own_figures(output: CapturedOutput) -> Iterator[None]:
    """Figures that a waiting cell has open are neither drawn on nor sent."""
    theirs = dict(_open_figures())
    _open_figures().clear()
    try:
        yield
        for manager in list(_open_figures().values()):
            output.add_picture(manager.canvas.figure)
    finally:
        if _open_figures():
            sys.modules["matplotlib.pyplot"].close("all")
        _open_figures().update(theirs)


def _open_figures() -> dict[int, Any]:
    """Matplotlib has no public way to set figures aside without closing them."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}


def _no_keyboard(*_: object, **__: object) -> str:
    raise EOFError("Nobody can type here. Ask the user in your answer.")
