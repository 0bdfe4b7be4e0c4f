"""Putting an agent's unsaved cells into a file."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from opencli_nb.cells.protocol import UnsavedCell, UnsavedCells
from opencli_nb.cells.unsaved import Unsaved

THEN = datetime(2026, 1, 1, tzinfo=UTC)
LATER = THEN + timedelta(seconds=1)


def cell(id_, source, **metadata):
    return {"id": id_, "cell_type": "code", "source": source, "metadata": metadata}


def unsaved(news, order, file_ids=()):
    ids = [each.id for each in news]
    report = UnsavedCells("a.ipynb", ids, news, order, list(file_ids), THEN.isoformat(), False)
    return Unsaved(report).after(report)


@pytest.mark.parametrize("seed", range(50))
def test_the_file_becomes_what_the_page_showed_and_a_second_time_changes_nothing(seed):
    chance = random.Random(seed)
    notebook = {"nbformat_minor": 5, "cells": [cell(str(n), "old") for n in range(6)]}
    page = list(notebook["cells"])
    news = []
    for old in chance.sample(page, 4):
        new = cell(old["id"], "new")
        match chance.choice(["replace", "delete", "move", "insert"]):
            case "replace":
                page[page.index(old)] = new
                news.append(UnsavedCell(old["id"], new, ["old"], False))
            case "delete":
                page.remove(old)
                news.append(UnsavedCell(old["id"], None, ["old"], False))
            case "move":
                page.remove(old)
                page.insert(chance.randint(0, len(page)), old)
                news.append(UnsavedCell(old["id"], old, [], True))
            case "insert":
                new["id"] += "+"
                page.insert(chance.randint(0, len(page)), new)
                news.append(UnsavedCell(new["id"], new, [None], True))
    kept = unsaved(news, [each["id"] for each in page])
    kept.put_into(notebook, THEN)
    assert notebook["cells"] == page
    assert not kept.put_into(notebook, LATER)


def test_what_someone_has_saved_since_stays():
    news = [UnsavedCell(id_, cell(id_, "agent's"), ["old"], False) for id_ in "abc"]
    notebook = {"nbformat_minor": 5, "cells": [cell("a", "theirs"), cell("b", "old")]}
    unsaved(news, list("abc")).put_into(notebook, LATER)
    assert notebook["cells"] == [cell("a", "theirs"), cell("b", "agent's")]


def test_tags_stay_as_they_were_saved_and_trust_comes_with_the_outputs():
    news = [UnsavedCell("a", cell("a", "new", tags=["unsaved"], trusted=False), ["old"], False)]
    notebook = {"nbformat_minor": 5, "cells": [cell("a", "old", tags=["saved"], trusted=True)]}
    unsaved(news, ["a"]).put_into(notebook, LATER)
    assert notebook["cells"] == [cell("a", "new", tags=["saved"], trusted=False)]


def test_a_moved_cell_that_the_user_has_deleted_since_keeps_its_place():
    notebook = {"nbformat_minor": 5, "cells": [cell("a", "1"), cell("b", "2")]}
    assert not unsaved([UnsavedCell("a", cell("a", "1"), [], True)], ["b"]).put_into(notebook, THEN)


def test_an_older_format_takes_the_ids_that_the_page_made_up():
    kept = unsaved([UnsavedCell("b", cell("b", "new"), ["2"], False)], list("ab"), "ab")
    notebook = {"nbformat_minor": 4, "cells": [cell("", "1"), cell("", "2")]}
    for each in notebook["cells"]:
        del each["id"]
    with pytest.raises(ValueError, match="no ids"):
        kept.put_into(notebook, LATER)
    kept.put_into(notebook, THEN)
    assert notebook == {"nbformat_minor": 5, "cells": [cell("a", "1"), cell("b", "new")]}
