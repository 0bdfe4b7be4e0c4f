import html
import re

from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.conversation.diffs import unified
from opencli_nb.render.cell_diffs import cell_diff_html

SOURCES = st.text("ab <&+-@\n", max_size=30)


def test_the_word_that_differs_is_marked():
    drawn = cell_diff_html(unified('df["prize"].sum()', 'df["price"].sum()'))
    assert re.findall("<mark>(.*?)</mark>", drawn) == ["prize", "price"]


@given(SOURCES, SOURCES)
def test_every_character_of_a_diff_is_shown(before, after):
    diff = unified(before, after)
    shown = html.unescape(re.sub("<[^>]*>", "", cell_diff_html(diff)))
    assert shown in (f"{diff}\n", f"{diff}\n".partition("\n")[2])
