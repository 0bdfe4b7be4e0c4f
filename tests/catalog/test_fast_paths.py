"""Each shortcut gives what the plain way gives."""

from io import BytesIO
from unittest.mock import patch

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.transcripts import decoding, matching

LETTERS = "aAsSßẞſkKKiİσςΣé中 \n"  # noqa: RUF001


@given(st.text("ab\n\r\0").map(str.encode), st.integers(1, 8))
def test_lines_do_not_depend_on_where_blocks_end(content, block):
    with patch.object(decoding, "BLOCK", block):
        assert list(decoding.lines_in(BytesIO(content))) == list(BytesIO(content))


@given(
    st.lists(st.lists(st.text(LETTERS), min_size=1), max_size=3),
    st.text(LETTERS, min_size=1, max_size=2),
    st.booleans(),
    st.integers(0, 9),
)
def test_plain_text_is_found_where_the_same_pattern_is(chunks, words, case, most):
    column = pa.chunked_array(chunks, pa.large_string())
    with patch.object(matching, "MOST_CANDIDATES", most):
        plain = matching.matching_rows(column, words, regex=False, case=case)
    assert list(plain) == list(matching.matching_rows(column, words, regex=True, case=case))
