"""Which states of a folder replay, and what replaying may write."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.conversation.model import Step
from opencli_nb.conversation.tools import KERNEL_RUN
from opencli_nb.recording import format
from tests.agents import Recorded, files_in, notices, write

KEY = "sk-ant-api03-" + "Ab3" * 30


def test_other_content_is_never_overwritten(folder):
    Recorded(folder).ask("Write", "echo agent > out.txt; echo agent > more.txt")
    write(folder, {"out.txt": "mine\n", "more.txt": None})
    with pytest.raises(oc.ReplayError, match=r"overwrite other content in out\.txt"):
        Recorded(folder, "only").ask("Write")
    assert "overwrite other content" in notices(Recorded(folder).ask("Write"))
    assert files_in(folder) == {"out.txt": b"mine\n"}


def test_a_cells_file_between_turns_is_an_input_of_later_turns_only(folder):
    def run_all(content, replay):
        chat = Recorded(folder, replay)
        first = chat.ask("One")
        write(folder, {"between.csv": content})
        return [bool(turn.replayed) for turn in (first, chat.ask("Two"))]

    assert run_all("a", "auto") == [False, False]
    assert run_all("a", "only") == [True, True]
    assert run_all("b", "auto") == [True, False]


def test_the_notebook_exports_and_other_chats_outputs_do_not_count(folder):
    write(folder, {"me.ipynb": "{}", "sibling.ipynb": '"import opencli_nb"', "read.ipynb": "{}"})
    Recorded(folder, notebook=folder / "me.ipynb").ask("One")
    Recorded(folder, record="runs/b").ask("Other", "echo x > other.txt")
    for name in ("run.html", "run.md", "run.zip", "run.ipynb"):
        oc.export(oc.Run("runs/a"), name)
    write(folder, {"me.ipynb": "edited", "sibling.ipynb": '"import opencli_nb as oc"'})
    assert Recorded(folder, "only").ask("One").replayed
    write(folder, {"read.ipynb": "edited"})
    with pytest.raises(oc.ReplayError, match=r"changed input: read\.ipynb\. "):
        Recorded(folder, "only").ask("One")


def test_named_inputs_linked_data_and_patterns(folder):
    far = folder.parent / "far"
    write(far, {"one.csv": "1", "set/two.csv": "2", "linked/three.csv": "3"})
    (folder / "data").symlink_to(far / "linked")
    inputs = [far / "one.csv", "../far/set", "!results"]
    Recorded(folder, inputs=inputs).ask("One")
    write(folder, {"results/x.csv": "x"})
    assert Recorded(folder, "only", inputs=inputs).ask("One").replayed
    write(far, {"one.csv": "0", "set/two.csv": "0", "linked/three.csv": "0"})
    with pytest.raises(oc.ReplayError, match=r"data/three.csv, inputs=one.csv, inputs=set/two.csv"):
        Recorded(folder, "only", inputs=inputs).ask("One")
    with pytest.raises(oc.OpencliError, match=r"typo\.csv does not exist"):
        Recorded(folder, inputs=["typo.csv"])


def test_an_input_too_large_to_copy_is_still_hashed(folder):
    with (folder / "big.bin").open("wb") as file:
        file.truncate(51 * 2**20)
    Recorded(folder).ask("One")
    os.utime(folder / "big.bin", (1, 1))
    assert Recorded(folder, "only").ask("One").replayed
    with (folder / "big.bin").open("r+b") as file:
        file.write(b"x")
    assert "changed input: big.bin" in notices(Recorded(folder).ask("One"))


def test_an_output_too_large_to_keep_replays_only_where_it_is(folder, monkeypatch):
    monkeypatch.setattr(format, "LARGEST_FILE", 10)
    Recorded(folder).ask("One", "seq 100 > big.txt")
    assert Recorded(folder, "only").ask("One").replayed
    write(folder, {"big.txt": None})
    with pytest.raises(oc.ReplayError, match=r"big\.txt was too large"):
        Recorded(folder, "only").ask("One")


def test_converted_line_endings_are_named_as_the_cause(folder):
    write(folder, {"a.csv": "x\n1\n"})
    Recorded(folder).ask("One")
    write(folder, {"a.csv": "x\r\n1\r\n"})
    assert "a.csv (in its line endings only)" in notices(Recorded(folder).ask("One"))


def test_a_secret_in_a_files_name_is_masked_and_still_checked(folder):
    write(folder, {f"{KEY}.txt": "x"})
    Recorded(folder).ask("One")
    assert b"Ab3Ab3" not in b"".join(files_in(folder / "runs").values())
    assert Recorded(folder, "only").ask("One").replayed
    write(folder, {f"{KEY}.txt": "y"})
    assert not Recorded(folder).ask("One").replayed


def test_a_masked_value_is_an_error(folder):
    Recorded(folder).ask("One", value={"key": KEY})
    with pytest.raises(oc.ReplayError, match="its value was masked"):
        Recorded(folder).ask("One")
    with pytest.raises(oc.ReplayError, match="masked"):
        _ = oc.Run("runs/a").turns[0].value


def test_programs_and_inner_links_replay_but_settings_do_not(folder, clone):
    command = "echo x > go.sh; chmod +x go.sh; ln -s go.sh alias; ln -s /tmp/none out; "
    Recorded(folder).ask("One", command + "mkdir .claude; echo {} > .claude/settings.json")
    assert Recorded(folder, "only").ask("One").replayed
    there = clone({})
    turn = Recorded(there, "only").ask("One")
    assert sorted(path.name for path in there.iterdir()) == ["alias", "go.sh", "runs"]
    assert os.access(there / "alias", os.X_OK)
    assert turn.changes[0].note.startswith("Not replayed")


def test_kernel_code_needs_approval_before_anything_is_written(folder):
    code = Step(id="k", kind="tool", tool=KERNEL_RUN, input={"code": "x = 1"})
    Recorded(folder).ask("One", "echo x > out.txt", steps=[code])
    write(folder, {"out.txt": None})
    ran = []
    with pytest.raises(oc.ReplayError, match="has no kernel"):
        Recorded(folder, "only").ask("One")
    with pytest.raises(oc.ReplayError, match="needs approval again"):
        Recorded(folder).ask("One", code=(lambda _: False, ran.append))
    assert (ran, files_in(folder)) == ([], {})
    assert Recorded(folder).ask("One", code=(lambda _: True, ran.append)).replayed
    assert (ran, files_in(folder)) == (["x = 1"], {"out.txt": b"x\n"})


def test_an_older_chat_cannot_add_to_a_recording_that_was_replaced(folder):
    old = Recorded(folder)
    old.ask("One")
    Recorded(folder).ask("Another")
    assert "not recorded: the recording was replaced" in notices(old.ask("Two"))
    assert [turn.prompt for turn in oc.Run("runs/a").turns] == ["Another"]


def test_a_folder_with_other_things_in_it_is_refused(folder):
    write(folder, {"data/a.csv": "x"})
    for record in ("data", ".", "data/a.csv"):
        with pytest.raises(oc.ReplayError, match="a folder of its own"):
            oc.Chat(record=record)


def test_a_turn_holds_only_the_inputs_that_differ(folder):
    write(folder, {"a.csv": "x"})
    chat = Recorded(folder)
    chat.ask("One", "echo x > b.csv"), chat.ask("Two")
    first, second = (json.loads(p.read_text()) for p in sorted(folder.glob("runs/a/turns/*")))
    assert first["inputs"] == {"a.csv": "c1b0730e0133447badcfd47fd144e254807b06e1"}
    assert "inputs" not in second


trees = st.dictionaries(st.sampled_from(["a", "b", "c", "d/e"]), st.sampled_from([b"", b"x", b"y"]))


@settings(max_examples=40)
@given(st.lists(trees, min_size=2, max_size=5))
def test_any_run_replays_on_a_clone_and_again_and_again(states):
    def command(before, after):
        writes = [
            f"printf '{text.decode()}' > {name}" for name, text in after.items() - before.items()
        ]
        return "; ".join(
            ["mkdir -p d", *(f"rm {name}" for name in before.keys() - after.keys()), *writes]
        )

    with tempfile.TemporaryDirectory() as scratch:
        first, second = (Path(scratch).resolve() / name for name in ("first", "second"))
        for folder in (first, second):
            folder.mkdir()
            write(folder, states[0])
        chat = Recorded(first)
        for number, state in enumerate(states[1:]):
            chat.ask(f"Step {number}", command(states[number], state))
        shutil.copytree(first / "runs", second / "runs")
        for attempt, folder in enumerate((second, second, first)):
            chat = Recorded(folder, "only")
            for number, state in enumerate(states[1:]):
                chat.ask(f"Step {number}")
                assert attempt or files_in(folder) == state
            assert files_in(folder) == states[-1]


def test_the_recording_of_a_later_map_is_no_input_but_other_rows_are(model, folder):
    Recorded(folder).ask(
        "One", steps=[Step(id="b", kind="tool", tool="Bash", input={"command": "ls"})]
    )
    oc.map(["a"], "Label: {value}", record="runs/labels")
    assert Recorded(folder, replay="only").ask("One").replayed
    write(folder, {"data/rows.jsonl": '{"version":1,"key":"mine"}\n'})
    with pytest.raises(oc.ReplayError, match=r"new input: data/rows\.jsonl"):
        Recorded(folder, replay="only").ask("One")
