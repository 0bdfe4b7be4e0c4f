"""A zip with inputs: what goes in, and its replay in another home."""

import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pexpect
import pytest

import opencli_nb as oc
from opencli_nb.conversation.model import Step
from opencli_nb.recording import format
from opencli_nb.testing import Reply, tool_use
from opencli_nb.testing.environment import scratch_environment
from tests.agents import Recorded, files_in, write
from tests.launcher import COMMAND, launched
from tests.notebooks import (
    PLOT,
    delete,
    edit,
    insert,
    make_notebook,
    move,
    printed,
    read,
    replace,
    run_cells,
    saved,
)

KEY = "sk-ant-api03-" + "Ab3" * 30
ENV = "PLAIN=unguessable-words\n"


def command(text):
    return Reply(tool_use("Bash", command=text))


def ran(chat, prompt, text):
    """A turn whose one step is that command."""
    return chat.ask(
        prompt, text, steps=[Step(id="s", kind="tool", tool="Bash", input={"command": text})]
    )


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def notes_of(exported, *, included):
    return {item.path: item.note for item in exported.contents if item.included == included}


def test_a_run_from_one_home_replays_in_an_empty_one_to_the_same_bytes(model, folder, tmp_path):
    write(folder, {"data.csv": "n\n1\n2\n", "old.bin": b"\0\1", ".gitignore": "*.csv\n"})
    # Whatever imports these from the run's folder runs a stranger's code.
    trap = f"open({str(tmp_path / 'trapped')!r}, 'w')"
    write(
        folder, {".env": ENV, "bottleneck.py": trap, "sitecustomize.py": trap, "go.sh": "echo go"}
    )
    (folder / "go.sh").chmod(0o755)
    (folder / "latest").symlink_to("data.csv")
    nbformat.write(make_notebook("x = 20", "print(y)"), "analysis.ipynb")
    model.add(command("echo 3 >> data.csv; wc -l < data.csv > count.txt; mv old.bin new.bin"))
    cells = replace("b", "open('cell.txt', 'a').write('once')"), insert("b", PLOT)
    model.add(Reply("Counted."), read(), edit(*cells, run=True), Reply("Plotted."))
    model.add(command("cat between.txt count.txt > both.txt"), Reply("Joined."))
    with oc.Chat(record="runs/a", mode="allow-all", notebook="analysis.ipynb") as chat:
        chat.ask("Count", attach={"rates": [1, 2]})
        chat.ask("Plot")
        write(folder, {"between.txt": "by a cell\n", "go.sh": None, "count.txt": "corrected\n"})
        chat.ask("Join")
    left = files_in(folder)
    assert left.pop(".env") and saved("analysis.ipynb")[2].outputs
    write(folder, {"between.txt": "edited since"})
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    assert exported.replay == () and b"unguessable" not in unzipped(exported)
    paid = len(model.requests)

    (home := tmp_path / "empty-home").mkdir()
    (desk := tmp_path / "desk").mkdir()
    empty = scratch_environment(home)
    assert not [name for name in empty if name.startswith("ANTHROPIC")]

    def there(*arguments):
        done = subprocess.run(arguments, cwd=desk, env=empty, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "at the versions that the run had" in there(COMMAND, "open", exported, "--no-lab")
    files = desk / "run/run-files"
    assert (files / "data.csv").read_text() == "n\n1\n2\n" and os.access(files / "go.sh", os.X_OK)
    for _ in range(2):
        there(Path(COMMAND).with_name("jupyter-execute"), "--inplace", "run/replay.ipynb")
        assert files_in(files) == left
    shown = saved(desk / "run/replay.ipynb")[2].outputs[-1].data["text/html"]
    assert shown.count("No model was called") == 3 and "Joined." in shown

    code = (
        f"import opencli_nb as oc; print(oc.Run({str(exported.path)!r}).replay('b').turns[1].text)"
    )
    assert there(sys.executable, "-c", code).endswith("Plotted.\n")
    assert files_in(desk / "b") == left and (desk / "b/latest").readlink() == Path("data.csv")
    assert len(model.requests) == paid and not (home / ".claude").exists()
    assert not (tmp_path / "trapped").exists()


def test_it_lists_what_goes_in_and_leaves_out_secrets(folder, tmp_path, capsys):
    secrets = {".env": ENV, "copy.txt": ENV, "settings.py": f"key = '{KEY}'", f"{KEY}.txt": "x"}
    secrets |= {"packed.gz": gzip.compress(KEY.encode()), ".claude/settings.json": "{}"}
    write(folder, {"a.csv": "1" * 1500, "raw/b.csv": "2", "diary.md": "Dear", **secrets})
    write(folder, {".gitignore": "*.md\na.csv\n", "../far/c.csv": "3", "../prices.txt": "4"})
    driver = make_notebook("import opencli_nb as oc\noc.Chat(record='runs/a')", f"'{KEY}'")
    driver.cells[0].outputs = [nbformat.v4.new_output("stream", text="a private row")]
    nbformat.write(driver, "mine.ipynb")
    chat = Recorded(folder, inputs=["../prices.txt"])
    ran(chat, "One", "cat a.csv ../far/*.csv > one.txt")
    ran(chat, "Two", "wc -c .env > two.txt")
    ran(chat, "Three", "echo 3 > three.txt")

    preview = oc.export("runs/a", "run.zip", inputs=True, leave_out="raw", preview=True)
    assert "1.5 kB  a.csv  (git-ignored)" in capsys.readouterr().out
    assert not Path("run.zip").exists() and str(preview).startswith("Nothing was saved")
    exported = oc.export("runs/a", "run.zip", inputs=True, leave_out="raw")
    assert exported.contents == preview.contents
    assert [*notes_of(exported, included=True)][2:] == [
        ".gitignore",
        "a.csv",
        "mine.ipynb",
        "outside-inputs/far/c.csv",
        "outside-inputs/prices.txt",
    ]
    assert notes_of(exported, included=False) == {
        ".claude/settings.json": "it sets up programs, or has a name that no recording may write",
        ".env": "a file of secrets",
        "a file whose name is masked": "its name is masked",
        "copy.txt": "a copy of a file of secrets",
        "diary.md": "git-ignored, and no turn leads to it",
        "packed.gz": "it holds what would be masked (anthropic-key)",
        "raw/b.csv": "left out by choice",
        "settings.py": "it holds what would be masked (anthropic-key)",
    }
    for private in ("Ab3Ab3", "unguessable", "Dear", "private row"):
        assert private.encode() not in unzipped("run.zip")
    assert exported.replay == ("Turn 2 will not replay without .env, and so no later one will.",)

    run, there = oc.Run("run.zip"), tmp_path / "there"
    with pytest.raises(oc.ReplayError, match=r"Turn 2 .*Ask its author for \.env.*`turns=1`"):
        run.replay(there)
    assert (there / "one.txt").exists() and not (there / "two.txt").exists()
    assert (there / "outside-inputs/prices.txt").read_text() == "4"
    assert len(oc.Run(there / "runs/a").turns) == 3  # where its author's notebook looks
    write(there, {".env": ENV})
    assert len(run.replay(there).turns) == 3
    again = oc.export(run, "again.zip", inputs=True)
    assert notes_of(again, included=True).keys() == notes_of(exported, included=True).keys()
    assert oc.Run(oc.export(run, "bare.zip")).recording.header.carried is None


def test_a_password_stays_out_wherever_it_is_repeated(folder):
    notebook = make_notebook("print(os.environ['DB_PASSWORD'])")
    notebook.cells[0].outputs = [nbformat.v4.new_output("stream", text="Tr0ub4dor99x")]
    write(folder, {".env": "DB_PASSWORD=Tr0ub4dor99x", "a.ipynb": nbformat.writes(notebook)})
    write(folder, {"short.txt": "Xk29dLq0pz", "longer.py": "db_password = 'Xk29dLq0pz'"})
    Recorded(folder).ask("Explain a.ipynb", answer="It printed Tr0ub4dor99x.")
    content = unzipped(oc.export("runs/a", "run.zip", inputs=True))
    assert b"It printed" in content and b"Tr0ub4" not in content and b"Xk29" not in content


def test_a_password_that_only_a_replayed_copy_gives_away_stays_out(folder, tmp_path):
    write(tmp_path, {"theirs/db.py": "db_password = 'Xk29dLq0pz'"})
    ran(Recorded(tmp_path / "theirs"), "One", "wc -c db.py")
    theirs = oc.export(tmp_path / "theirs/runs/a", tmp_path / "t.zip", inputs=True, redact=False)
    oc.Run(theirs).replay("copy")
    write(folder, {"short.txt": "Xk29dLq0pz"})
    Recorded(folder).ask("Two")
    assert b"Xk29" not in unzipped(oc.export("runs/a", "run.zip", inputs=True))


def test_what_only_lies_around_a_project_stays_out(folder, home):
    notebook = make_notebook("table")
    notebook.cells[0].outputs = [nbformat.v4.new_output("stream", text="a row")]
    write(folder, dict.fromkeys(["other.ipynb", "named.ipynb"], nbformat.writes(notebook)))
    write(
        folder, {".gitignore": ".idea\n.RData\n.rates\n", ".idea/workspace.xml": "1", "a.csv": "2"}
    )
    write(folder, {".RData": "3", ".Rhistory": "4", ".rates": "5"})
    nbformat.write(make_notebook("import opencli_nb", "orders = 1"), "another-chat.ipynb")
    write(home, {"data/b.csv": "6", ".pgpass": "7", ".config/tool/login": "8"})
    for name, target in {"data": "data", "db.conf": ".pgpass", "tool": ".config/tool"}.items():
        (folder / name).symlink_to(home / target)
    ran(Recorded(folder, record="runs/orders"), "One", "cat named.ipynb .rates > /dev/null")
    exported = oc.export("runs/orders", "run.zip", inputs=True)
    assert dict([*notes_of(exported, included=True).items()][1:]) == {
        ".gitignore": "",
        ".rates": "git-ignored",
        "a.csv": "",
        "data/b.csv": "not known to be in git",
        "named.ipynb": "with outputs",
    }
    assert notes_of(exported, included=False) == {
        ".RData": "git-ignored, and no turn leads to it",
        ".Rhistory": "a file of secrets",
        ".idea/workspace.xml": "git-ignored, and no turn leads to it",
        "db.conf": "a file of secrets",
        "other.ipynb": "it has outputs, and no turn leads to it",
        "tool/login": "a hidden file, a setting or a program beyond the folder",
    }
    assert exported.replay == ()


def test_a_long_list_counts_the_notes_that_it_has_no_room_for(folder):
    write(folder, {".gitignore": "*.csv", **{f"{n}.csv": str(n) for n in range(130)}})
    ran(Recorded(folder), "One", "cat *.csv")
    assert "(30: git-ignored)" in oc.export("runs/a", inputs=True, preview=True).listing


def test_an_output_too_large_to_record_goes_in_with_what_it_came_from(
    folder, tmp_path, monkeypatch
):
    rows = "".join(f"{number},a private row\n" for number in range(20))
    write(folder, {"raw.csv": rows, ".gitignore": "raw.csv"})
    monkeypatch.setattr(format, "LARGEST_FILE", 100)
    ran(Recorded(folder), "One", "tail -n +2 raw.csv > clean.csv")
    exported = oc.export("runs/a", tmp_path / "run.zip", inputs=True)
    assert notes_of(exported, included=True)["clean.csv"] == "a turn wrote it"
    assert files_in(oc.Run(exported).replay(tmp_path / "there").folder) == files_in(folder)
    without = oc.export("runs/a", tmp_path / "run.zip", inputs=True, leave_out="raw.csv")
    assert "may repeat" in notes_of(without, included=False)["clean.csv"]
    assert b"private row" not in unzipped(without)


def test_a_large_input_that_a_turn_changed_is_left_out_once(folder, monkeypatch):
    write(folder, {"raw.csv": "1,a row\n" * 20})
    monkeypatch.setattr(format, "LARGEST_FILE", 100)
    monkeypatch.setattr(format, "LARGEST_INPUT", 100)
    ran(Recorded(folder), "One", "echo 2 >> raw.csv")
    exported = oc.export("runs/a", inputs=True, preview=True)
    assert [item.path for item in exported.contents if not item.included] == ["raw.csv"]


def test_an_input_that_is_lost_or_too_large_is_named(folder, home, monkeypatch):
    write(folder, {"big.csv": "1" * 100, "lost.csv": "1"})
    ran(Recorded(folder), "One", "cat big.csv lost.csv")
    write(folder, {"lost.csv": "2"})
    monkeypatch.setenv("HOME", str(home / "without-snapshots"))
    monkeypatch.setattr(format, "LARGEST_INPUT", 50)
    exported = oc.export("runs/a", inputs=True)
    assert exported.path.name == "one.zip"
    assert "no copy was kept" in notes_of(exported, included=False)["lost.csv"]
    assert exported.replay == ("Turn 1 will not replay without big.csv, lost.csv.",)


def test_a_chat_that_was_not_recorded_is_handed_over_from_its_snapshots(model, folder, tmp_path):
    write(folder, {"data.csv": "1\n", "gone.txt": "x", "rules.md": "Be exact.", ".env": ENV})
    write(tmp_path, {"far.csv": ""})
    model.add(command("echo 2 >> data.csv; mv gone.txt moved.txt; echo a > out.txt"), Reply("A."))
    model.add(command("cat rules.md ../far.csv >> out.txt; rm moved.txt"), Reply("B."))
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("One")
        write(folder, {"out.txt": "mine\n"})
        chat.ask("Two")
    left = files_in(folder)
    write(folder, {"data.csv": "later", "notes.md": "later"})
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    assert exported.replay == () and b"later" not in unzipped(exported)
    assert "beyond the folder" in notes_of(exported, included=False)["../far.csv"]
    replay = oc.Run(exported).replay(tmp_path / "there")
    assert [turn.text for turn in replay.turns] == ["A.", "B."]
    assert files_in(replay.folder) | {".env": ENV.encode()} == left


def test_what_was_reverted_is_not_left_by_a_replay_unless_it_says_so(model, folder, tmp_path):
    model.add(command("echo a > bad.txt"), Reply("A."), command("echo b > good.txt"), Reply("B."))
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("One").revert()
        assert "have reverted" in oc.export(chat, inputs=True, preview=True).note
        chat.ask("Two")
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    assert exported.replay == ()
    for _ in range(2):
        assert files_in(oc.Run(exported).replay(tmp_path / "there").folder) == {"good.txt": b"b\n"}


def test_a_large_output_of_a_chat_that_was_not_recorded_goes_in(model, folder, tmp_path):
    model.add(command("truncate -s 51M large.bin"), Reply("Made."))
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("One")
    there = oc.Run(oc.export(chat, tmp_path / "run.zip", inputs=True)).replay(tmp_path / "there")
    assert (there.folder / "large.bin").stat().st_size == 51 * 2**20


def test_a_program_that_a_turn_made_a_plain_file_is_one_after_replay(folder, tmp_path):
    write(folder, {"go.sh": "echo go"})
    (folder / "go.sh").chmod(0o755)
    ran(Recorded(folder), "One", "chmod -x go.sh")
    there = oc.Run(oc.export("runs/a", inputs=True)).replay(tmp_path / "there").folder
    assert (there / "go.sh").read_text() == "echo go" and not os.access(there / "go.sh", os.X_OK)


def test_opening_a_zip_in_its_own_project_changes_no_input(folder):
    write(folder, {"a.csv": "1"})
    ran(Recorded(folder), "One", "wc -c a.csv")
    oc.export("runs/a", "run.zip", inputs=True)
    subprocess.run([COMMAND, "open", "run.zip", "--no-lab"], check=True)
    assert (folder / "run/run-files/a.csv").exists()
    assert Recorded(folder, "only").ask("One").replayed


@pytest.mark.parametrize("place", ["copy", "data/deep"])
def test_a_replay_into_a_subfolder_changes_no_input_until_it_is_edited(folder, place):
    write(folder, {"a.csv": "1", "data/deep/mine.csv": "2"})
    ran(Recorded(folder), "One", "wc -c a.csv > size.csv")
    run = oc.Run(oc.export("runs/a", "run.zip", inputs=True))
    for _ in range(2):
        run.replay(place)
        assert Recorded(folder, "only").ask("One").replayed
    again = oc.export("runs/a", "again.zip", inputs=True)
    assert f"{place}/a.csv" not in notes_of(again, included=True)
    write(folder, {f"{place}/a.csv": "mine now"})
    with pytest.raises(oc.ReplayError, match=f"{place}/a.csv"):
        Recorded(folder, "only").ask("One")


def test_a_turn_that_reads_a_replayed_copy_depends_on_it(folder):
    write(folder, {"a.csv": "1"})
    ran(Recorded(folder), "One", "wc -c a.csv")
    oc.Run(oc.export("runs/a", "run.zip", inputs=True)).replay("copy")
    ran(Recorded(folder, record="runs/b"), "Two", "wc -c copy/a.csv")
    write(folder, {"copy/a.csv": None})
    with pytest.raises(oc.ReplayError, match=r"copy/a\.csv"):
        Recorded(folder, "only", record="runs/b").ask("Two")


@pytest.mark.parametrize(
    ("text", "stops"),
    [
        ("echo .env >> .gitignore", False),
        ("grep -r x --exclude=.env . # not .env", False),
        ("wc -c sample/.env", False),
        ("git commit -qm 'Ignore .env' -m 'As .env is secret'", False),
        ("git commit -m \"$(cat <<'EOF'\nDon't track .env\nEOF\n)\"", False),
        ("if true; then echo 'No .env' || true; fi", False),
        ("echo .env | xargs wc -c", True),
        ("grep -c echo .env", True),
        ("grep -c ' # a' .env", True),
        ("wc -m '.env'", True),
        ("git commit -F '.env'", True),
        ("echo 'Size:'; wc -c < .env", True),
        ('echo "$(wc -c .env)"', True),
    ],
)
def test_a_left_out_file_stops_a_replay_only_if_a_turn_may_open_it(folder, tmp_path, text, stops):
    write(folder, {".env": ENV})
    ran(Recorded(folder), "Leave .env alone", f"{text}\ntrue")
    assert bool(oc.export("runs/a", "run.zip", inputs=True).replay) == stops
    if not stops:
        assert len(oc.Run("run.zip").replay(tmp_path / "there").turns) == 1


def test_the_cells_of_a_chat_that_was_not_recorded_are_handed_over(model, folder, tmp_path):
    def cells_in(path):
        return [(cell.source, cell.get("outputs")) for cell in saved(path)]

    def add_by_hand():
        notebook = nbformat.read("analysis.ipynb", 4)
        notebook.cells.append(nbformat.v4.new_markdown_cell("Mine"))
        nbformat.write(notebook, "analysis.ipynb")

    nbformat.write(make_notebook("x = 20", "print(y)", "'end'", "'old'"), "analysis.ipynb")
    states = [cells_in("analysis.ipynb")]
    model.add(Reply("Hello."), read())
    model.add(edit(replace("b", "print(21)"), insert("b", "print(22)"), run=True), Reply("Mended."))
    model.add(edit(move("c", None), delete("d"), replace("b", "print(23)"), run=True))
    model.add(edit(insert(None, "'new'"), path="made.ipynb"), Reply("Tidied."), Reply("Bye."))
    with oc.Chat(mode="allow-all", notebook="analysis.ipynb") as chat:
        for prompt in ("Hi", "Mend", "Tidy", "Thanks"):
            if prompt == "Tidy":
                add_by_hand()
            chat.ask(prompt)
            states.append(cells_in("analysis.ipynb"))
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    assert exported.replay == ()
    assert "as they are now; with outputs; 2" in notes_of(exported, included=True)["analysis.ipynb"]
    for turns in (1, 2, 3, 4, 4):
        there = oc.Run(exported).replay(tmp_path / f"after-{turns}", turns=turns).folder
        assert cells_in(there / "analysis.ipynb") == states[turns]
    assert files_in(there) == files_in(folder)


def test_a_notebook_with_a_secret_replays_and_its_author_keeps_the_secret(model, folder, tmp_path):
    cells = f"key = '{KEY}'\nprint('ready')", "print(y)", f"unused = '{KEY}'"
    nbformat.write(make_notebook(*cells), "analysis.ipynb")
    inputs = files_in(folder)
    model.add(run_cells(["a"]), read(), edit(replace("b", "print(1)"), run=True), Reply("Mended."))
    options = {"record": "runs/a", "mode": "allow-all", "notebook": "analysis.ipynb"}
    with pytest.warns(oc.ChatWarning, match="anthropic-key"), oc.Chat(**options) as chat:
        chat.ask("Mend")
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    assert exported.replay == () and b"Ab3Ab3" not in unzipped(exported)
    there = saved(oc.Run(exported).replay(tmp_path / "there").folder / "analysis.ipynb")
    assert [printed(cell) for cell in there] == ["ready\n", "1\n", ""]
    assert "[masked:anthropic-key]" in there[0].source

    left = files_in(folder)
    write(folder, inputs)
    assert oc.Chat(**options, replay="only").ask("Mend").replayed
    assert files_in(folder) == left


def test_what_cannot_be_handed_over_says_why(folder, log):
    Recorded(folder).ask("One")
    log.prompt("Hello")
    for source, path, options, message in [
        ("runs/a", "a.html", {"inputs": True}, "Only a zip"),
        ("runs/a", "a.zip", {"inputs": ["a.csv"]}, "True or False"),
        ("runs/a", "a.zip", {"leave_out": "a.csv"}, "go with inputs=True"),
        (log.path, "a.zip", {"inputs": True}, "No copies were kept"),
    ]:
        with pytest.raises(oc.OpencliError, match=message):
            oc.export(source, path, **options)
    with pytest.raises(oc.ReplayError, match="holds no files"):
        oc.Run(oc.export(log.path, "b.zip")).replay("there")


def test_the_command_asks_after_the_list_and_open_starts_jupyterlab(folder):
    write(folder, {"a.csv": "1"})
    Recorded(folder).ask("One")
    for answer, said in (("n", "Aborted"), ("y", "Saved")):
        assert not Path("run.zip").exists()
        arguments = ["export", "runs/a", "run.zip", "--inputs"]
        with pexpect.spawn(COMMAND, arguments, timeout=120) as terminal:
            terminal.expect(r"(?s)1 B  a\.csv.*Save it")
            write(folder, {"runs/a/turns/001.json": None} if answer == "y" else {})  # too late
            terminal.sendline(answer)
            terminal.expect(said)
            terminal.expect(pexpect.EOF)
    (folder / "run").mkdir()
    with launched(COMMAND, "open", "run.zip") as server:
        assert server.facts["root_dir"] == str(folder / "run-2")
        assert "/lab/tree/replay.ipynb" in server.get("").url
