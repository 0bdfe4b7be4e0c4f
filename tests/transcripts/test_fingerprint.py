import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.transcripts.fingerprint import HashedFile


@pytest.mark.parametrize("grows", [False, True])
def test_text_overwritten_in_the_middle_is_gone(log, grows):
    log.turn("x" * 400_000).turn("The word is quince").turn("y" * 400_000)
    assert len(oc.search("quince")) == 1
    with log.path.open("r+b") as file:
        file.seek(file.read().index(b"quince"))
        file.write(b"medlar")
    if grows:
        log.turn()
    assert oc.search("quince").empty
    assert len(oc.search("medlar")) == 1
    cached = [path for path in places.cache_home().rglob("*") if path.is_file()]
    assert not any(b"quince" in path.read_bytes() for path in cached)


@given(st.binary(min_size=1, max_size=900), st.integers(1, 300), st.integers(0, 900), st.binary())
def test_any_changed_byte_shows_however_it_was_read(tmp_path, content, block, place, more):
    path = tmp_path / "file"
    place %= len(content)

    def read(earlier=None):
        """Whether it could read on, and the fingerprint at the end."""
        with HashedFile(str(path)) as file, io.BufferedReader(file, block) as lines:
            appended = bool(earlier) and file.starts_with(earlier)
            lines.seek(place if appended else 0)
            list(lines)
            return appended, file.fingerprint

    path.write_bytes(content)
    _, first = read()
    path.write_bytes(content + more)
    assert read(first) == (True, read()[1])
    other_byte = bytes([content[place] ^ 1])
    for changed in (content[:place], content[:place] + other_byte + content[place + 1 :] + more):
        path.write_bytes(changed)
        assert read(first) == read()
