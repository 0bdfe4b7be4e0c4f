"""Whatever a turn is known to have read is an input, wherever it is."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.file_changes.versions import content_id
from opencli_nb.recording import fingerprints
from opencli_nb.recording.mentions import Mentions
from opencli_nb.testing import Reply, tool_use
from tests.agents import Recorded, files_in, notices, write

pytestmark = pytest.mark.filterwarnings("ignore::opencli_nb.errors.ChatWarning")


def step(tool, **arguments):
    return Step(id=os.urandom(4).hex(), kind="tool", tool=tool, input=arguments)


def run(chat, command, prompt="Go"):
    return chat.ask(prompt, command, steps=[step("Bash", command=command)])


def replay(folder, **more):
    return Recorded(folder, "only", **more).ask("Go")


def notebook(*sources, output=""):
    cells = [{"source": [source], "outputs": [output]} for source in sources]
    return json.dumps({"cells": cells})


def test_each_way_of_reading_counts(model, folder):
    around = folder.parent
    files = ["data/opened.csv", "data/prices.csv", "data/attached.csv", "data/at.csv", "CLAUDE.md"]
    write(around, dict.fromkeys([*files, "data/unread.csv"], "1\n"))
    write(folder, {"other.ipynb": notebook("import opencli_nb")})
    model.add(
        Reply(tool_use("Read", file_path=str(around / "data/opened.csv"))),
        Reply(tool_use("Bash", command="wc -l ../data/prices.csv other.ipynb")),
    )

    def ask(**options):
        with oc.Chat(record="runs/a", mode="allow-all", **options) as chat:
            attach = {"paths": [around / "data/attached.csv"]}
            return chat.ask("See @../data/at.csv", attach=attach)

    ask()
    write(around, {"data/unread.csv": "2\n"})
    checked = ask(replay="only").record.replayed.checked
    assert "attachments and 6 input files. Not checked:" in checked
    assert "the default model (it was claude-" in checked and "git history" in checked
    for name in [*(f"../{name}" for name in files), "other.ipynb"]:
        original = (folder / name).read_bytes()
        write(folder, {name: original + b" "})
        with pytest.raises(oc.ReplayError, match=f"changed input: {name} "):
            ask(replay="only")
        write(folder, {name: original})
    assert ask(replay="only").replayed


@pytest.mark.parametrize(
    "command",
    [
        "cat '../my data/p.csv'",
        "cat ../my\\ data/p.csv",
        "cat ../my*/*.csv | head",
        "grep -r 1 '../my data'",
        "cd '../my data' && cat p.csv",
        'cat "$PWD/../my data/p.csv"',
        'for n in p; do cat "../my data/$n.csv"; done',
        "python -c \"print(open('../my data/p.csv').read())\"",
        "sh load.sh",
        "sh load",
        "cd '../my data' && ls -l",
        "python main.py",
        """python -c 'print(" ".join(["cat", "../my data/p.csv"]))' """,
        "python -m lib.paths",
        "python beside.py",
        """python -c 'import os; open(os.path.join("..", "my data", "p.csv"))' """,
        """python -c 'from pathlib import Path; open(Path("..") / "my data" / "p.csv")' """,
    ],
)
def test_however_a_command_names_it(folder, command):
    files = {
        "../my data/p.csv": "1",
        "load.sh": "cat '../my data/p.csv'",
        "load": "#!/bin/sh\ncat '../my data/p.csv'",
        "main.py": "from lib import paths as p\nopen(p.PRICES)",
        "lib/paths.py": "PRICES = '../my data/p.csv'",
        "beside.py": "import pathlib\n"
        "open(pathlib.Path(__file__).resolve().parent.parent / 'my data' / 'p.csv')",
    }
    write(folder, files)
    run(Recorded(folder), command)
    assert replay(folder).replayed
    write(folder, {"../my data/p.csv": "2"})
    with pytest.raises(oc.ReplayError, match=r"changed input: \.\./my"):
        replay(folder)
    assert replay(folder, inputs=["!../my*"]).replayed


def test_words_that_only_look_like_paths_make_no_input(folder):
    script = folder.parent / "sum.py"
    write(folder, {"../sum.py": "from os import *\nprint(f'../{sep}', 4 / 2)", "../data/a": "1"})
    write(folder, {"other.ipynb": '"import opencli_nb"'})
    commands = [
        "cd ../data",
        f"python {script} 2>/dev/null; ls . .. ~ /tmp > /dev/null",
        "python -c 'print(2 * 3)'; echo $((2 * 3)) 'https://example.org/a' {} $none/$either",
        "sed 's/a*/b/' <<END\nSELECT * FROM a; /* none */\nEND",
    ]
    steps = [step("Bash", command=command) for command in commands]
    Recorded(folder).ask("Go", steps=steps)
    assert [read.path for read in oc.Run("runs/a").recording.turns[0].reads] == ["../sum.py"]
    run(Recorded(folder, "never"), "grep import *; true")
    assert [read.path for read in oc.Run("runs/a").recording.turns[0].reads] == ["other.ipynb"]


def test_the_shell_stays_in_a_subfolder_and_not_beyond_the_folder(model, folder):
    write(folder, {"sub/x": "", "../data/a.csv": "1"})
    for command in ("cd ../data", "pwd; cd sub", "cat ../../data/a.csv"):
        model.add(Reply(tool_use("Bash", command=command)))
    turn = oc.Chat(record="runs/a", mode="allow-all").ask("Go")
    outputs = [step.output for step in turn.record.steps if step.tool]
    assert outputs[1:] == [str(folder), "1"]
    assert "../data/a.csv" in [read.path for read in oc.Run("runs/a").recording.turns[0].reads]


def test_an_attached_path_follows_the_folder(model, folder, clone):
    def run_all(place, name="a.csv", **options):
        with oc.Chat(record="runs/a", **options) as chat:
            return [chat.ask("Go", attach={"file": place / name}).replayed for _ in range(2)]

    files = {"a.csv": "1", "b.csv": "2"}
    write(folder, files)
    run_all(folder)
    there = clone(files)
    assert run_all(there, replay="only") == [True, True]
    with pytest.raises(oc.ReplayError, match="the attachment file changed"):
        run_all(there, "b.csv", replay="only")


def test_the_folders_own_instructions_count_once(folder):
    write(folder, {"CLAUDE.md": "Be brief.", "CLAUDE.local.md": "Call me Al."})
    run(Recorded(folder), "echo Be kind. >> CLAUDE.md")
    assert replay(folder).replayed
    write(folder, {"CLAUDE.local.md": "Call me Betty."})
    with pytest.raises(oc.ReplayError, match=r"changed input: CLAUDE\.local\.md"):
        replay(folder)


def test_a_file_that_comes_or_goes_is_a_difference(folder):
    write(folder, {"../data/a.csv": "1"})
    run(Recorded(folder), "cat ../data/a.csv ../data/b.csv; true")
    for files, message in [
        ({"../data/b.csv": "2"}, "new input: ../data/b.csv"),
        ({"../data/b.csv": None, "../CLAUDE.md": "Shout."}, "new input: ../CLAUDE.md"),
        ({"../CLAUDE.md": None, "../AGENTS.md": "Shout."}, "new input: ../AGENTS.md"),
        ({"../AGENTS.md": None, "../data/a.csv": None}, "missing input: ../data/a.csv"),
    ]:
        write(folder, files)
        with pytest.raises(oc.ReplayError, match=message):
            replay(folder)


def test_elsewhere_what_is_there_is_compared_and_the_rest_is_named(folder, home, clone):
    write(folder, {"../data/a.csv": "1", "../.env": "PIN=1234\n"})
    write(home, {".claude/CLAUDE.md": "Be brief."})
    run(Recorded(folder), "cat ../data/a.csv ../.env")
    assert content_id(b"PIN=1234\n").encode() not in b"".join(files_in(folder / "runs").values())
    write(home, {".claude/CLAUDE.md": "Be long."})
    with pytest.raises(oc.ReplayError, match=r"changed input: ~/\.claude/CLAUDE\.md"):
        replay(folder)

    there = clone({"../.env": "PIN=9\n"})
    turn = replay(there)
    assert "without checking ../data/a.csv" in notices(turn)
    assert "is not here; ../.env, ~/.claude/CLAUDE.md;" in turn.replayed.checked
    write(there, {"../data/a.csv": "1"})
    assert not notices(replay(there))
    write(there, {"../data/a.csv": "2"})
    with pytest.raises(oc.ReplayError, match="changed input"):
        replay(there)


def test_what_the_run_itself_wrote_beyond_the_folder_is_no_difference(folder):
    write(folder, {"../data/a.csv": "1"})
    commands = ["ls ../data; cat ../data/a.csv", "echo 2 | tee ../data/a.csv ../data/b.csv"]
    chat = Recorded(folder)
    for command in commands:
        run(chat, command, prompt=command)
    chat = Recorded(folder, "only")
    turns = [chat.ask(command) for command in commands]
    assert "before the turn changed it" in turns[1].replayed.checked
    write(folder, {"../data/a.csv": "3"})
    with pytest.raises(oc.ReplayError, match="changed input"):
        Recorded(folder, "only").ask(commands[0])


def test_a_file_that_changed_after_it_was_read_never_matches(folder):
    write(folder, {"../a.csv": "1"})
    read = step("Read", file_path=str(folder.parent / "a.csv"))
    turn = Recorded(folder).ask("Go", "sleep 0.02; echo 2 > ../a.csv", steps=[read])
    assert "will not replay: ../a.csv changed after the agent had read it" in notices(turn)
    with pytest.raises(oc.ReplayError, match="changed input"):
        replay(folder)


def test_the_running_notebook_counts_by_its_cells_once_it_is_read(folder):
    own = {"notebook": folder / "me.ipynb"}
    write(folder, {"me.ipynb": notebook("x = 1")})
    run(Recorded(folder, **own), "cat me.ipynb")
    write(folder, {"me.ipynb": notebook("x = 1", "", output="new")})
    assert "this notebook's outputs" in replay(folder, **own).replayed.checked
    write(folder, {"me.ipynb": notebook("x = 2")})
    with pytest.raises(oc.ReplayError, match=r"changed input: me\.ipynb"):
        replay(folder, **own)


def test_past_the_limits_less_is_compared_and_that_is_said(folder, monkeypatch):
    monkeypatch.setattr(fingerprints, "MOST_BYTES", 5)
    monkeypatch.setattr(fingerprints, "MOST_ENTRIES", 2)
    write(folder, {"../big.csv": "123456", **{f"../many/{n}": "" for n in range(3)}})
    run(Recorded(folder), "ls ../many ../big.csv")
    assert "Not checked: ../many;" in replay(folder).replayed.checked
    os.utime(folder / "../big.csv", (1, 1))
    with pytest.raises(oc.ReplayError, match="changed input"):
        replay(folder)


def forge(folder, *reads):
    file = folder / "runs/a/turns/001.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "place": "", "reads": reads}))


def test_a_strangers_names_open_no_device_and_take_no_time(folder):
    Recorded(folder).ask("Go")
    around = folder.parent
    os.mkfifo(around / "pipe")
    (around / "odd").mkdir()
    os.mkfifo(around / "odd/pipe")
    (around / "odd/loop").symlink_to(around / "odd")
    (around / "odd/zero").symlink_to("/dev/zero")
    with (around / "huge").open("wb") as file:
        file.truncate(2**40)
    started = time.monotonic()
    odd = [
        "../pipe",
        "../odd",
        "../odd/zero",
        "../odd/**/*",
        "/dev/zero",
        "/",
        "/*/*/*",
        "x" * 4000,
    ]
    forge(folder, *({"path": path, "id": "1" * 40} for path in odd))
    assert "Checked: the prompt and options. " in replay(folder).replayed.checked
    forge(folder, {"path": "../huge", "id": "1" * 40})
    with pytest.raises(oc.ReplayError, match="changed input"):
        replay(folder)
    assert time.monotonic() - started < 10
    forge(folder, {"path": "a\0b"})
    with pytest.raises(oc.ReplayError, match="damaged"):
        replay(folder)


def test_a_stranger_cannot_try_guesses_at_private_files(folder, home):
    Recorded(folder).ask("Go")
    write(home, {".pgpass": "1234", "notes/kaggle.json": "1234", "notes/a.txt": "1234"})
    (folder.parent / "alias").symlink_to(home / ".pgpass")

    def outcome(guess):
        names = ["~/.pgpass", "~/notes/kaggle.json", "../alias", "~/.pg*", "~/notes/k*"]
        forge(folder, *({"path": name, "id": content_id(guess)} for name in names))
        return replay(folder).replayed.checked

    assert outcome(b"1234") == outcome(b"9999")
    forge(folder, *({"path": f"~/notes/{'./' * n}a.txt", "id": f"{n}" * 40} for n in range(3)))
    with pytest.raises(oc.ReplayError) as error:
        replay(folder)
    assert str(error.value).count("changed input") == 1 and "./a.txt" not in str(error.value)
    Recorded(folder).ask("Go")
    assert content_id(b"1234").encode() not in b"".join(files_in(folder / "runs").values())


def test_verify_has_what_the_run_read(model, folder):
    write(folder, {"../data/a.csv": "heron\n", "other.ipynb": '"import opencli_nb"'})

    def respond(request):
        if request.last_tool:
            return Reply(f"{'heron' in request.newest_turn} {'import' in request.newest_turn}")
        return Reply(tool_use("Bash", command="cat ../data/a.csv other.ipynb"))

    model.respond = respond
    assert oc.Chat(record="runs/a", mode="allow-all").ask("Go").text == "True True"
    row = oc.Run("runs/a").verify(mode="allow-all").iloc[0]
    assert (row.same, row.note) == (True, "")
    write(folder, {"../data/a.csv": "heron, and what a stranger has not seen\n"})
    note = "Inputs not as recorded: ../data/a.csv."
    row = oc.Run("runs/a").verify(mode="allow-all").iloc[0]
    assert (row.other_answer, row.note) == ("True True", note)
    forge(folder, *json.loads((folder / "runs/a/turns/001.json").read_text())["reads"])
    row = oc.Run("runs/a").verify(mode="allow-all").iloc[0]
    assert (row.other_answer, row.note) == ("False True", note)


def test_an_older_recording_says_what_it_cannot_know(folder):
    shutil.copytree(Path(__file__).parents[1] / "formats/1/recording", folder / "runs/a")
    write(folder, {"prices.csv": "item,price\ntea,3\n", "../CLAUDE.md": "New."})
    options = {"record": "runs/a", "mode": "allow-all", "instructions": "Be brief."}
    turn = oc.Chat(**options, replay="only").ask("Add coffee", attach={"rate": [1, 2]})
    assert "of which this older recording knows nothing" in turn.record.replayed.checked


@settings(max_examples=200)
@given(st.text("ab./~$*{}[]'\" \\\n\0;=cd@é", max_size=40))
def test_any_text_gives_only_plain_absolute_paths(text):
    steps = [step("Bash", command=text), step("Read", file_path=text), step("mcp__a__b", x=[text])]
    for mention in Mentions(Path("/no/where")).of(Turn(id="", prompt=text, steps=steps)):
        assert mention.path.is_absolute()
        assert ".." not in mention.path.parts and "\0" not in str(mention.path)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("echo \"it's\"; cat '../my data.csv'", "../my data.csv"),
        ("cd ../year=2020 && cat a.csv", "../year=2020/a.csv"),
        ("cat ../12:30.log", "../12:30.log"),
        (r"cat ../a\(1\).csv", "../a(1).csv"),
    ],
)
def test_a_file_counts_however_the_shell_spells_it(folder, command, name):
    write(folder, {name: "1"})
    run(Recorded(folder), command)
    assert replay(folder).replayed
    write(folder, {name: "2"})
    with pytest.raises(oc.ReplayError, match="changed input"):
        replay(folder)
