import bz2
import gzip
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import zipfile
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import opencli_nb as oc
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.file_changes.store import LARGEST_COPY
from opencli_nb.masking import containers
from opencli_nb.masking.containers import CannotExamine, Unpacker
from opencli_nb.masking.redaction import Redactor
from opencli_nb.testing import Reply, tool_use
from tests.agents import Tools
from tests.file_changes.test_private_files import ROWS, everything_in

TOKEN = "ghp_" + "4fJk9" * 7 + "Z"
SETTINGS = f"WAREHOUSE=atlantis\nGITHUB_TOKEN={TOKEN}\n"


def project(path):
    path.mkdir(exist_ok=True)
    subprocess.run(["git", "init", "-q"], cwd=path, check=True)
    (path / ".gitignore").write_text("*.csv\n")
    (path / ".env").write_text(SETTINGS)
    (path / "patients.csv").write_text(ROWS)
    (path / "notes.txt").write_text("an ordinary line\n")
    return path


def record(model, *commands):
    with oc.Chat(record="runs/a", approve=lambda request: True) as chat:
        for number, command in enumerate(commands):
            model.add(Reply(tool_use("Bash", command=command)), Reply("Done."))
            chat.ask(f"Step {number}")
    return chat


def replay(recording, folder, turns=1):
    with oc.Chat(record=recording, folder=folder, replay="only") as chat:
        return [chat.ask(f"Step {number}") for number in range(turns)]


def outputs(recording):
    turn = json.loads((recording / "turns/001.json").read_text())
    return {output["path"]: output for output in turn["outputs"]}


def test_a_recording_replays_changes_to_private_files_without_holding_them(
    model, folder, tmp_path, monkeypatch
):
    project(folder)
    chat = record(
        model,
        "echo PORT=1 >> .env; cp patients.csv copy.txt; sed -i 's/,/;/' patients.csv; seq 3 >n.csv",
        "echo HOST=b >> .env; rm patients.csv; seq 4 > n.csv",
    )
    exported = oc.export(chat, tmp_path / "run.zip")
    said = "Left out: the content of .env, copy.txt, patients.csv. "
    said += "Private, but kept since replay needs it: n.csv."
    assert said in chat.turns[0].record.steps[-1].text
    assert said in str(exported)
    for shared in (everything_in(folder / "runs/a"), everything_in(exported.path)):
        assert b"Wilma" not in shared
        assert b"atlantis" not in shared
    assert all(turn.replayed for turn in replay("runs/a", folder, 2))
    monkeypatch.setenv("HOME", str(tmp_path / "colleague"))
    theirs = project(tmp_path / "theirs")
    oc.export(exported.path, tmp_path / "passed-on.zip")
    first, _ = replay(tmp_path / "passed-on.zip", theirs, 2)
    assert (theirs / ".env").read_text() == f"{SETTINGS}PORT=1\nHOST=b\n"
    assert (theirs / "copy.txt").read_text() == ROWS
    assert (theirs / "n.csv").read_text() == "1\n2\n3\n4\n"
    assert "atlantis" not in first._repr_html_()


def test_a_secret_that_is_added_to_a_private_file_is_masked_as_any_other(model, folder, tmp_path):
    project(folder)
    record(model, f"echo OTHER={TOKEN[:-1]}Y >> .env")
    with pytest.raises(oc.ReplayError, match=r"in \.env was masked"):
        replay(folder / "runs/a", project(tmp_path / "theirs"))


def test_packed_files_go_in_only_if_they_hold_nothing_private(model, folder, tmp_path):
    project(folder)
    (folder / ".env").write_text("WAREHOUSE=atlantis\n")
    (folder / "config.txt").write_text(SETTINGS + "more\n")
    commands = [
        "tar czf backup.tgz .env",
        "gzip -k patients.csv",
        "iconv -t UTF-16 < config.txt > wide.txt",
        "tar czf notes.tgz notes.txt",
        "rev config.txt > new.env",
        "echo PORT=1 > typed.env",
    ]
    chat = record(model, "; ".join(commands))
    reasons = {path: out.get("left_out") for path, out in outputs(folder / "runs/a").items()}
    assert reasons == {
        "backup.tgz": "it holds a file of secrets",
        "patients.csv.gz": "it holds a copy of a private file",
        "wide.txt": "it holds something that would have to be masked",
        "new.env": "it is a file of secrets that only a snapshot saw",
        "notes.tgz": None,
        "typed.env": None,
    }
    exported = oc.export(chat, tmp_path / "run.zip", patterns="ordinary")
    left_out = ("backup.tgz", "new.env", "notes.tgz", "patients.csv.gz", "wide.txt")
    assert exported.files.left_out == left_out
    assert sum(name.startswith("files/") for name in zipfile.ZipFile(exported).namelist()) == 1
    assert replay("runs/a", folder)[0].replayed  # where the files are in place
    (folder / "backup.tgz").unlink()
    with pytest.raises(oc.ReplayError, match=r"backup\.tgz was left out .* a file of secrets"):
        replay("runs/a", folder)


def test_the_zip_of_an_older_recording_loses_the_earlier_content(
    model, folder, tmp_path, monkeypatch
):
    project(folder)
    with monkeypatch.context() as older:  # as version 1 recorded
        older.setattr("opencli_nb.recording.recorder.without_private", lambda turns, _: turns)
        older.setattr("opencli_nb.recording.copies.Copier._made_from", lambda *_: None)
        record(model, "echo Otto,flu >> patients.csv")
    assert b"Wilma" in everything_in(folder / "runs/a")
    shutil.copytree("runs/a", tmp_path / "far/away/a")
    for name, source in {"near.zip": "runs/a", "far.zip": tmp_path / "far/away/a"}.items():
        exported = oc.export(source, tmp_path / name)
        assert b"Wilma" not in everything_in(exported.path)
        assert exported.files.left_out == ("patients.csv",)
    assert replay(tmp_path / "near.zip", project(tmp_path / "theirs"))[0].replayed


def zipped(content, **options):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", **{"compression": zipfile.ZIP_DEFLATED, **options}) as file:
        file.writestr("a", content)
    return buffer.getvalue()


def tarred(content):
    buffer, member = io.BytesIO(), tarfile.TarInfo("a")
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:xz") as file:
        file.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def table(content):
    text = content.decode()
    return pd.DataFrame({"n": range(50), "cells": [[{"a": text * 2}]] * 50})


PACKERS = {
    "gzip": gzip.compress,
    "two gzips in a row": lambda content: gzip.compress(b"a\n") + gzip.compress(content),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zlib": zlib.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "zip": zipped,
    "zip after a script": lambda content: b"#!/bin/sh\n" + zipped(content),
    "tar.xz in a zip": lambda content: zipped(tarred(content)),
    "UTF-16": lambda content: content.decode().encode("utf-16"),
    "UTF-16 with no mark": lambda content: content.decode().encode("utf-16-be"),
    "UTF-16 after UTF-8": lambda content: b"a\n" + content.decode().encode("utf-16-le"),
    "UTF-32": lambda content: content.decode().encode("utf-32"),
    "npz": lambda content: saved(lambda file: np.savez_compressed(file, [content.decode()])),
    "Parquet": lambda content: table(content).to_parquet(compression="gzip"),
    "Feather": lambda content: saved(table(content).to_feather),
}


def holds_a_secret(content):
    return Redactor().finds(list(map(list, Unpacker().parts(content))))


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_every_packing_is_seen_through(pack):
    assert holds_a_secret(pack(f" use {TOKEN} for it\n".encode() * 3))
    assert not holds_a_secret(pack(ROWS.encode()))


@pytest.mark.parametrize(
    "name", ["gzip", "bzip2", "xz", "zlib", "zstd", "zip", "Parquet", "Feather"]
)
def test_a_bomb_is_refused(name, monkeypatch):
    monkeypatch.setattr(containers, "LARGEST_PART", 10_000)
    with pytest.raises(CannotExamine, match="unpacks to more"):
        list(Unpacker().parts(PACKERS[name](b"a" * 100_000)))


def test_many_small_bombs_count_together(monkeypatch):
    monkeypatch.setattr(containers, "LARGEST_TOTAL", 1500)
    unpacker, bomb = Unpacker(), gzip.compress(b"a" * 1000)
    assert len(list(unpacker.parts(bomb))) == 1
    with pytest.raises(CannotExamine, match="unpacks to more"):
        list(unpacker.parts(bomb))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zipped(zipped(zipped(zipped(zipped(zipped(b"a")))))), "nested too deeply"),
        (b"7z\xbc\xaf\x27\x1c", "format that cannot"),
        (zipped(b"a", compression=zipfile.ZIP_BZIP2), "format that cannot"),
        (gzip.compress(ROWS.encode())[:-9], "damaged"),
        (b"PAR1\x15 and no more", "damaged"),
    ],
    ids=range(5),
)
def test_what_cannot_be_examined_says_why(content, reason):
    with pytest.raises(CannotExamine, match=reason):
        list(Unpacker().parts(content))


def test_a_plain_file_hides_nothing():
    for content in (b"", b"x^2 + 1", b"BZh", b"PACKAGE = 1", np.arange(999.0).tobytes()):
        assert not list(Unpacker().parts(content))


@pytest.mark.parametrize(
    "commands",
    [
        ("mv patients.csv a.txt", "cp a.txt b.txt; echo Bo,flu >> a.txt", "rm a.txt b.txt"),
        ("echo Bo,flu >> patients.csv; cp patients.csv a.txt",),
        ("mv patients.csv ..", "mv ../patients.csv ."),
        ("grep gout patients.csv > a.txt", "(echo few; cat a.txt) > b.txt"),
        ("tail -n 1 patients.csv >> notes.txt; tail -n 1 *.csv > ignored.csv",),
        ("mv patients.csv a.txt; echo Bo,flu >> a.txt",),
        ("grep -Hn gout patients.csv > a.txt; cat -n patients.csv > b.txt",),
        ("sed -i s/gout/flu/ patients.csv; tail -n 1 patients.csv > a.txt",),
    ],
)
def test_content_stays_private_under_another_name(commands, model, folder, tmp_path):
    project(folder)
    chat = record(model, *commands)
    shared = [everything_in(folder / "runs/a"), chat.turns[-1]._repr_html_().encode()]
    shared += [everything_in(oc.export(chat, tmp_path / name).path) for name in ("a.md", "a.zip")]
    turns = replay(tmp_path / "a.zip", project(tmp_path / "theirs"), len(commands))
    shared.append(turns[-1]._repr_html_().encode())
    assert [b"Wilma" in content for content in shared] == [False] * 5
    for file in (*folder.glob("*.csv"), *folder.glob("*.txt")):
        assert (tmp_path / "theirs" / file.name).read_text() == file.read_text()


@pytest.mark.parametrize(
    "commands", [("grep -r gout data > a.txt",), ("cd data", "tail -n 1 rows.csv > ../a.txt")]
)
def test_rows_stay_out_when_their_path_is_not_spelled_out(commands, model, folder, tmp_path):
    project(folder)
    (folder / "data").mkdir()
    (folder / "patients.csv").rename(folder / "data/rows.csv")
    chat = record(model, *commands)
    assert "Wilma" in (folder / "a.txt").read_text()
    shared = everything_in(folder / "runs/a") + oc.export(chat, tmp_path / "a.md").path.read_bytes()
    assert b"Wilma" not in shared


def test_rows_of_a_new_ignored_file_stay_out_of_exports_and_replay(model, folder, tmp_path):
    project(folder)
    chat = record(model, "seq 7000000001 7000000009 > ids.csv; tail -n 4 ids.csv > a.txt")
    assert "7000000008" not in oc.export(chat, tmp_path / "a.md").path.read_text()
    assert not outputs(folder / "runs/a")["a.txt"].get("sealed_with")
    theirs = project(tmp_path / "theirs")
    replay(oc.export(chat, tmp_path / "a.zip").path, theirs)
    assert "7000000008" in (theirs / "a.txt").read_text()


def test_lines_that_give_nothing_away_hide_nothing(model, folder):
    project(folder)
    (folder / "log.csv").write_text("log\nan ordinary line\n------------\n")
    copy = "wc log.csv .env; cp notes.txt a.txt; printf %12s | tr ' ' - > b.txt"
    chat = record(model, copy + "; echo WAREHOUSE=atlantis > .env.example")
    assert [change.sharing for change in chat.turns[0].record.changes] == ["open"] * 3


def test_rows_of_a_file_too_large_to_copy_stay_out(model, folder, tmp_path):
    project(folder)
    with (folder / "patients.csv").open("ab") as file:
        file.writelines([b"x" * 999 + b"\n"] * (LARGEST_COPY // 999) + [b"Walter Wombat,flu"])
    chat = record(model, "tail -n 1 patients.csv > a.txt; head -n 1 patients.csv > names.txt")
    shared = everything_in(folder / "runs/a") + oc.export(chat, tmp_path / "a.md").path.read_bytes()
    assert b"Wombat" not in shared
    written = outputs(folder / "runs/a")
    assert [path for path in written if written[path].get("left_out")] == ["a.txt"]


def test_a_private_file_is_known_in_an_archive_after_it_changed(model, folder):
    project(folder)
    record(model, "echo Bo,flu >> patients.csv; tar czf rows.tgz patients.csv")
    assert outputs(folder / "runs/a")["rows.tgz"]["left_out"] == "it holds a copy of a private file"


def test_rows_stay_private_when_somebody_saves_over_their_file_meanwhile(folder):
    tools = Tools(project(folder))
    command = "tail -n 1 patients.csv > a.txt"
    tools.shell(command)
    with tools.running(command="sleep 1"):
        other = Tools(folder)
        other.edit("patients.csv", "name,diagnosis\n")
        other.finish()
    step = Step(id="a", kind="tool", input={"command": command})
    turn = tools.finish(Turn(id="1", steps=[step]))
    assert [(change.path, change.sharing) for change in turn.changes] == [("a.txt", "private")]
