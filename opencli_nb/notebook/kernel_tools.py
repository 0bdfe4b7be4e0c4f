"""The tools that let an agent look at the kernel and run code in it."""

import asyncio
from collections.abc import Callable
from functools import partial

from opencli_nb.agent import runner
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.cells.model import Cell
from opencli_nb.cells.progress import SECONDS_BETWEEN_SHOWS
from opencli_nb.chat.protocol import AmendStep, Owner, WaitFor
from opencli_nb.conversation.model import Json
from opencli_nb.conversation.tools import KERNEL_PREFIX, KERNEL_RUN
from opencli_nb.notebook import mentions
from opencli_nb.notebook.kernel_code import NO_OUTPUT, CapturedOutput, run_code
from opencli_nb.notebook.kernel_queue import INTERRUPTED, in_kernel
from opencli_nb.values.schemas import object_schema
from opencli_nb.values.summaries import cut, describe

_STOPPED = ToolResult("KeyboardInterrupt: The agent was stopped.", is_error=True)
_RUN_DESCRIPTION = (
    "Run Python in the user's live Jupyter kernel, among their variables. Returns what it prints, "
    "the last expression's value, Matplotlib figures and any traceback. Assignments last, so put "
    "results in new variables unless asked to change the user's. IPython magics work, and input() "
    "does not. Top-level await runs on a new event loop, whose tasks and connections end with the "
    "call."
)


def list_variables() -> str:
    """List the variables in the user's Jupyter kernel, with their types and sizes."""
    listed = [f"{name}: {mentions.outline(value)}" for name, value in mentions.variables().items()]
    return "\n".join(listed) or "The kernel has no variables yet."


def inspect_variable(name: str) -> ToolResult:
    """Describe a variable in the user's Jupyter kernel: a DataFrame's columns, statistics and
    sample rows, a figure as a picture, a function's source, or else its repr.
    `name` is a plain variable name, not an expression."""
    known = mentions.variables()
    if name not in known:  # looking must not evaluate anything: that needs the user's approval
        return ToolResult(f"There is no variable {name!r}. See list_variables.", is_error=True)
    summary = describe(known[name])
    text = cut(f"{name}: {summary.kind}\n{summary.text}")
    return ToolResult(text, [summary.image] if summary.image else [])


def read_cells(first: int | None = None, last: int | None = None) -> str:
    """Read the source of cells that the user has run in their Jupyter kernel, by execution
    number, both ends included. Without numbers, the latest 20."""
    sources = mentions.cells()
    end = len(sources) if last is None else min(last + 1, len(sources))
    start = max(1, end - mentions.RECENT_CELLS if first is None else first)
    shown = [f"# In[{number}]\n{sources[number]}" for number in range(start, end)]
    return "\n\n".join([f"Cells run so far: {len(sources) - 1}", *shown])


def code_tool(chat: Owner) -> PythonTool:
    async def run(arguments: Json) -> ToolResult:
        output = CapturedOutput()
        calls = [
            (turn.id, step.id)
            for turn in chat.conversation.turns
            for step in turn.steps
            if step.status == "running" and step.tool == KERNEL_RUN and step.input == arguments
        ]

        def when_stopped() -> None:
            """Claude Code takes no result from a stopped call, so this replaces its notice."""
            if calls:
                shown = output.result()
                turn_id, step_id = calls[0]
                amendment = AmendStep(turn_id, step_id, shown.text, shown.images)
                chat.submit(WaitFor(turn_id)).add_done_callback(lambda _: chat.submit(amendment))

        work = partial(run_code, str(arguments["code"]), output)
        return await _run_code(chat.id, work, output, when_stopped)

    schema = object_schema({"code": {"type": "string"}}, ["code"])
    return PythonTool(KERNEL_RUN.removeprefix(KERNEL_PREFIX), _RUN_DESCRIPTION, schema, run)


async def _run_code(
    chat_id: str,
    work: Callable[[], ToolResult],
    output: CapturedOutput,
    when_stopped: Callable[[], object] = lambda: None,
) -> ToolResult:
    result = await in_kernel(chat_id, work, when_stopped)
    if result is INTERRUPTED:
        output.write(f"\n{result.text}")
        return output.result(is_error=True)
    return result


async def run_in_place(chat_id: str, cell: Cell) -> None:
    """For a cell that cannot be run as a cell, since the kernel is inside another."""
    output = CapturedOutput()

    def work() -> ToolResult:
        cell.running = True
        return run_code(cell.source, output)

    running = runner.spawn(_run_code(chat_id, work, output))
    try:
        while not running.done():
            cell.outputs = _as_outputs(output.result())
            await asyncio.wait([running], timeout=SECONDS_BETWEEN_SHOWS)
    except asyncio.CancelledError:
        running.cancel()
        cell.outputs = _as_outputs(output.result()) + _as_outputs(_STOPPED)
        raise
    cell.outputs = _as_outputs(running.result())


def _as_outputs(result: ToolResult) -> list[Json]:
    outputs: list[Json] = [
        {"output_type": "display_data", "data": {image.media_type: image.data}, "metadata": {}}
        for image in result.images
    ]
    if result.is_error:
        name, _, value = result.text.rpartition("\n")[2].partition(": ")
        error = {"ename": name, "evalue": value, "traceback": result.text.split("\n")}
        return [*outputs, {"output_type": "error", **error}]
    if result.text not in ("", NO_OUTPUT):
        outputs.insert(0, {"output_type": "stream", "name": "stdout", "text": f"{result.text}\n"})
    return outputs
