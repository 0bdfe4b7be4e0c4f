"""Each shortcut gives what the plain way gives."""

from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.catalog import matching
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts import scan
from opencli_nb.transcripts.rows import Scanned

LETTERS = "aAsSßẞſkKKiİσςΣé中 \n"


@given(
    st.lists(st.lists(st.text(LETTERS), min_size=1), max_size=3),
    st.text("aSsKki ", min_size=1, max_size=2),
    st.booleans(),
    st.integers(0, 9),
)
def test_plain_text_is_found_where_the_same_pattern_is(chunks, words, case, most):
    column = pa.chunked_array(chunks, pa.large_string())
    with patch.object(matching, "MOST_CANDIDATES", most):
        plain = matching.matching_rows(column, words, regex=False, case=case)
    assert list(plain) == list(matching.matching_rows(column, words, regex=True, case=case))


@pytest.mark.parametrize("whole", [False, True])
def test_rows_do_not_depend_on_which_way_a_line_is_read(tmp_path, monkeypatch, whole):
    generate(tmp_path / "corpus", 12, 2)
    files = [Scanned(1, str(path), "", "", whole) for path in tmp_path.glob("corpus/**/*.jsonl")]
    quickly = [scan.scan(file, whole).rows() for file in files]
    monkeypatch.setattr(scan, "LONG_LINE", 0)
    monkeypatch.setattr(scan, "is_without_usage", lambda line: False)
    assert any(rows["responses"] for rows in quickly)
    assert [scan.scan(file, whole).rows() for file in files] == quickly
