import pickle

import pandas as pd
import pytest

from opencli_nb import places
from opencli_nb.masking.redaction import Redactor
from opencli_nb.masking.shown_tables import shown_table

TOKEN = "ghp_" + "4fJk9" * 7 + "Z"


def ordinary(rows):
    columns = {
        "text": pd.array([f"row {n}" if n % 3 else None for n in range(rows)], "string"),
        "kind": pd.Categorical(["a"] * rows),
        "input": [{"n": n} for n in range(rows)],
        "mixed": pd.Series([n or None for n in range(rows)], dtype=object),
        "cost": [n / 7 for n in range(rows)],
        "time": pd.date_range("2026-01-01", periods=rows, tz="UTC"),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("rows", [0, 3, 61, 63, 120, 1234])
def test_a_table_with_nothing_to_hide_looks_as_pandas_draws_it(rows):
    plain = ordinary(rows)
    table = shown_table(plain)
    assert repr(table) == repr(plain)
    assert table._repr_html_() == plain._repr_html_()
    for column in plain:
        assert repr(table[column]) == repr(plain[column])
    assert repr(table.set_index(["kind", "text"])) == repr(plain.set_index(["kind", "text"]))


def test_whatever_is_made_of_a_table_hides_secrets_and_diffs_and_keeps_them():
    row = {"text": f"{'a ' * 10}{TOKEN}", "diff": "@@ -1 +0,0 @@\n-Wilma", "input": {"a": TOKEN}}
    table = shown_table(pd.DataFrame([row] * 200))
    made = [table, table.T, table.iloc[0], table["diff"], table.tail(2)[["text", "diff"]]]
    made += [table.groupby("text").size(), table.set_index(["text", "diff"]), table.text.to_frame()]
    made += [table.text.value_counts(), table.groupby(table.index % 2).text.unique()]
    for value in made:
        picture = repr(value) + getattr(value, "_repr_html_", str)()
        assert "4fJk9" not in picture
        assert "Wilma" not in picture
    assert table.iloc[0].to_dict() == row


def test_pandas_takes_a_table_for_equal_to_a_plain_one():
    plain = ordinary(3)
    table = shown_table(plain)
    for left, right in ((plain, table), (table, plain)):
        pd.testing.assert_frame_equal(left, right)
        pd.testing.assert_series_equal(left["cost"], right["cost"])


def test_only_what_is_drawn_is_masked(monkeypatch):
    scanned = []
    monkeypatch.setattr(Redactor, "text", lambda _, text: scanned.append(len(text)) or text)
    plain = pd.DataFrame([["words " * 5000] * 100] * 100, dtype=object)
    with pd.option_context("display.max_columns", 20):
        assert shown_table(plain)._repr_html_() == plain._repr_html_()
    assert sum(scanned) < 6_000_000


def test_a_pickle_holds_plain_pandas():
    table = shown_table(ordinary(3))
    assert b"opencli" not in pickle.dumps((table, table["cost"]))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)), ordinary(3))


def test_a_table_that_cannot_be_masked_says_so():
    places.state_home().mkdir(parents=True)
    (places.state_home() / "settings.toml").write_text('redact = ["("]')
    assert repr(shown_table(ordinary(3))).startswith("Not shown, as it cannot be masked.")
