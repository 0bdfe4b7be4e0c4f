import asyncio
import datetime
import functools
import sqlite3
import threading
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
import pydantic
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.values.functions import as_tool
from tests.waiting import run_async


@dataclass
class Order:
    item: str
    due: datetime.date


def deadline(order: Order, /, days: Annotated[int, pydantic.Field(ge=0)] = 1, *rest, **more):
    """When an order is late."""
    return f"{order.item} by {order.due + datetime.timedelta(days)}"


ORDER = {"item": "tea", "due": "2026-01-31"}


def call(function, **arguments):
    return run_async(as_tool(function).run(arguments))


def test_the_signature_becomes_the_schema_and_arguments_arrive_typed():
    tool = as_tool(deadline)
    assert (tool.name, tool.description) == ("deadline", "When an order is late.")
    assert tool.input_schema["required"] == ["order"]
    assert tool.input_schema["properties"]["days"] == {"type": "integer", "minimum": 0}
    assert call(deadline, order=ORDER).text == "tea by 2026-02-01"


def test_bad_arguments_and_exceptions_go_back_to_the_agent():
    def leave():
        raise SystemExit(3)

    results = [call(deadline, order=ORDER, days=-1), call(deadline), call(leave)]
    assert all(result.is_error for result in results)
    assert "days: Input should be greater" in results[0].text
    assert results[1].text == "Missing arguments: order"
    assert "SystemExit: 3" in results[2].text


def test_what_a_partial_fixes_is_not_the_agents_to_set():
    def table(database: sqlite3.Connection, rows: int):
        return pd.DataFrame({database: range(rows)})

    with pytest.raises(oc.OpencliError, match=r"functools.partial\(table, database="):
        as_tool(table)
    fixed = functools.partial(table, database="n")
    assert call(fixed, rows=40).text.splitlines()[21] == "20,20"
    assert "100,000 rows" in call(fixed, rows=100_000).text
    assert call(fixed, rows=1, database="other").is_error


def test_functions_that_cannot_be_tools_are_refused():
    def untyped(city):
        return city

    for function, message in [(untyped, "type for city"), (lambda: 1, "def"), (3, "functions")]:
        with pytest.raises(oc.OpencliError, match=message):
            as_tool(function)


def test_an_agent_calls_a_function_and_stop_cancels_a_coroutine(model, folder):
    started, cancelled = threading.Event(), threading.Event()

    async def slow():
        started.set()
        try:
            await asyncio.sleep(100)
        finally:
            cancelled.set()

    model.add(
        Reply(tool_use("mcp__python__deadline", order=ORDER, days=2)),
        Reply(tool_use("mcp__python__slow"), when="tea by 2026-02-02"),
    )
    chat = oc.Chat(tools=[deadline, slow])
    turn = chat.send("Go")
    assert started.wait(60)
    chat.stop()
    assert cancelled.wait(30)
    assert turn.status == "stopped"


def test_parameters_may_have_any_name(model, folder):
    def price(größe: int, colour: str = "red") -> str:
        return f"{colour} in {größe}"

    model.add(Reply(tool_use("mcp__python__price", value={"größe": 42})))
    assert oc.Chat(tools=[price]).ask("Go").record.steps[0].output == "red in 42"
