"""Applying a notebook that has changed on both sides."""

import json

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat import v4

import opencli_nb as oc
from opencli_nb.attempting.notebook_merging import merge_notebooks
from tests.agents import write
from tests.attempts import copies_of, repository


def notebook(cells, *, has_ids=True):
    """From cells such as "id:source>output", with spaces between them and "|" between lines."""
    made = []
    for cell in cells.split():
        name, _, rest = cell.partition(":")
        source, _, output = rest.partition(">")
        outputs = [v4.new_output("stream", text=output)] if output else []
        made.append(v4.new_code_cell(source.replace("|", "\n"), id=name, outputs=outputs))
    whole = v4.new_notebook(cells=made)
    if not has_ids:
        whole.nbformat_minor = 4
        for cell in whole.cells:
            del cell["id"]
    return nbformat.writes(whole)


def spelt(content):
    nbformat.validate(json.loads(content))
    cells = nbformat.reads(content, 4).cells
    parts = ([cell.source, *(output.text for output in cell.outputs)] for cell in cells)
    return " ".join(">".join(part).replace("\n", "|") for part in parts)


def merged(*sides, has_ids=True):
    result = merge_notebooks(*(notebook(side, has_ids=has_ids).encode() for side in sides))
    return result and spelt(result.decode())


def test_outputs_that_changed_on_both_sides_do_not_conflict(folder):
    repository(folder, {"n.ipynb": notebook("a:1>old b:2>old c:3>old")})
    attempt = copies_of(folder)[0]
    write(attempt.folder, {"n.ipynb": notebook("a:1>its b:20>its c:3>its d:4>its")})
    mine = notebook("a:10>mine b:2>mine c:3>mine e:5")
    write(folder, {"n.ipynb": mine})
    assert attempt.apply().merged == ["n.ipynb"]
    assert spelt((folder / "n.ipynb").read_text()) == "10>mine 20>its 3>mine 5 4>its"
    attempt.revert()
    assert (folder / "n.ipynb").read_text() == mine
    write(folder, {"n.ipynb": notebook("a:1 b:21 c:3")})
    with pytest.raises(oc.ApplyError, match=r"n\.ipynb"):
        attempt.apply()


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    ("mine", "start", "its", "result"),
    [
        ("a:0|2|3>m", "a:1|2|3>o", "a:1|2|3|4>i", "0|2|3|4"),
        ("a:2>m", "a:1>o", "a:2>i", "2>m"),
        ("a:1>o b:3", "a:1>o b:2", "a:1>i b:2", "1>i 3"),
        ("a:1>m b:2", "a:1 b:2", "b:2", "2"),
        ("a:1 x:7 y:8", "a:1", "a:1 z:6 w:7 v:9", "1 6 7 8 9"),
        ("a:1 n:2", "a:1", "a:1 n:3", "1 2 3"),
        ("a:1 b:2>m", "a:1 b:2", "x:1 y:20>i", "1 20>i"),
        ("c:3 a:1 b:2", "a:1 b:2 c:3", "a:10 b:2 n:4 c:3", "3 10 2 4"),
        ("a:10 b:2", "a:1 b:2", "b:2", None),
        ("a:10", "a:1", "x:11", None),
        ("b:2 a:1 c:3", "a:1 b:2 c:3", "a:1 c:3 b:2", None),
    ],
)
def test_each_rule(mine, start, its, result, has_ids):
    assert merged(mine, start, its, has_ids=has_ids) == result


def test_metadata_is_merged_and_tags_are_never_dropped():
    def side(tags, **metadata):
        cell = v4.new_markdown_cell("Text", id="a", metadata={"tags": tags})
        return json.dumps(v4.new_notebook(cells=[cell], metadata=metadata), indent=2).encode()

    result = merge_notebooks(side([], a=1, b=1), side([], a=0), side(["its"], a=2, c="\ud83d"))
    assert result == side(["its"], a=1, b=1, c="\ud83d") + b"\n"
    assert merge_notebooks(side(["mine"]), side([]), side(["its"])) is None


@pytest.mark.parametrize("broken", [b"", b"[]", b'{"cells": [1]}', b"\xff", b"[" * 100_000])
def test_what_is_no_notebook_conflicts(broken):
    assert merge_notebooks(notebook("a:1").encode(), notebook("").encode(), broken) is None


@given(st.lists(st.tuples(st.sampled_from("mi"), st.sampled_from(["keep", "edit", "add", "cut"]))))
def test_changes_to_different_cells_all_arrive(steps):
    sides = {"m": [], "i": []}
    start = []
    expected = []
    for number, (who, step) in enumerate(steps):
        cell = f"c{number}:{number}"
        changed = {
            "keep": [f"{cell}>m"],
            "edit": [f"{cell}e>{who}"],
            "add": [f"{cell}>m", f"n{number}:new{number}"],
            "cut": [],
        }[step]
        fence = f"f{number}:fence{number}"
        start += [f"{cell}>old", fence]
        for name, cells in sides.items():
            cells += [*(changed if name == who else [f"{cell}>{name}"]), fence]
        expected += [each.partition(":")[2] for each in (*changed, fence)]
    assert merged(*map(" ".join, (sides["m"], start, sides["i"]))) == " ".join(expected)
