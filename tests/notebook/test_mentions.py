import sys

import pytest
from hypothesis import given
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
        ("看@df", ["df"]),
        ("@df.price, @df['unit price'], @df.head()", ["df.price", "df['unit price']", "df"]),
        ('@config["name"] but not @config["other"]', ['config["name"]']),
        ("me@df me+x@df.com josé@df https://example.org/@df @@df", []),
        ("@data.csv @data/ @data/x @data-old @data.2026 @dfs @json @exit @_ @In @Out", []),
        ("`@df` and\n```python\nx = 1\n@cache\n```\n@data", ["data"]),
        ("@cache\n@df.pipe(1)\ndef f(): ...", []),
    ],
)
def test_what_counts_as_a_mention(shell, prompt, names):
    assert list(mentions(prompt)) == names
    assert "other" not in shell.user_ns["config"]


def test_any_text_gives_only_values_that_it_names(shell):
    @given(st.lists(st.sampled_from(["@", "df", "config", *" .\n`[]'0-x", "price", "```"])))
    def check(parts):
        prompt = "".join(parts)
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
    assert "df['cost']" in found["traceback"].text
    assert found["traceback"].text.endswith("KeyError: 'cost'\n")
    assert "interactiveshell" not in found["traceback"].text


def test_completions_name_variables_without_their_content(shell):
    offered = {each["name"]: each["description"] for each in completions()}
    assert offered.keys() == {"df", "data", "config", "größe", "cache", "In[1]"}
    assert (offered["df"], offered["cache"]) == ("DataFrame, 1 x 2", "str, length 7")
