"""`repo`, and the desktop app's conversations."""

import shutil
from pathlib import Path

import platformdirs
import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog.columns import COLUMNS
from opencli_nb.catalog.repos import repos_of
from opencli_nb.views.dashboard.history import find
from tests.catalog.test_commits import git
from tests.transcript_lines import Transcript


@pytest.fixture
def shop(tmp_path):
    git("init", "-q", top := str(tmp_path / "shop"))
    git(
        "-C", top, "-c", "user.name=A", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "A"
    )
    return Path(top)


def test_worktrees_count_for_their_repository_even_once_removed(config, shop, tmp_path):
    git("-C", shop, "worktree", "add", "-q", tmp_path / "tax")
    git("init", "-q", shop / "vendor")
    git("init", "-q", Path.home())
    expected = {
        shop: shop,
        shop / "src": shop,
        shop / ".claude/worktrees/gone/src": shop,
        tmp_path / "tax": shop,
        tmp_path / "tax/src": shop,
        shop / "vendor": shop / "vendor",
        Path.home() / "notes": Path.home() / "notes",
        "C:\\code\\lab\\.claude\\worktrees\\x": "C:\\code\\lab",
        "/no\0where": "/no\0where",
    }
    expected = {str(project): str(repo) for project, repo in expected.items()}
    for number, project in enumerate(expected):
        log = Transcript(config, f"s{number}", project).turn()
        log.edit("a.py")
        log.commit("Fix")
        log.use("TodoWrite", todos=[{"content": "Test"}])
    for name in set(COLUMNS) - {"problems"}:
        assert dict(getattr(oc, name)()[["project", "repo"]].values) == expected, name
    assert dict(oc.Dashboard(days=9999).frame[["project", "repo"]].values) == expected
    assert oc.usage(project="tax").session_id.unique().tolist() == ["s3"]

    git("-C", shop, "worktree", "remove", tmp_path / "tax")
    shutil.rmtree(places.cache_home())
    log.turn()
    for project in ("shop", shop):
        assert sorted(oc.sessions(project=project).session_id) == ["s0", "s1", "s2", "s3", "s4"]
    shutil.rmtree(shop)
    assert sorted(oc.commits(project="shop").session_id) == ["s0", "s1", "s2", "s3", "s4"]


def test_an_attempt_counts_for_its_original_even_once_discarded(model, shop):
    tries = oc.attempts("Try", n=1, folder=shop, mode="edit")
    tries.wait()
    [project] = oc.usage(project="shop").project.unique()
    assert project == str(tries[0].folder) != str(shop)
    assert set(oc.usage(project=shop).repo) == {str(shop)}
    tries.discard()
    oc.Chat(folder=shop).ask("And here")
    assert oc.sessions(project=shop).repo.tolist() == [str(shop)] * 2
    shutil.rmtree(places.state_home() / "attempts")
    assert repos_of([project]) == {project: str(shop)}


def test_the_desktop_apps_conversations_are_read(log, tmp_path, monkeypatch):
    log.turn()
    app = platformdirs.user_config_path("Claude") / "local-agent-mode-sessions"
    for name in ("one", "two"):
        folder = app / f"account/team/local_{name}"
        own = Transcript(folder / ".claude", name, f"/sessions/{name}").turn("Sort my receipts")
        own.subagent("x").turn()
        shutil.copy(own.path, folder / "audit.jsonl")
    sessions = oc.sessions().set_index("session_id")
    assert sessions.source.to_dict() == {"aaaa-1": "cli", "one": "desktop", "two": "desktop"}
    assert sessions.input_tokens.sum() == 500
    assert oc.show("one").turns[0].prompt == "Sort my receipts"
    oc.export("one", tmp_path / "one.md")
    assert "Sort my receipts" in (tmp_path / "one.md").read_text()
    assert oc.Catalog(app).sessions().source.tolist() == ["desktop"] * 2
    assert len(oc.Catalog(log.home).sessions()) == 1
    found = find("receipts", set(), background=False)
    assert not found.older and "2 conversations of the desktop app" in found.note

    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))
    assert oc.sessions().empty
