"""A user's typed Python function as a tool."""

import asyncio
import functools
import inspect
import re
import traceback
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, get_type_hints

from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.conversation.model import WRAPPER, Json
from opencli_nb.errors import OpencliError
from opencli_nb.values.schemas import Convert, api_takes_names, object_schema, of_type
from opencli_nb.values.summaries import ITEM_LIMIT, cut, describe, is_a

Caller = Callable[[Callable[[], ToolResult]], Awaitable[ToolResult]]

_NAME = re.compile(r"[A-Za-z0-9_]{1,50}")
_WHOLE_TABLE_CELLS = 5_000


def as_tool(function: Callable[..., Any], call: Caller = asyncio.to_thread) -> PythonTool:
    """`call` decides where a plain function runs; a coroutine gets a thread and loop of its own."""
    if not callable(function):
        raise OpencliError(f"tools= takes functions, not a {type(function).__name__}.")
    named = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    if not _NAME.fullmatch(name):
        raise OpencliError(
            f"{name} cannot name a tool. Define it with def, under a name of up to 50 ASCII "
            "letters, digits and underscores."
        )
    signature, schema, converters = _parameters(function, named, name)
    wrapped = not api_takes_names(schema)

    async def run(arguments: Json) -> ToolResult:
        if wrapped:
            arguments = arguments[WRAPPER]
        typed = {}
        for key, value in arguments.items():
            try:
                typed[key] = converters[key](value)
            except (KeyError, ValueError) as error:
                return ToolResult(f"Invalid argument {key}: {error}", is_error=True)
        if missing := [key for key in schema["required"] if key not in typed]:
            return ToolResult(f"Missing arguments: {', '.join(missing)}", is_error=True)
        bound = signature.bind_partial()
        bound.arguments.update(typed)
        bound.apply_defaults()
        work = functools.partial(function, *bound.args, **bound.kwargs)
        if inspect.iscoroutinefunction(named):
            return await _on_own_loop(work)
        return await call(lambda: _outcome(work))

    offered = object_schema({WRAPPER: schema}, [WRAPPER]) if wrapped else schema
    description = inspect.getdoc(named) or name.replace("_", " ")
    return PythonTool(name, description, offered, run, function)


def as_tools(
    functions: Iterable[Callable[..., Any]], make: Callable[[Any], PythonTool] = as_tool
) -> list[PythonTool]:
    tools = [make(function) for function in ([functions] if callable(functions) else functions)]
    if len({tool.name for tool in tools}) < len(tools):
        raise OpencliError("Two of `tools` have the same name. Rename one.")
    return tools


def result_of(value: Any) -> ToolResult:
    """A small table goes whole, since it is the answer; anything else as it would be attached."""
    if isinstance(value, ToolResult):
        return value
    if is_a(value, "pandas", "DataFrame", "Series") and value.size <= _WHOLE_TABLE_CELLS:
        text = value.to_csv(lineterminator="\n")
        if len(text) <= ITEM_LIMIT:
            return ToolResult(cut(text))
    summary = describe(value)
    if summary.image:
        return ToolResult(f"A {summary.kind}.", [summary.image])
    return ToolResult(cut(summary.text))


def _parameters(
    function: Callable[..., Any], named: Any, name: str
) -> tuple[inspect.Signature, Json, dict[str, Convert]]:
    is_a_function = inspect.isroutine(named) or hasattr(named, "__wrapped__")
    annotated = named if is_a_function else named.__call__
    try:
        signature = inspect.signature(function)
        hints = get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise OpencliError(f"The types of {name} cannot be read: {error}") from None
    fixed = getattr(function, "keywords", {})  # what a partial has set stays the user's choice
    properties = {}
    converters = {}
    required = []
    for key, parameter in signature.parameters.items():
        if key in fixed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if key not in hints:
            raise OpencliError(f"{name} needs a type for {key}, as in {name}({key}: str).")
        try:
            properties[key], converters[key] = of_type(hints[key])
        except OpencliError:
            raise OpencliError(
                f"An agent cannot pass {key} to {name}, as its type is not made of JSON. "
                f"Fix it with functools.partial({name}, {key}=...)."
            ) from None
        if parameter.default is parameter.empty:
            required.append(key)
    return signature, object_schema(properties, required), converters


def _outcome(work: Callable[[], Any]) -> ToolResult:
    try:
        return result_of(work())
    except (Exception, SystemExit) as error:
        message = "".join(traceback.format_exception_only(error))
        return ToolResult(cut(message), is_error=True)


async def _on_own_loop(work: Callable[[], Any]) -> ToolResult:
    """Not on the runner, where a coroutine that blocks would freeze every chat."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work())

    def finish() -> ToolResult:
        with asyncio.Runner(loop_factory=lambda: loop):  # closes the loop
            return _outcome(lambda: loop.run_until_complete(task))

    try:
        return await asyncio.to_thread(finish)
    except asyncio.CancelledError:
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)
        raise
