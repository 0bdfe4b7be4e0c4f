import inspect
import re
import shutil
from datetime import UTC, date, datetime, timedelta

import duckdb
import pandas as pd
import pytest

import opencli_nb as oc
from opencli_nb.catalog import frames
from opencli_nb.catalog.columns import COLUMNS
from opencli_nb.saved.titles import editing_labels
from tests.transcript_lines import START, Transcript, call


@pytest.fixture
def two(config):
    """One conversation in June in /work/shop, and one just now in /work/lab."""
    logs = Transcript(config), Transcript(config, "aabb-2", "/work/lab", start=datetime.now(UTC))
    for log in logs:
        log.turn("Fix a.py (50%)").edit("a.py")
        log.use("TodoWrite", todos=[{"content": "Test", "status": "pending"}])
    return logs


@pytest.mark.parametrize("name", COLUMNS)
def test_an_empty_table_has_the_same_dtypes(config, name):
    empty = getattr(oc, name)()
    log = Transcript(config).turn()
    log.edit("a.py")
    log.use("TodoWrite", todos=[{"content": "Test", "status": "pending"}])
    log.commit("Fix it")
    log.raw(b"oops\n")
    full = getattr(oc.Catalog(quiet=True), name)()
    assert empty.empty and not full.empty
    assert empty.dtypes.equals(full.dtypes)
    assert "object" not in set(map(str, full.dtypes))
    assert all(str(dtype.tz) == "UTC" for dtype in full.dtypes if dtype.kind == "M")


def test_the_docs_define_every_column(request):
    page = (request.config.rootpath / "docs/reference/tables.md").read_text("utf-8")
    sections = {part.split("\n")[0].strip("` "): part for part in re.split(r"\n#+ ", page)}
    shared = sections["Columns that several tables have"]
    for name, columns in COLUMNS.items():
        rows = [
            line.split("|")[1] for line in (shared + sections[name]).split("\n") if line[:1] == "|"
        ]
        assert set(columns) <= set(re.findall(r"`(\w+)`", " ".join(rows))), name


@pytest.mark.parametrize("name", sorted(set(COLUMNS) - {"problems"}))
def test_a_frame_is_the_users_own(two, name):
    two[0].commit("Fix it")
    table = getattr(oc, name)
    mine, untouched = table(), table().copy(deep=True)
    for column in mine:
        mine.loc[0, column] = "new" if mine[column].dtype == "str" else mine[column].max()
    mine.iloc[-1] = mine.iloc[0]
    assert table().equals(untouched)


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ({"since": "7d"}, "aabb-2"),
        ({"since": timedelta(hours=1)}, "aabb-2"),
        ({"since": date(2026, 6, 2)}, "aabb-2"),
        ({"until": "2026-06-02"}, "aaaa-1"),
        ({"since": pd.Timestamp(START), "until": "2026-06-01T15:00+02:00"}, "aaaa-1"),
        ({"until": START}, ""),
        ({"project": "/work/lab/"}, "aabb-2"),
        ({"project": ["shop", "lab"]}, "aaaa-1 aabb-2"),
        ({"project": "/work"}, ""),
        ({"session_id": "aab"}, "aabb-2"),
        ({"session_id": pd.Series(["aaaa-1", "gone"])}, "aaaa-1"),
        ({"session_id": []}, ""),
    ],
)
def test_every_table_takes_the_filters(two, only, expected):
    for log in two:
        log.commit("Fix it")
    tables = [getattr(oc, name)(**only) for name in set(COLUMNS) - {"problems"}]
    for table in [*tables, oc.search("fix", **only), oc.search("git", tools=True, **only)]:
        assert set(table.session_id) == set(expected.split())
        assert table.index.equals(pd.RangeIndex(len(table)))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: oc.usage(since="the other day"), "not a time"),
        (lambda: oc.usage(since=7), "not a time"),
        (lambda: oc.usage(project=7), "takes a string"),
        (lambda: oc.usage(session_id="aa"), "2 ids start with 'aa'"),
        (lambda: oc.show("aa"), "2 ids start with 'aa'"),
        (lambda: oc.show("zz"), "No conversation"),
        (lambda: oc.show(oc.sessions()), "2 rows"),
        (lambda: oc.tool_call("zz"), "No tool call"),
        (lambda: oc.tool_call(oc.sessions().iloc[0]), "has a tool_use_id"),
        (lambda: oc.diff(oc.tool_calls().iloc[1]), "no change"),
        (lambda: oc.search(""), "what to search for"),
        (lambda: oc.search("(", regex=True), "Cannot search"),
        (lambda: oc.search("(", regex=True, tools=True), "Cannot search"),
        (lambda: oc.Catalog("~/.cluade"), "not a folder"),
        (lambda: oc.Catalog("~"), "no `projects` folder"),
        (lambda: oc.Catalog("~/.claude/projects/-work-lab"), "no `projects` folder"),
        (lambda: oc.Catalog([]), "at least one"),
    ],
)
def test_mistakes_are_named(two, ask, message):
    with pytest.raises(oc.OpencliError, match=message):
        ask()


def test_search_is_literal_and_ignores_case_unless_told(log):
    log.turn("Größe in a.py (50%)", "aXpy")
    assert oc.search("GRÖßE IN A.PY (50").equals(oc.messages().head(1))
    assert [len(oc.search("a.py", regex=regex)) for regex in (False, True)] == [1, 2]
    assert oc.search("größe", case=True).empty


def test_each_table_shows_its_filters_to_help_and_shift_tab():
    parameters = inspect.signature(oc.search).parameters
    assert " ".join(parameters) == "text regex case tools since until project session_id"
    assert all(f"\n    {name}: " in inspect.getdoc(oc.search) for name in parameters)
    with pytest.raises(TypeError, match="sinse"):
        oc.usage(sinse="7d")


def test_claude_config_dir_is_followed(two, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(Transcript(tmp_path / "work", "w").turn().home))
    assert list(oc.sessions().session_id) == ["w"]
    assert len(oc.Catalog("~/.claude/projects").sessions()) == 2


def test_a_conversation_in_several_directories_counts_once(two, config, tmp_path):
    shutil.copytree(config, laptop := tmp_path / "laptop")
    two[0].turn("Only here")
    Transcript(laptop, "cccc-3").turn()
    for homes in ([config, laptop], [laptop, config, config]):
        sessions = oc.Catalog(homes).sessions().set_index("session_id")
        assert sessions.input_tokens.to_dict() == {"aaaa-1": 400, "aabb-2": 300, "cccc-3": 100}
        assert sessions.path["aaaa-1"] == str(two[0].path)
        assert sessions.forked_from.isna().all()
        assert len(oc.Catalog(homes).changes()) == 2


def test_a_title_given_in_the_dashboard_shows(two):
    with editing_labels() as labels:
        labels["aaaa-1"].title = "Mine"
    assert list(oc.sessions().title) == ["Fix a.py (50%)", "Mine"]


def test_calls_and_diffs_in_full(log):
    log.prompt("Go")
    call_id = log.use("Bash", output="x" * 50_000, command="make", timeout=5)
    log.edit("a.py", [" same", "-old", "+new", "+newer"])
    log.answer(call("Read", "unanswered", file_path="/elsewhere/b.py"))
    calls = oc.tool_calls(full=True)
    assert list(calls.target) == ["make", "a.py", "/elsewhere/b.py"]
    assert list(calls.duration.dt.total_seconds().fillna(-1)) == [1, 1, -1]
    assert (calls.input[0], calls.output[0]) == ({"command": "make", "timeout": 5}, "x" * 50_000)
    for row_or_id in (call_id, calls.iloc[0], next(calls.itertuples()), calls.head(1)):
        assert oc.tool_call(row_or_id).output == calls.output[0]
    assert oc.tool_call("unans").status == "running"
    change = oc.changes(diff=True).iloc[0]
    assert oc.diff(change) == change["diff"] == "@@ -1,1 +1,1 @@\n same\n-old\n+new\n+newer"
    assert (change.added, change.removed) == (2, 1)


def test_a_record_cannot_name_any_file_as_its_output(log, tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    call_id = log.use("Bash", {"persistedOutputPath": str(secret)}, "preview")
    assert oc.tool_call(call_id).output == "preview"
    (saved := log.path.with_suffix("") / "tool-results").mkdir(parents=True)
    (saved / "secret").symlink_to(secret)
    assert oc.tool_call(call_id).output == "preview"


def test_a_drawn_conversation_masks_secrets(log):
    key = "sk-ant-api03-" + "aB3" * 31
    log.turn(f"Use {key}")
    assert key in oc.show("aaaa").turns[0].prompt
    assert "masked" in (page := oc.show("aaaa")._repr_html_()) and key not in page


def test_only_the_end_of_a_long_conversation_is_drawn(log):
    for number in range(600):
        log.turn(f"Question {number}?")
    page = oc.show("aaaa")._repr_html_()
    assert "The last 500 of 600 turns" in page
    assert "Question 100?" in page and "Question 99?" not in page


def test_a_conversation_in_memory_gives_the_same_rows(two):
    conversation = oc.show("aaaa")
    assert frames.tool_calls_frame(conversation).equals(oc.tool_calls(session_id="aaaa"))
    assert frames.changes_frame(conversation).equals(oc.changes(session_id="aaaa", diff=True))
    messages = frames.messages_frame(conversation).drop(columns="message_id")
    assert messages.equals(oc.messages(session_id="aaaa").drop(columns="message_id"))
    [usage] = frames.usage_frame(conversation).itertuples()
    assert usage.cost_usd == pytest.approx(oc.usage(session_id="aaaa").cost_usd.sum())


def test_duckdb_reads_the_parquet_data_set(two, tmp_path):
    def query(columns, table, rest=""):
        files = f"read_parquet('{tmp_path}/out/{table}/**/*.parquet', hive_partitioning=true)"
        return duckdb.sql(f"select {columns} from {files} {rest}").fetchall()[0]

    oc.to_parquet(tmp_path / "out")
    assert query("sum(input_tokens)", "turns", "where month = '2026-06'") == (300,)
    assert all(query("count(*)", name) == (len(getattr(oc, name)()),) for name in COLUMNS)
    assert query("sum(input_tokens)", "usage", "where month = '2026-06'") == (300,)
    assert query("sum(duration)", "tool_calls") == (4.0,)
    assert len(pd.read_parquet(tmp_path / "out/messages")) == 4
    oc.to_parquet(tmp_path / "out", project="nowhere")
    assert query("count(cost_usd)", "usage") == (0,)
    with pytest.raises(oc.OpencliError, match="holds other files"):
        oc.to_parquet(tmp_path)


def test_lines_that_cannot_be_counted_are_missing(log):
    log.prompt("Go")
    log.use("Write", output="File created successfully", file_path="new", content="a\nb\n")
    log.use("Write", output="The file has been updated", file_path="old", content="a\nb\n")
    log.use("Edit", file_path="many", old_string="a", new_string="b", replace_all=True)
    for table in (oc.changes(diff=True), frames.changes_frame(oc.show(log.session_id))):
        assert table.added.dtype == "Int64"
        assert table.added.fillna(-1).tolist() == [2, -1, -1]
        assert table.removed.isna().tolist() == table["diff"].isna().tolist() == [False, True, True]
