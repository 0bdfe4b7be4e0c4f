"""Version 1 of the list of worktrees."""

import shutil
from pathlib import Path

from opencli_nb import places
from opencli_nb.catalog.repos import repos_of

GONE = "/home/me/shop-tax/src"


def test_it_opens_whole():
    shutil.copytree(Path(__file__).parent / "3/worktrees", places.state_home())
    assert repos_of([GONE]) == {GONE: "/home/me/shop"}


def test_a_newer_one_is_named_and_left_alone(tmp_path, caplog):
    stored = places.state_home() / "worktrees.json"
    stored.parent.mkdir(parents=True)
    stored.write_text('{"version": 2}')
    (tmp_path / ".git").write_text("gitdir: /home/me/shop/.git/worktrees/tax")
    assert repos_of([str(tmp_path)]) == {str(tmp_path): "/home/me/shop"}
    assert "from a newer opencli-nb" in caplog.text and stored.read_text() == '{"version": 2}'
