"""Sandboxed commands have caches that work, and that are not the user's."""

import os

import opencli_nb as oc
from opencli_nb.agent import cache_links, caches
from tests.commands import listing, run

HUB = '"${XDG_CACHE_HOME:-$HOME/.cache}/huggingface/hub"'


def test_tools_can_cache_and_find_the_users_downloads_but_not_change_them(model, folder, home):
    (weights := home / ".cache/huggingface/hub/models--a/weights").parent.mkdir(parents=True)
    weights.write_text("theirs")
    before = listing(home / ".cache/huggingface")
    chat = oc.Chat(approve=lambda request: True)
    jupyter, plot, found, overwritten = run(
        chat,
        model,
        "python -m jupyter_core.migrate && echo fine",
        "python -c 'import matplotlib as m; m.get_configdir(); m.get_cachedir(); print(1)'",
        f"cd {HUB} && mkdir models--b && echo ours > models--a/more && cat models--a/weights",
        f"echo poison > {HUB}/models--a/weights",
    )
    assert (jupyter[-4:], plot) == ("fine", "1")
    assert found.startswith("theirs") and "Read-only" in overwritten
    assert listing(home / ".cache/huggingface") == before and weights.read_text() == "theirs"

    look = f"cat {HUB}/models--a/more"
    assert run(oc.Chat(mode="unattended"), model, look) == ["ours"]
    (other := folder.parent / "other").mkdir()
    assert "No such file" in run(oc.Chat(folder=other, mode="unattended"), model, look)[0]
    chat.mode = "allow-all"
    assert "No such file" in run(chat, model, look)[0]


def test_a_large_cache_is_linked_in_few_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_links, "LINKS_FOR_EACH_TOOL", 5)
    for name in [*(f"tool/many/{n}" for n in range(9)), "tool/a.lock", "tool/refs/main", "pip/x"]:
        (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "theirs" / name).write_text("x")
    cache_links.show(tmp_path / "theirs", ours := tmp_path / "ours")
    assert listing(ours) == ["tool", "tool/many", "tool/refs", "tool/refs/main"]
    assert (ours / "tool/many/8").exists() and not (ours / "tool/refs/main").is_symlink()


def test_an_unused_cache_goes_when_a_new_one_is_made(tmp_path):
    old, recent, new = (tmp_path / name for name in "abc")
    for folder in (old, recent):
        caches.make_private_cache(folder)
    os.utime(caches.private_cache(old), (0, 0))
    caches.make_private_cache(new)
    assert [caches.private_cache(each).exists() for each in (old, recent)] == [False, True]
