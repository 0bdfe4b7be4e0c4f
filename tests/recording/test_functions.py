"""The code of a `tools=` function is part of the question."""

import functools
import heapq
import linecache
from pathlib import Path
from types import SimpleNamespace

import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.values.function_digests import function_digests
from tests.agents import notices, write

pytestmark = pytest.mark.filterwarnings("ignore::opencli_nb.errors.ChatWarning")

CELL = '''
import functools, json
RATE = 0.2
TOKEN = "mine"
calls = 0
seen = []

class Shop:
    def fee(self):
        return 3

shop = Shop()

@functools.cache
def taxed(amount):
    return amount * (1 + RATE) if amount >= 0 else taxed(-amount)

def price(item: str, extra: int = 0) -> str:
    """Look up a price."""
    global calls
    calls += 1
    seen.append((item, TOKEN))
    return json.dumps([taxed(n) + shop.fee() for n in (len(item), extra)])
'''


def function_digest(function):
    return function_digests([SimpleNamespace(name="f", function=function)])["f"]


def defined(source, *, keep_source=True):
    """As a notebook's cell would define it."""
    name = f"<cell {hash(source)} {keep_source}>"
    if keep_source:
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    names = {"__name__": "__main__"}
    exec(compile(source, name, "exec"), names)
    return names["price"]


@pytest.mark.parametrize("keep_source", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("len(item)", "-len(item)", True),
        ("1 + RATE", "1 - RATE", True),
        ("return 3", "return 4", True),
        ("RATE = 0.2", "RATE = 0.3", True),
        ("int = 0", "int = 1", True),
        ('"mine"', '"yours"', False),
        ("calls = 0", "\n\ncalls = 7", False),
    ],
)
def test_what_counts_as_a_functions_code(old, new, differs, keep_source):
    function = defined(CELL, keep_source=keep_source)
    before = function_digest(function)
    function("tea")
    assert function_digest(function) == before
    other = defined(CELL.replace(old, new), keep_source=keep_source)
    assert (function_digest(other) != before) == differs


DATA = """
import typing, pandas as pd
class Row(typing.NamedTuple):
    name: str
QUERY = "select 1"
PRICES = {"tea": [3, 4]}
HEADERS = {"Authorization": "Bearer mine"}
DATABASE = "postgres://me:" + "mine@db/shop"
ROOT = "/home/me"
frame = pd.DataFrame({"stock": [10]})
cache = {}

class Shop:
    def __init__(self):
        self.currency = "EUR"
        self.sold = []

shop = Shop()

def price(item: str, notes=[], unit="kg") -> str:
    cache[item] = 1
    notes.append(item)
    shop.sold.append(item)
    return str([QUERY, PRICES, HEADERS, DATABASE, ROOT, frame, shop.currency, Row(item)])
"""


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("select 1", "select 2", True),
        ("[3, 4]", "[3, 5]", True),
        ("[10]", "[11]", True),
        ("EUR", "USD", True),
        ("mine", "yours", False),
        ("/home/me", "/home/you", False),
    ],
)
def test_the_data_that_a_function_uses_counts_and_its_state_does_not(old, new, differs):
    function = defined(DATA)
    before = function_digest(function)
    function("tea")
    assert function_digest(function) == before
    assert (function_digest(defined(DATA.replace(old, new))) != before) == differs


def test_state_is_shared_and_the_author_hears_of_any_that_was_not_foreseen(model, folder):
    seen, heap = [], []

    def note(item: str) -> None:
        """Note an item."""
        seen.append(item)

    def count() -> int:
        """Count the items."""
        return len(seen)

    def push(item: str) -> None:
        """Queue an item."""
        heapq.heappush(heap, item)

    chat = oc.Chat(record="runs/a", mode="allow-all", tools=[note, count, push])
    for name, is_told in [("note", False), ("push", True)]:
        model.add(Reply(tool_use(f"mcp__python__{name}", item="tea")))
        said = notices(chat.ask("Go").record)
        assert ("changed data that your functions use" in said) == is_told
    assert seen == heap == ["tea"]


def test_a_partials_numbers_count_and_any_callable_has_a_digest():
    one, two = (functools.partial(defined(CELL), extra=number) for number in (1, 2))
    assert function_digest(one) != function_digest(two)
    assert all(map(function_digest, (len, Path("a").read_text, functools.partial(round), Path)))


def test_a_chat_does_not_replay_after_a_function_changed(model, folder):
    def ask(source, **options):
        with oc.Chat(record="runs/a", tools=[defined(source)], **options) as chat:
            return chat.ask("Price?")

    ask(CELL)
    assert "your functions' code" in ask(CELL, replay="only").record.replayed.checked
    with pytest.raises(oc.ReplayError, match="the code of the function price changed"):
        ask(CELL.replace("return 3", "return 4"), replay="only")


@pytest.mark.parametrize("mode", [None, "read"])
def test_nor_does_a_map_or_after_a_file_that_the_function_was_told_of(model, folder, mode):
    def respond(request):
        return None if request.last_tool else Reply(tool_use("mcp__python__price", item="../a.csv"))

    def run(source=CELL, replay="only"):
        options = {"tools": [defined(source)], "mode": mode, "replay": replay, "progress": False}
        return oc.map(["tea"], "{value}", record="runs/m", **options).agent_replayed.tolist()

    model.respond = respond
    write(folder, {"../a.csv": "1"})
    assert [run(replay="auto"), run()] == [[False], [True]]
    with pytest.raises(oc.ReplayError, match="the code of the function price changed"):
        run(CELL.replace("return 3", "return 4"))
    write(folder, {"../a.csv": "2"})
    with pytest.raises(oc.ReplayError, match=r"changed input: \.\./a\.csv"):
        run()


@pytest.mark.parametrize("mode", [None, "read"])
def test_a_row_whose_answer_was_masked_runs_again(model, folder, mode):
    key = "sk-ant-api03-" + "Ab3" * 30
    model.respond = lambda _: Reply(key)
    for _ in range(2):
        with pytest.warns(oc.ChatWarning, match="falls short for 1 of 1 rows") as heard:
            rows = oc.map(["tea"], "{value}", record="runs/m", mode=mode, progress=False)
        assert (rows.agent_answer.tolist(), rows.agent_replayed.tolist()) == ([key], [False])
        assert [warning.category for warning in heard].count(oc.ChatWarning) == 1
