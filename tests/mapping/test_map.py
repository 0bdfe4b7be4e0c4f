import json
import re
import threading
from dataclasses import dataclass

import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.chat import registry
from opencli_nb.mapping.rows import plan_rows
from opencli_nb.testing import Reply, tool_use

OWN_TOOLS = {"StructuredOutput", "DeferredToolPlaceholder"}
FACTS = ["answer", "cost_usd", "duration", "session_id", "error", "replayed"]


@dataclass
class Label:
    word: str
    size: int


def word_of(request):
    return re.findall(r"Label: (\S*)", json.dumps(request.body["messages"]).replace('"', " "))[-1]


def label(request):
    word = word_of(request)
    if word == "bad":
        return Reply(status=403, message="scripted refusal")
    if request.last_tool or not request.schema:
        return Reply(f"It is {word}")
    return Reply(tool_use("StructuredOutput", word=word, size=len(word)))


@pytest.fixture
def labeller(model, folder):
    model.respond = label
    return model


def prompts(data, prompt, **more):
    options = {"model": None, "folder": None, "models": None, "folders": None} | more
    return [row.problem or row.prompt for row in plan_rows(data, prompt, **options)[0]]


def test_templates():
    frame = pd.DataFrame({"n": [2**60 + 1, 2], "unit price": [1.5, None], 3: ["{n}", "b"]})
    frame.index.name = "id"
    template = '{id} {n} {unit price:.2f} {3} {{n}} {"a": {"b": 1}} {n: int}'
    assert prompts(frame, template) == [
        '0 1152921504606846977 1.50 {n} {n} {"a": {"b": 1}} {n: int}',
        '1 2  b {n} {"a": {"b": 1}} {n: int}',
    ]
    assert prompts(pd.Series(["a"], name="text"), "{text}") == ["a"]
    assert prompts([Label("a", 1), {"word": "b"}], "{word}{size}") == ["a1", "b"]
    assert "does not fit its format" in prompts(["a"], "{value:.2f}")[0]
    assert "is empty" in prompts([None], "{value}")[0]


@given(st.lists(st.text()))
def test_row_values_go_in_as_they_are(values):
    assert prompts(values, "<{value}>") == [f"<{value}>" for value in values]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "{txet}"}, "no column 'txet'. There are: 'value'"),
        ({"prompt": "{value.__class__}"}, "no column"),
        ({"prompt": "Hello"}, "names no column"),
        ({"data": "abc"}, "not a str"),
        ({"data": pd.DataFrame([[1, 2]], columns=["value"] * 2)}, "Several columns"),
        ({"concurrency": 0}, "from 1 to 64"),
        ({"budget_usd": float("nan")}, "above 0"),
        ({"resume": "yes"}, "True, False"),
        ({"models": "haiku"}, "takes a list"),
        ({"models": ["a", "b"], "mode": "edit"}, "each other's files"),
        ({"replay": "only"}, "record"),
        ({"schema": {"properties": {"agent_error": {}}}}, "another `prefix=`"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, message):
    with pytest.raises(oc.OpencliError, match=message):
        oc.map(**{"data": ["a"], "prompt": "{value}"} | arguments)


def test_no_rows_give_the_columns():
    frame = oc.map([], "{value}", schema=Label, prefix="_")
    assert list(frame.columns) == ["word", "size", *(f"_{fact}" for fact in FACTS)]


def test_rows_become_a_frame_and_a_failed_one_ends_nothing(labeller):
    data = pd.DataFrame({"text": ["one", "bad", "three", "four", "five"]}, index=list("aabcd"))
    earlier = set(psutil.Process().children(recursive=True))  # such as a kernel that tests share
    with pytest.warns(UserWarning, match="1 of 5 rows have no result"):
        frame = oc.map(data, "Label: {text}", schema=Label, concurrency=2)
    assert frame.index.equals(data.index)
    assert frame["size"].tolist() == [3, pd.NA, 5, 4, 4]
    assert frame["agent_error"].notna().tolist() == [False, True, False, False, False]
    assert frame["agent_session_id"].nunique() == 5
    good = frame.dropna(subset="word")
    assert good["agent_cost_usd"].nunique() == 1
    assert (good[["agent_cost_usd", "agent_duration"]] > 0).all(axis=None)
    for request in labeller.requests:
        assert json.dumps(request.body).count("Label: ") == 1  # no row sees another
        assert {tool["name"] for tool in request.body["tools"]} <= OWN_TOOLS
        assert len(request.system) < 600
    assert len({request.session_id for request in labeller.requests}) == 5
    assert not registry.open_links()
    assert set(oc.sessions()["session_id"]) >= set(frame["agent_session_id"])
    left = set(psutil.Process().children(recursive=True)) - earlier
    assert not [process for process in left if "claude" in process.name()]
    assert oc.usage()["cost_usd"].sum() == pytest.approx(frame["agent_cost_usd"].sum())


def test_row_values_stay_text(model, folder):
    (folder / "secret.txt").write_text("TOP SECRET")
    (folder / "CLAUDE.md").write_text("TOP SECRET")
    values = ["@secret.txt", "/clear", "!cat secret.txt", "/compact"]
    frame = oc.map(values, "{value}", concurrency=1, attach={"rules": "Be brief"})
    assert frame["agent_answer"].str.startswith("OK").all()
    for value, request in zip(values, model.requests, strict=True):
        assert f"Be brief\n</attachment>\n{value}" in request.newest_turn
        assert "TOP SECRET" not in json.dumps(request.body)


def test_concurrency_is_reached_and_never_passed(model, folder):
    together, inside, counts = threading.Barrier(3, timeout=60), set(), []

    def respond(request):
        inside.add(request.session_id)
        counts.append(len(inside))
        together.wait()
        inside.remove(request.session_id)

    model.respond = respond
    assert oc.map(range(9), "{value}", concurrency=3)["agent_error"].isna().all()
    assert max(counts) == 3


def test_a_budget_stops_new_rows_and_a_recording_resumes_and_replays(labeller, folder, monkeypatch):
    def run(words, **options):
        return oc.map(words, "Label: {value}", schema=Label, concurrency=1, record="run", **options)

    with pytest.warns(UserWarning, match="budget of .* is spent"):
        first = run(["a", "bb", "a"], budget_usd=1e-6)
    assert first["word"].notna().tolist() == [True, False, False]
    with (folder / "run/rows.jsonl").open("a") as journal:
        journal.write('{"version":1,"key":"cut short by a cra')
    second = run(["bb", "a", "a"])
    assert second["agent_replayed"].tolist() == [False, True, False]
    assert [word_of(request) for request in labeller.requests] == ["a", "bb", "a"]

    journal = folder / "run/rows.jsonl"
    edited = journal.read_bytes().replace(b"false}\n", b'false,"note":"checked"}\n')
    journal.write_bytes(b"\xef\xbb\xbf" + edited.replace(b"\n", b"\r\n"))
    monkeypatch.setenv("OPENCLI_NB_REPLAY", "only")
    pd.testing.assert_frame_equal(run(["bb", "a", "a"]), second.assign(agent_replayed=True))
    with pytest.raises(oc.ReplayError, match="row 1, 'Label: new': its prompt is not recorded"):
        run(["a", "new"])
    with pytest.raises(oc.ReplayError, match=r"instructions.* have changed"):
        run(["a"], instructions="Shout")
    assert len(labeller.requests) == 3
    monkeypatch.delenv("OPENCLI_NB_REPLAY")
    assert not run(["a"], replay="never")["agent_replayed"].any()

    for content, message in [("<<<<<<< HEAD", "line 1, is damaged"), ('{"version":2}', "newer")]:
        journal.write_text(content)
        with pytest.raises(oc.ReplayError, match=message):
            run(["a"])


def test_a_recording_holds_no_secret_and_no_mask_passes_as_a_result(labeller, folder):
    key = "sk-ant-api03-" + "Zq8xW2" * 16
    assert oc.map([key], "Label: {value}", schema=Label, record="run")["word"][0] == key
    assert key not in (folder / "run/rows.jsonl").read_text()
    with pytest.raises(oc.ReplayError, match="masked secret"):
        oc.map([key], "Label: {value}", schema=Label, record="run", replay="only")


def test_a_timeout_fails_a_row(model, folder):
    model.add(Reply("Fine", delay=100))
    with pytest.warns(UserWarning, match="took over 1 s"):
        oc.map(["slow"], "Label: {value}", timeout=1)


def test_models_are_compared_row_by_row(model, folder):
    model.respond = lambda request: Reply(f"{request.body['model']} {word_of(request)}")
    names = ["claude-haiku-4-5", "claude-sonnet-4-5"]
    frame = oc.map(pd.Series({"x": "a", "y": "b"}), "Label: {value}", models=names, concurrency=1)
    assert frame["agent_answer"].unstack("model").loc["y"].tolist() == [f"{n} b" for n in names]


def test_folders_are_read_and_replayed_until_they_change(model, folder):
    def respond(request):
        if request.last_tool:
            return Reply(re.search(r"version \d", request.newest_turn)[0])
        return Reply(tool_use("Bash", command="cat notes.txt"))

    model.respond = respond
    for number, name in enumerate("ab"):
        (folder / name).mkdir()
        (folder / name / "notes.txt").write_text(f"version {number}")
    frame = oc.map("Which version?", folders=["a", "b"], record="run")
    assert frame["agent_answer"].to_dict() == {"a": "version 0", "b": "version 1"}
    (folder / "b/notes.txt").write_text("version 2")
    with pytest.warns(UserWarning, match="gone"):
        frame = oc.map("Which version?", folders=["a", "b", "gone"], record="run")
    assert frame["agent_answer"][:2].tolist() == ["version 0", "version 2"]
    assert frame["agent_replayed"].tolist() == [True, False, False]


def test_rows_can_call_the_users_functions(model, folder):
    def double(number: int):
        return 2 * number

    model.add(
        Reply(tool_use("mcp__python__double", number=21)),
        Reply(tool_use("StructuredOutput", value=42), when="42"),
    )
    assert oc.map([21], "Double {value}", schema=int, tools=[double])["value"].tolist() == [42]
    assert "42" in model.requests[1].newest_turn


def test_the_ways_out_that_its_errors_name_are_its_own(model, folder):
    (work := folder / "work").mkdir()
    (work / "log.txt").write_text("1")

    def run(**options):
        return oc.map(["a"], "Look at the .txt files: {value}", folder=work, **options)

    model.add(Reply(tool_use("Bash", command="ls *.txt")))
    run(record="run")
    (work / "result.txt").write_text("mine")
    with pytest.raises(oc.ReplayError, match=r'inputs=\["!result.txt"\]'):
        run(record="run", replay="only")
    assert run(record="run", replay="only", inputs=["!result.txt"])["agent_replayed"].all()
    with pytest.raises(oc.OpencliError, match="`inputs` is for rows that are recorded"):
        run(inputs=["!result.txt"])

    model.add(Reply(tool_use("Write", file_path=str(work / "new"), content="x")))
    with pytest.warns(UserWarning, match=r"Pass `approve=`, or choose a mode that allows it\.$"):
        run(mode="ask")
