import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import opencli_nb as oc
from opencli_nb import places, workers
from opencli_nb.catalog import batches, cache, progress, sources
from opencli_nb.catalog.catalog import CatalogWarning
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts import scan
from opencli_nb.transcripts.decoding import read_line
from tests.transcript_lines import MODEL, Transcript, call, encode

TABLES = ("usage", "sessions", "messages", "tool_calls", "changes", "todos", "problems")


def everything(catalog):
    return [getattr(catalog, name)() for name in TABLES]


def fresh(home):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, OPENCLI_NB_CACHE=folder),
    ):
        return everything(oc.Catalog(home, quiet=True))


def assert_same(tables, expected):
    for ours, theirs in zip(tables, expected, strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)


def restart():
    """Forget all that is not on disk, as a new process would."""
    sources._shared.cache_clear()
    cache._caches.clear()


def cache_files():
    return [path for path in places.cache_home().rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """Whole files to write in pieces: a conversation, its subagent and its fork."""
    home = tmp_path_factory.mktemp("scripts")
    main = Transcript(home).turn("Grüße")
    main.use("TaskCreate", {"task": {"id": "1"}}, subject="Plan")
    for output, block in enumerate(["Both.", call("Edit", "e"), call("Bash", "b", command="ls")]):
        main.answer(block, id="msg_parts", usage={"output_tokens": output})
    main.result("b", is_error=True, toolDenialKind="user-rejected")
    main.result("e", details={"filePath": "/work/shop/a", "type": "create", "content": "a"})
    agent = main.subagent("x").turn()
    agent.use("Edit", file_path="/work/shop/b", old_string="a", new_string="b")
    main.exit({MODEL: (900, 90)})
    fork = main.fork("fork").turn("Other")
    fork.use("TodoWrite", todos=[{"content": "A", "status": "pending"}])
    main.turn("Again").use("TaskUpdate", taskId="1", status="completed")
    main.add({"type": "ai-title", "aiTitle": "Title"})
    main.exit({MODEL: (1200, 120)})
    return {log.path.relative_to(home): log.path.read_bytes() for log in (main, agent, fork)}


EVENTS = st.tuples(
    st.sampled_from(["lines"] * 6 + ["bytes", "cut", "rewrite", "replace", "delete", "restart"]),
    st.sampled_from([0, 0, 1, 2]),
    st.integers(1, 1500),
)


@settings(max_examples=40)
@given(events=st.lists(EVENTS, min_size=8, max_size=25), small=st.sampled_from([0, 0, 1 << 18]))
def test_after_any_history_the_cache_equals_a_fresh_read(scripts, events, small):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(scan, "SMALL_FILE", small),
        mock.patch.object(cache, "MERGE_AT", 2),
    ):
        catalog, written = oc.Catalog(folder, quiet=True), dict.fromkeys(scripts, 0)
        for kind, which, amount in events:
            name = list(scripts)[which]
            path, rest = Path(folder, name), scripts[name][written[name] :]
            path.parent.mkdir(parents=True, exist_ok=True)
            content = path.read_bytes() if path.exists() else b""
            if kind in ("lines", "bytes"):
                piece = (
                    b"".join(rest.splitlines(True)[: amount % 5 + 1])
                    if kind == "lines"
                    else rest[:amount]
                )
                written[name] += len(piece)
                path.write_bytes(content + piece)
            elif kind == "cut":
                path.write_bytes(content[:-amount])
            elif kind == "rewrite":
                path.write_bytes(
                    content.replace(b"Done", b"Gone").replace(b":100,", b":101,")
                    + b"\n" * (amount % 2)
                )
            elif kind == "replace":
                path.with_suffix(".new").write_bytes(scripts[name])
                path.with_suffix(".new").replace(path)
            elif kind == "delete":
                path.unlink(missing_ok=True)
                written[name] = 0
            else:
                restart()
            catalog.refresh()
        assert_same(everything(catalog), fresh(folder))


@given(cut=st.integers(0, 400), junk=st.binary(max_size=20), text=st.text())
def test_a_whole_record_after_any_damage_is_found(cut, junk, text):
    first = encode({"type": "user", "message": {"content": [{"type": "text", "text": text}]}})
    second = encode({"type": "user", "uuid": "whole", "message": {"content": text}})
    record = read_line(first[:-1][:cut] + junk.replace(b"\n", b"") + second).records[-1]
    assert (record.uuid, record.message.content) == ("whole", text)


def test_an_append_reads_only_what_is_new_and_segments_stay_few(log, monkeypatch):
    monkeypatch.setattr(scan, "CLOCK_TICK", 0)  # or a file that was just written gets a second look
    log.turn("x" * 300_000)
    oc.sessions()
    starts, read = [], scan.Scan.read
    monkeypatch.setattr(
        scan.Scan, "read", lambda s, file: (starts.append(s.state.offset), read(s, file))
    )
    for _ in range(30):
        size = log.path.stat().st_size
        log.turn()
        oc.Catalog().refresh()
        assert starts.pop() == size
    assert oc.sessions().prompts[0] == 31
    assert not starts
    assert len(list(places.cache_home().rglob("*.columns"))) < cache.MERGE_AT


def test_the_cache_is_private_and_forgets_what_was_deleted(config, log, tmp_path):
    Transcript(config, "kept").turn("Harmless")
    other = Transcript(tmp_path / "other").turn("quince")
    log.turn("quince")
    assert len(oc.Catalog([config, other.home]).search("quince")) == 2
    catalog_cache = places.cache_home() / "catalog"
    assert all(
        path.stat().st_mode & 0o077 == 0 for path in [catalog_cache, *catalog_cache.rglob("*")]
    )
    log.path.unlink()
    shutil.rmtree(other.home)
    assert list(oc.sessions().title) == ["Harmless"]
    assert not any(b"quince" in path.read_bytes() for path in cache_files())


HARM = {
    "removed": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "altered": lambda path: path.write_bytes(
        path.read_bytes().replace(b"e", b"f").replace(b"d\0", b"e\0")
    ),
}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("pattern", ["index", "*.columns", "sums", "prices*", "*"])
def test_a_damaged_cache_is_rebuilt(log, monkeypatch, harm, pattern):
    monkeypatch.setattr(scan, "CLOCK_TICK", 0)  # or a second look at the new file replaces some
    log.turn().edit("a.py")
    expected = everything(oc)
    harmed = [path for path in cache_files() if path.match(pattern)]
    assert harmed
    for path in harmed:
        HARM[harm](path)
    restart()
    assert_same(everything(oc), expected)


def test_a_cache_that_cannot_be_written_is_done_without(log, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPENCLI_NB_CACHE", str(tmp_path / "file" / "cache"))
    log.turn()
    assert oc.sessions().prompts[0] == 1


def test_an_unreadable_file_hides_nothing_else(log, config, monkeypatch):
    locked, real = Transcript(config, "locked").turn(), scan.scan
    log.turn()
    (log.path.parent / "folder.jsonl").mkdir()

    def as_another_user(file, whole):  # the tests may run as root, who can read anything
        if file.path == str(locked.path):
            raise PermissionError(13, "Permission denied")
        return real(file, whole)

    with monkeypatch.context() as patch, pytest.warns(CatalogWarning, match="2 transcripts"):
        patch.setattr(scan, "scan", as_another_user)
        assert list(oc.sessions().session_id) == ["aaaa-1"]
        assert list(oc.problems().reason) == ["not a file", "Permission denied"]
    assert len(oc.sessions()) == 2


WRITE_AND_READ = """
import sys, pathlib, opencli_nb as oc
from tests.transcript_lines import Transcript
log = Transcript(pathlib.Path(sys.argv[1]), sys.argv[2])
for number in range(1, 21):
    log.add({"type": "user", "uuid": f"{sys.argv[2]}{number}", "message": {"content": "Hi"}})
    assert len(oc.messages(session_id=sys.argv[2])) == number
"""


def test_several_processes_and_threads_share_the_cache(config, request):
    def kernel(name):
        command = [sys.executable, "-c", WRITE_AND_READ, config, name]
        subprocess.run(command, check=True, cwd=request.config.rootpath)

    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(kernel, name) for name in "abc"]
        while not all(job.done() for job in jobs):
            for counts in pool.map(lambda _: oc.sessions().prompts, range(2)):
                assert (counts <= 20).all()
        for job in jobs:
            job.result()
    assert list(oc.sessions().prompts) == [20, 20, 20]
    assert_same(everything(oc), fresh(config))


def test_an_interrupt_ends_the_workers_and_keeps_what_was_read(config, as_if_large, monkeypatch):
    truth = generate(config, sessions=30, megabytes=1)
    before = set(psutil.Process().children())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress.Progress, "advance", mock.Mock(side_effect=KeyboardInterrupt))
        oc.sessions()
    assert set(psutil.Process().children()) <= before
    assert 0 < len(cache.cache_for(config).index.files) < truth.sessions
    assert_same(everything(oc), fresh(config))


@pytest.mark.parametrize("broken", [False, True])
def test_workers_do_the_reading_and_a_broken_one_loses_nothing(
    config, as_if_large, monkeypatch, broken
):
    for name in "abcd":
        Transcript(config, name).turn()
    monkeypatch.setattr(batches, "read_batch", here := mock.Mock(wraps=batches.read_batch))
    if broken:
        monkeypatch.setattr(workers, "_SCRIPT", os.devnull)
    assert len(oc.sessions()) == 4
    assert here.called == broken


@pytest.mark.parametrize("quiet", [False, True])
def test_a_long_read_shows_progress(config, as_if_large, monkeypatch, capsys, quiet):
    for name in "abcdefgh":
        Transcript(config, name).turn()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    oc.Catalog(quiet=quiet).sessions()
    assert ("Reading transcripts" in capsys.readouterr().err) != quiet
