import contextlib
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell

from opencli_nb.errors import OpencliError
from opencli_nb.notebook.mentions import completions, mentions

SET_UP = """\
import collections, json, pandas as pd
df = data = pd.DataFrame({"price": [1], "unit price": [2]})
config = collections.defaultdict(str, name="shop", key="hunter2")
größe = cache = "hunter2"
"""


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    sys.last_value = None
    started = InteractiveShell.instance()
    started.run_cell(SET_UP, store_history=True)
    yield started
    started.history_manager.end_session()
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("Explain @df.", ["df"]),
        ("(@df, @größe) and @df's rows", ["df", "größe"]),
        ("/review @df", ["df"]),
        ("看@df的数据", ["df"]),
        ("@df.price的均值", ["df.price"]),
        ("@df.price/@data.price-@cache", ["df.price", "data.price", "cache"]),
        ("@df/@data", ["df", "data"]),
        ("@df.price, @df['unit price'], @df.head()", ["df.price", "df['unit price']", "df.head()"]),
        ('@config["name"] but not `@config["other"]`', ['config["name"]']),
        ("@df(the old one) and @df.price/100", ["df", "df.price"]),
        ("me@df me+x@df.com josé@df https://example.org/@df @@df", []),
        ("@data.csv @data/ @data/x @data-old @data.2026 @dfs @json @exit @_ @In @Out", []),
        ("@data.pkl @data.npy", []),
        ("@df.groupby('price').sum(), @data.plot.bar() @df.head", ["df", "data"]),
        ("@df.price.mean() and @df.price.values.sum()", ["df.price", "df.price.values"]),
        ("`@df` and\n```python\nx = 1\n@cache\n```\n@data", ["data"]),
        ("@cache\n@df.pipe(1)\ndef f(): ...", []),
    ],
)
def test_what_counts_as_a_mention(shell, prompt, names):
    assert list(mentions(prompt)) == names


PARTS = """\
import dataclasses, enum, functools, numpy as np
sales = pd.DataFrame({"price": [10, 20, 30], "count": [1, 2, 3]}, index=["a", "b]", "c"])
grid, text, wanted, dear = np.arange(6).reshape(2, 3), "abcdef", ["price"], sales.price > 15
point = collections.namedtuple("Point", "x y")(1, 2)
ran = []
def spy(*_): ran.append(1)
class Colour(enum.Enum):
    RED = 1
class Lazy:
    __getattr__ = __getitem__ = lambda self, key: [key]
class Keyed(dict):
    def __getitem__(self, key): return key * 2
@dataclasses.dataclass
class Order:
    rows: list
    total = property(lambda self: 5)
    cached = functools.cached_property(lambda self: 6)
    broken = property(lambda self: self.gone)
    def pay(self): spy()
lazy, keyed, order, keys = Lazy(), Keyed(a=1), Order([{"n": 5}]), (spy, "price")
ran.clear()
"""


@pytest.mark.parametrize(
    "written",
    [
        "sales.iloc[0:2]",
        "sales.iloc[::-1, 0]",
        "sales.loc['b]', 'price']",
        "sales[['price', 'count']].iloc[-1]",
        "sales[wanted]",
        "sales.loc[dear]",
        "sales.tail(n=1).price",
        "sales.describe()",
        "sales.T.shape",
        "grid[..., 1:]",
        "text[:3]",
        "point.y",
        "Colour.RED",
        'order.rows[0]["n"]',
        "order.total",
        "order.cached",
        "keyed['a']",
        "lazy.rows",
        "lazy[0]",
        "sales.drop(columns='price')",
    ],
)
def test_a_part_is_what_python_would_give(shell, written):
    shell.run_cell(PARTS)
    found = mentions(f"Look at @{written}, please.")
    assert list(found) == [written]
    assert repr(found[written]) == repr(shell.ev(written))


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("sales.prize", "sales has no column 'prize'. Did you mean 'price'?"),
        ("sales['prize']", "Did you mean 'price'?"),
        ("config['nam']", "config has no key 'nam'. Did you mean 'name'?"),
        ("order.row", "order has no attribute 'row'. Did you mean 'rows'?"),
        ("sales.价格", "no column '价格'"),
        ("sales.iloc[9]", "fails with IndexError"),
        ("sales.iloc", "holds no data of its own"),
        ("sales.plot", "holds no data of its own"),
        ("config.get('name')", "is a method"),
        ("order.rows.clear()", "is a method"),
        ("order.broken", "no attribute 'gone'"),
        ("order.totl", "Did you mean 'total'?"),
        ("sales[price]", "there is no variable price"),
        ("sales[sales.price > 15]", "does not work out sales.price > 15"),
        ("sales[“price”]", "is not Python"),
        ("sales.iloc[0:2", "is not closed"),
        ("sales.drop(columns='price', inplace=True)", "changes nothing"),
        ("order[0]", "has no items"),
        ("sales" + ".T" * 99, "over 150 characters"),
        ("In[1:2]", "by its number"),
        *((name, "does not work out") for name in ("sales[spy]", "sales.loc[keys]")),
        *((name, "does not work out") for name in ("text[spy()]", "sales.head(spy())")),
    ],
)
def test_what_cannot_be_sent_says_why_and_calls_nothing(shell, written, why):
    shell.run_cell(PARTS)
    with pytest.raises(OpencliError, match=f"cannot be sent: .*{re.escape(why)}"):
        mentions(f"Look at @{written}")
    assert shell.ev("ran, list(config)") == ([], ["name", "key"])


def test_a_column_or_a_file_comes_before_an_attribute_of_its_name(shell, tmp_path):
    shell.run_cell(PARTS)
    assert mentions("@sales.count")["sales.count"].tolist() == [1, 2, 3]
    assert mentions("@spy(sales)") == {"spy": shell.ev("spy")}
    for name in ("sales.price", "sales.feather"):
        (tmp_path / name).touch()
        assert mentions(f"Read @{name}.", tmp_path) == {}


def test_a_call_that_is_talked_about_is_not_made(shell):
    shell.run_cell(PARTS)
    found = mentions("Why do @order.pay() and @sales.pop('price') fail?")
    assert list(found) == ["order.pay", "sales"]
    assert shell.ev("ran, list(sales)") == ([], ["price", "count"])


def test_a_flood_of_mentions_is_refused_unless_it_is_code(shell):
    flood = "@df(" * 500_000
    with pytest.raises(OpencliError, match="up to 5,000 mentions"):
        mentions(flood)
    assert mentions(f"```\n{flood}\n```") == {}


def test_any_text_gives_only_values_that_it_names(shell):
    pieces = ["@", "@df", "@config", *" .\n`[]()'0-x:,*", "price", "```", ".iloc", ".head"]

    @settings(max_examples=500)
    @given(st.lists(st.sampled_from(pieces)))
    def check(parts):
        prompt = "".join(parts)
        with contextlib.suppress(OpencliError):
            assert all(f"@{name}" in prompt for name in mentions(prompt))

    check()


def test_cells_results_and_the_last_traceback(shell):
    for prompt in ("@traceback", "@In[9]", "@Out[1]"):
        with pytest.raises(OpencliError, match=r"No cell has failed|in this kernel"):
            mentions(prompt)
    shell.run_cell("6 * 7", store_history=True)
    shell.run_cell("df['cost']", store_history=True)
    found = mentions("@In[2] gave @Out[2]; why @traceback?")
    assert (found["In[2]"].text, found["Out[2]"]) == ("6 * 7", 42)
    assert mentions("@Out[2].real") == {"Out[2].real": 42}
    assert "df['cost']" in found["traceback"].text
    assert found["traceback"].text.endswith("KeyError: 'cost'\n")
    assert "interactiveshell" not in found["traceback"].text


def test_completions_name_variables_without_their_content(shell):
    offered = {each.name: each.description for each in completions()}
    assert offered.keys() == {"df", "data", "config", "größe", "cache", "In[1]"}
    assert (offered["df"], offered["cache"]) == ("DataFrame, 1 x 2", "str, length 7")
