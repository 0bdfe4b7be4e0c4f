"""Lines that cannot be counted show as no number, and leave no total that passes for the whole."""

from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import opencli_nb as oc


@pytest.fixture
def session(log, folder):
    log.prompt("Go")
    log.use("Write", output="File created successfully", file_path="new", content="a\nb\n")
    log.use("Write", output="The file has been updated", file_path="old", content="a\n")
    return log.session_id


def test_a_page_has_no_total(session):
    page = BeautifulSoup(Path(oc.export(session, "a.html")).read_text(), "html.parser")
    lines = page.select(".oc-changes .oc-line")
    assert [bool(line.select(".oc-counts")) for line in lines] == [False, True, False]


def test_a_masked_note_does_not_turn_the_counts_into_zeros(session):
    text = Path(oc.export(session, "a.md", redact="replaced")).read_text()
    assert "Added new (+2 −0)" in text and "Changed old<" in text
    run = oc.Run(oc.export(session, "a.zip", redact="replaced"))
    assert run.changes().added.isna().tolist() == [False, True]
