"""The check, in the real sandbox."""

import socket
import subprocess
import sys
import tempfile
import threading

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.attempting import writable_links
from opencli_nb.file_changes.listings import WORTH_WATCHING
from opencli_nb.file_changes.tracking import Tracker
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.attempts import copies_of, repository, shell, state_of, until_checking


def checked(folder, command):
    return copies_of(folder, check=command)[0].run_check()


def test_the_last_look_at_a_large_copy_holds_up_neither_check_nor_apply(model, folder, monkeypatch):
    repository(folder, {f"part-{n % 10}/{n}.csv": "row\n" for n in range(WORTH_WATCHING)})
    may_end = threading.Event()
    audits = []
    monkeypatch.setattr(Tracker, "audit", lambda *_: audits.append(1) or not may_end.wait(60))
    model.add(Reply(tool_use("Bash", command="touch made")))
    try:
        attempt = oc.attempts("Make it", n=1, check="test -e made")[0]
        assert audits and attempt.passed
        attempt.apply()
    finally:
        may_end.set()
    assert (folder / "made").exists()


def test_it_judges_the_copy_and_leaves_nothing_in_it(folder):
    repository(folder, {"a": "old"})
    attempt = copies_of(folder, check="echo x > report; mkdir out; cat a; grep -q new a")[0]
    check = attempt.run_check()
    assert (check.status, check.exit_code, check.output) == ("failed", 1, "old")
    assert attempt.passed is False
    assert attempt.changes.empty and not list(places.copies_home().glob("*-check*"))
    write(attempt.folder, {"a": "new"})
    assert attempt.passed is None
    assert attempt.run_check().status == "passed" and attempt.passed
    assert list(attempt.changes["path"]) == ["a"]


def test_a_killed_check_leaves_no_change_and_an_edit_meanwhile_stays(folder):
    repository(folder, {"a": "old"})
    check = f"echo x >> a; touch began; until test -e {folder}/end; do sleep 0.05; done; cat a"
    attempt = copies_of(folder, check=check)[0]
    script = f"import opencli_nb as oc; oc.load_attempts(folder={str(folder)!r})[0].run_check()"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        try:
            until_checking()
            write(attempt.folder, {"a": "by hand "})
        finally:
            process.kill()
    assert attempt.check.status == "stopped"
    assert list(attempt.changes["path"]) == ["a"]
    (folder / "end").touch()
    assert attempt.run_check().output == "by hand x\n"
    assert (attempt.folder / "a").read_text() == "by hand "


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is it mounted in the copy's place")
def test_paths_of_the_copy_lead_to_what_the_check_has_built(folder):
    repository(folder, {"part/a": "a", "other": "other "})
    attempt = copies_of(folder / "part", check="echo new > built; cat ../other link; sh build")[0]
    (attempt.folder / "link").symlink_to(attempt.folder / "built")
    write(attempt.folder, {"build": f"touch {attempt.folder}/made && ! touch ../other 2>&-"})
    check = attempt.run_check()
    assert (check.status, check.output) == ("passed", "other new\n")
    assert list(attempt.changes["path"]) == ["part/build", "part/link"]


def test_it_writes_nowhere_else_and_sees_no_secrets(folder, home, monkeypatch):
    denied = '{"permissions": {"deny": ["Read(./.env)"]}}'
    ignored = {"data/x": "rows", ".env": "denied-value"}
    repository(folder, {".gitignore": "data\n.env", ".claude/settings.json": denied} | ignored)
    write(home, {".ssh/id": "key-value", ".kaggle/kaggle.json": "kaggle-value"})
    monkeypatch.setenv("HF_TOKEN", "token-value")
    before = state_of(folder)
    writes = (
        f"for f in {folder}/data/x {folder}/z ~/z .git/config; do echo 2 >> $f && echo WROTE; done"
    )
    reads = f"cat data/x .env {folder}/.env ~/.ssh/id ~/.kaggle/*; echo $HF_TOKEN; ls ~/.opencli/nb"
    output = checked(folder, f"{writes}; {reads}; mktemp && git log --format=%s").output
    assert "rows" in output and output.endswith("first\n")
    assert "WROTE" not in output and "-value" not in output and "attempts" not in output.split()
    assert state_of(folder) == before


def test_it_can_write_to_what_is_ignored_and_yours_stays_as_it_is(folder):
    ignored = {"build/deep/old": "old\n", "report.xml": "yours"}
    repository(folder, {".gitignore": "build\n*.xml"} | ignored)
    before = state_of(folder)
    writes = "echo new >> build/deep/old && touch build/new && echo ours > report.xml"
    attempt = copies_of(folder, check=f"{writes} && cat build/deep/old report.xml")[0]
    for _ in range(2):
        check = attempt.run_check()
        assert (check.status, check.output) == ("passed", "old\nnew\nours\n")
    assert state_of(folder) == before and attempt.changes.empty


def test_no_secret_is_copied_for_it_and_no_link_of_the_agents_is_followed(folder, home):
    denied = '{"permissions": {"deny": ["Read(./build/key)"]}}'
    ignored = {"build/key": "denied-value", "out/a": "", "part/out/a": "", "part/b": ""}
    repository(folder, {".gitignore": "build\nout", ".claude/settings.json": denied} | ignored)
    write(home, {".ssh/id": "key-value", "elsewhere/b": ""})
    (home / "elsewhere/out").symlink_to(folder / "part/out")
    attempt = copies_of(folder, check="cat build/key out/id; echo ran")[0]
    shell(attempt.folder, f"rm -r out part; ln -s {home}/.ssh out; ln -s {home}/elsewhere part")
    output = attempt.run_check().output
    assert output.endswith("ran\n") and "-value" not in output
    assert (home / "elsewhere/out").is_symlink()


def test_one_that_writes_in_a_large_ignored_folder_is_told_how(folder, monkeypatch):
    monkeypatch.setattr(writable_links, "MOST_BYTES", 50_000)
    repository(
        folder, {".gitignore": "build\nout", "build/old": "x" * 30_000, "out/a": "x" * 25_000}
    )
    failed = checked(folder, "touch out/new && echo wrote && touch build/new")
    assert failed.output.startswith("wrote")
    advice = failed.output.split("`")[-2]
    assert checked(folder, f"{advice} touch build/new").status == "passed"
    assert [path.name for path in (folder / "build").iterdir()] == ["old"]


def test_it_reaches_no_server_of_the_machine(folder):
    with (
        tempfile.TemporaryDirectory() as place,
        socket.create_server(("127.0.0.1", 0)) as by_port,
        socket.create_server(f"{place}/s", family=socket.AF_UNIX) as by_name,
    ):
        for server in (by_port, by_name):
            connect = f"socket.socket({int(server.family)}).connect({server.getsockname()!r})"
            check = checked(folder, f'python -c "import socket; {connect}"')
            assert "ConnectionRefusedError" in check.output or "PermissionError" in check.output
    pool = "import multiprocessing as m, asyncio; m.Pool(1).close(); asyncio.run(asyncio.sleep(0))"
    assert checked(folder, f"python -c '{pool}'").status == "passed"


def test_an_editable_install_imports_the_copy(folder):
    repository(folder, {"src/shop.py": "print('original')", ".gitignore": ".venv"})
    shell(folder, f"{sys.executable} -m venv --without-pip .venv")
    (next(folder.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(str(folder / "src"))
    attempt = copies_of(
        folder, check="python -c 'import shop'", python=folder / ".venv/bin/python"
    )[0]
    write(attempt.folder, {"src/shop.py": "print('copy')"})
    assert attempt.run_check().output == "copy\n"


def test_endless_output_is_cut_and_time_runs_out(folder, model):
    attempt = oc.attempts("Try", n=1, check="yes & sleep 600", check_timeout=0.5)[0]
    assert attempt.check.status == "timed out" and attempt.passed is False
    assert attempt.check.output.startswith("[Earlier") and len(attempt.check.output) < 21_000


def test_with_no_sandbox_nothing_runs(folder, model, monkeypatch):
    attempt = copies_of(folder, check=f"touch {folder}/ran")[0]
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(oc.OpencliError, match=r"`check`.*needs the sandbox.*bubblewrap"):
        oc.attempts("Try", mode="edit", check="true")
    check = attempt.run_check()
    assert check.status == "not run" and "bubblewrap" in check.output and attempt.passed is None
    assert not (folder / "ran").exists()
