"""Whatever both sides do: an apply is whole or nothing, loses nothing, and can be reverted."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from tests.attempts import LINES, copies_of, state_of

PATHS = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/a"])
KINDS = "text text top top bottom bottom binary delete folder link chmod move".split()
STEPS = st.lists(st.tuples(st.sampled_from(KINDS), PATHS, PATHS), max_size=6)


def take(folder, steps, who):
    for kind, name, other in steps:
        path = folder / name
        if any(parent.is_symlink() for parent in (*path.parents, *(folder / other).parents)):
            continue
        with suppress(OSError):  # such as a file in the place of a folder
            take_one(kind, path, folder / other, who)


def take_one(kind, path, other, who):
    is_file = path.is_file() and not path.is_symlink()
    if kind in ("top", "bottom") and is_file:
        line = f"{who}\n".encode()
        path.write_bytes(line + path.read_bytes() if kind == "top" else path.read_bytes() + line)
    elif kind == "chmod" and is_file:
        path.chmod(0o755)
    elif kind == "move":
        path.rename(other)
    elif kind in ("text", "binary", "delete", "folder", "link"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to(other.name)
        elif kind != "delete":
            path.write_bytes(LINES.encode() if kind == "text" else f"\0{who}".encode())


def files(state):
    return {name: content for name, (content, _) in state.items() if content is not True}


@settings(max_examples=80)
@given(first=STEPS, attempts=STEPS, users=STEPS, overwrite=st.booleans())
def test_any_apply(tmp_path, first, attempts, users, overwrite):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    take(folder, [("text", "a", "a"), ("text", "d/a", "a"), *first], "first")
    start = state_of(folder)
    attempt = copies_of(folder)[0]
    take(attempt.folder, attempts, "attempt")
    take(folder, users, "user")
    theirs = state_of(attempt.folder)
    mine = state_of(folder)
    try:
        report = attempt.apply(overwrite=overwrite)
    except oc.ApplyError:
        assert mine != start
        assert state_of(folder) == mine
        return
    applied = state_of(folder)
    if mine == start:
        assert applied == theirs
    for name in {*start, *theirs, *mine}:
        was, their, my, now = (files(state).get(name) for state in (start, theirs, mine, applied))
        if name in report.merged:
            assert {*their.splitlines(), *my.splitlines()} - {*was.splitlines()} <= {
                *now.splitlines()
            }
        elif their == was and name not in report.overwritten:
            assert now == my
        else:
            assert now == their
            assert my in (was, their) or name in report.overwritten
    assert attempt.apply().applied == []
    attempt.discard()
    attempt.revert()
    assert state_of(folder) == mine
    attempt.apply(overwrite=overwrite)
    assert state_of(folder) == applied
