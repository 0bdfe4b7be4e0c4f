"""Inputs that break transcript readers."""

import json
import re
from datetime import UTC, datetime

import duckdb
import pytest

import opencli_nb as oc
from opencli_nb.catalog.catalog import CatalogWarning
from tests.transcript_lines import MODEL, Transcript, call, encode

pytestmark = pytest.mark.usefixtures("readers_agree")
MILLION = {"input_tokens": 0, "output_tokens": 1_000_000}


def texts(kind=None):
    table = oc.messages()
    return list(table.text[table.kind == kind] if kind else table.text)


@pytest.mark.parametrize("read_between", [False, True])
def test_a_response_over_several_lines_counts_once_at_its_final_usage(
    log, as_if_large, read_between
):
    log.prompt("Go")
    blocks = [
        {"type": "thinking", "thinking": "Hm"},
        "Part 1",
        "Part 2",
        call("Bash", "t1", command="ls"),
    ]
    for block, output in zip(blocks, (1, 1, 3, 250), strict=True):
        log.answer(block, id="msg_1", usage={"output_tokens": output})
        if read_between:
            oc.sessions()
    assert oc.usage()[["input_tokens", "output_tokens"]].values.tolist() == [[100, 250]]
    assert texts() == ["Go", "Hm", "Part 1", "Part 2"]
    assert list(oc.tool_calls().target) == ["ls"]
    assert oc.sessions().last_answer[0] == "Part 1\n\nPart 2"


def test_request_ids_have_no_effect(log):
    log.turn(requestId="req_1").turn().turn(requestId="req_1")
    log.fork("bbbb-2", lambda record: {"requestId": "req_other"}).turn()
    assert len(oc.usage()) == 4


COPIES = {
    "fork": lambda record: {"requestSessionId": "zzzz-1"} if record["type"] == "assistant" else {},
    "the SDK's fork": lambda record: {
        "uuid": f"new-{record['uuid']}",
        "forkedFrom": {"sessionId": "zzzz-1", "messageUuid": record["uuid"]},
    },
    "old resume": lambda record: {"sessionId": "zzzz-1"},
    "unmarked copy": lambda record: {},
}


@pytest.mark.parametrize("kind", COPIES)
def test_repeated_history_counts_once_with_the_original(config, kind):
    original = Transcript(config, "zzzz-1")
    original.prompt("First")
    original.edit("a.py")
    original.answer("One")
    fork = original.fork("aaaa-2", COPIES[kind])
    original.turn("Second", "Two")
    fork.turn("Other", "Three")
    sessions = oc.sessions().set_index("session_id")
    assert sessions.prompts.to_dict() == {"zzzz-1": 2, "aaaa-2": 1}
    assert sessions.input_tokens.to_dict() == {"zzzz-1": 300, "aaaa-2": 100}
    assert sessions.forked_from.dropna().to_dict() == {"aaaa-2": "zzzz-1"}
    assert list(oc.changes().session_id) == list(oc.tool_calls().session_id) == ["zzzz-1"]
    assert texts() == ["First", "One", "Second", "Two", "Other", "Three"]
    assert list(oc.search("One", case=True).session_id) == ["zzzz-1"]
    original.path.unlink()
    assert oc.sessions().input_tokens.tolist() == [300]
    assert texts() == ["First", "One", "Other", "Three"]


def test_a_fork_of_a_fork_by_the_sdk_repeats_nothing(log):
    def renamed(session_id):
        return lambda record: {
            "uuid": f"{record['uuid']}+",
            "forkedFrom": {"sessionId": session_id, "messageUuid": record["uuid"]},
        }

    second = log.turn("1", "a").fork("b", renamed(log.session_id)).turn("2", "b")
    second.fork("c", renamed("b")).turn("3", "c")
    prompts = oc.messages().query("kind == 'prompt'")
    assert prompts[["session_id", "text"]].values.tolist() == [
        ["aaaa-1", "1"],
        ["b", "2"],
        ["c", "3"],
    ]


@pytest.mark.readers_differ("no step started that subagent")
def test_a_side_question_repeats_its_parent_at_no_cost(log):
    log.turn()
    aside = log.subagent("aside_question-1")
    for record in log.records:
        aside.add(record | aside.common)
    aside.turn("By the way?", "Aside")
    assert oc.usage().agent_id.fillna("").tolist() == ["", "aside_question-1"]
    assert texts() == ["Hello", "Done.", "Aside"]


@pytest.mark.parametrize(
    "folder", ["{session}/subagents/", "{session}/subagents/workflows/w1/", ""]
)
def test_subagents_belong_to_their_parent_at_their_own_price(log, folder):
    log.turn().prompt("Delegate")
    log.answer(call("Agent", "t1", prompt="Brief"))
    log.subagent("x1", folder).turn("Brief", "Found", model="claude-haiku-4-5", usage=MILLION)
    log.result("t1", details={"agentId": "x1"})
    assert oc.sessions()[["session_id", "prompts", "model"]].values.tolist() == [
        ["aaaa-1", 2, MODEL]
    ]
    [row] = oc.usage().dropna(subset="agent_id").itertuples()
    assert (row.session_id, row.agent_id, row.turn, row.cost_usd) == ("aaaa-1", "x1", 2, 5)
    assert [(step.text, step.parent) for step in oc.show("aaaa").turns[1].steps[1:]] == [
        ("Found", "t1")
    ]


def test_version_1_keeps_subagents_in_the_main_file(log):
    log.prompt("Delegate")
    main = log.answer(call("Task", "t1", prompt="Brief"))["uuid"]
    log.prompt("Brief", isSidechain=True, parentUuid=None)
    log.answer("Found", isSidechain=True, costUSD=0.1)
    log.result("t1", parentUuid=main)
    assert texts("prompt") == ["Delegate"]
    assert oc.usage().agent_id.notna().tolist() == [False, True]
    assert [step.parent for step in oc.show("aaaa").turns[0].steps] == [None, "t1"]


def test_usage_and_messages_inside_other_records_are_not_counted(log):
    log.prompt("Go")
    log.use("Agent", {"usage": {"input_tokens": 9999}, "totalTokens": 9999})
    inner = {"id": "msg_x", "role": "assistant", "content": "echo", "usage": {"input_tokens": 9999}}
    log.add({"type": "api-request-blob", "message": inner})
    log.add({"type": "progress", "data": {"message": {"type": "assistant", "message": inner}}})
    assert oc.usage().input_tokens.tolist() == [100]
    assert texts() == ["Go"]


def test_a_synthetic_message_is_a_notice(log):
    log.turn().turn("Again", "API Error: 429", model="<synthetic>", isApiErrorMessage=True)
    assert (texts("notice"), len(oc.usage())) == (["API Error: 429"], 1)
    assert oc.sessions()[["model", "last_answer"]].values.tolist() == [[MODEL, "Done."]]


def written(total, hour, minutes):
    split = {"ephemeral_1h_input_tokens": hour, "ephemeral_5m_input_tokens": minutes}
    return {"output_tokens": 0, "cache_creation_input_tokens": total, "cache_creation": split}


@pytest.mark.parametrize(
    ("model", "usage", "day", "dollars"),
    [
        (MODEL, written(100_000, 100_000, 0), 20, 0.6),
        (MODEL, written(100_000, 0, 0), 20, 0.375),
        (MODEL, written(100_000, 20_000, 30_000), 20, 0.42),
        (MODEL, {"output_tokens": 0, "server_tool_use": {"web_search_requests": 3}}, 20, 0.03),
        ("claude-opus-5-6", {"speed": "standard"}, 20, 20),
        ("claude-opus-5-6", {"speed": "fast"}, 20, 40),
        ("claude-opus-4-6", {"input_tokens": 300_000}, 12, 3 + 37.5),
        ("claude-opus-4-6", {"input_tokens": 200_000}, 12, 1 + 25),
        ("claude-opus-4-6[1m]", {"input_tokens": 300_000}, 13, 1.5 + 25),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 20, 16.5),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 20, 15),
        ("claude-sonnet-4-5@20250929", {}, 20, 15),
    ],
)
def test_each_at_its_own_price(config, model, usage, day, dollars):
    log = Transcript(config, start=datetime(2026, 3, day, tzinfo=UTC))
    log.turn(model=model, usage=MILLION | usage)
    assert oc.usage().cost_usd[0] == pytest.approx(dollars)
    assert oc.show("aaaa").turns[0].usage.cost_usd == pytest.approx(dollars)


def test_a_half_written_line_waits(log):
    line = encode(log.turn().make("user", message={"content": "Später"}))
    cut = line.index("ä".encode()) + 1
    log.raw(line[:cut])
    assert (texts("prompt"), len(oc.problems())) == (["Hello"], 0)
    log.raw(line[cut:-1])
    assert texts("prompt") == ["Hello", "Später"]
    log.raw(b"\n")
    assert (texts("prompt"), len(oc.problems())) == (["Hello", "Später"], 0)


def test_no_start_of_a_line_is_a_problem(log):
    line = encode(log.make("user", message={"content": [{"type": "text", "text": "Hi"}]}))
    for piece in re.split(rb"(?<=[}\]])", line):
        log.raw(piece)
        assert oc.problems().empty
    assert texts() == ["Hi"]


def test_a_tail_of_nul_bytes_is_a_problem(log):
    log.turn().raw(b"\0" * 4096)
    assert list(oc.problems().reason) == ["4,096 NUL bytes"]


DAMAGE = {
    "a damaged line": lambda cut, whole: cut + b"\n" + whole,
    "a cut line and a whole one": lambda cut, whole: cut + whole,
    "NUL bytes": lambda cut, whole: b"\0" * 5000 + whole,
    "two records": lambda cut, whole: b'{"type":"tag"}' + whole,
    "not an object": lambda cut, whole: b"[1, 2]\n" + whole,
    "endless nesting": lambda cut, whole: b'{"a":' * 100_000 + b"\n" + whole,
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("start", ["result", "api-request"])
def test_damage_loses_no_whole_record_and_warns_once(log, as_if_large, kind, start):
    log.turn()
    block = {"type": "tool_result", "tool_use_id": "t", "content": "x" * 9000}
    result = log.make("user", message={"role": "user", "content": [block]})
    cut = encode(result if start == "result" else {"type": start, "text": "x" * 9000})[:-900]
    log.raw(DAMAGE[kind](cut, encode(log.make("user", message={"content": "Kept" * 999}))))
    log.answer("After")
    with pytest.warns(CatalogWarning, match="problems") as caught:
        assert list(oc.usage().turn) == [1, 2]
        assert texts() == ["Hello", "Done.", "Kept" * 999, "After"]
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert oc.problems()[["path", "line"]].values.tolist() == [[str(log.path), 3]]
    assert [turn.text for turn in oc.show("aaaa").turns] == ["Done.", "After"]


def test_surrogates_and_odd_types_are_kept_and_survive(log, tmp_path):
    log.raw(json.dumps(log.make("user", message={"content": "half \ud83d"})).encode() + b"\n")
    log.answer(
        "Odd",
        usage={"input_tokens": None, "output_tokens": "7", "cache_creation": 3},
        isSidechain="no",
    )
    message = {
        "id": 5,
        "model": MODEL,
        "content": [None, {"type": "text", "text": "Odder"}],
        "usage": [],
    }
    log.add(log.make("assistant", message=message) | {"timestamp": 12, "cwd": None})
    use = {
        "id": "m",
        "content": [call("Edit", "t1", file_path="\udc00", old_string=1, new_string="b")],
    }
    log.raw(json.dumps(log.make("assistant", message=use)).encode() + b"\n")
    log.result(
        "t1", None, {"filePath": "/x", "structuredPatch": [{"lines": [1]}, 2]}, is_error=None
    )
    assert texts() == ["half \ufffd", "Odd", "Odder"]
    assert oc.usage()[["input_tokens", "output_tokens"]].values.tolist() == [[0, 7]]
    assert (list(oc.tool_calls().target), len(oc.changes()), len(oc.problems())) == (
        ["\ufffd"],
        1,
        0,
    )
    assert "half \ufffd" in oc.show("aaaa")._repr_html_()
    oc.to_parquet(tmp_path / "out")
    assert duckdb.sql(f"select count(*) from '{tmp_path}/out/messages/*/*.parquet'").fetchall() == [
        (3,)
    ]
    oc.export("aaaa", tmp_path / "out.html")
    assert "half \ufffd" in (tmp_path / "out.html").read_text("utf-8")


def test_only_a_newline_ends_a_line(log):
    log.turn("a\u2028b\u2029c\x85d")
    assert texts("prompt") == ["a\u2028b\u2029c\x85d"]


@pytest.mark.parametrize(
    "save",
    [
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b"\n", b"\n\n"),
        lambda content: content.rstrip(),
        lambda content: content.replace(b'":', b'": '),
    ],
)
def test_a_file_that_an_editor_saved_reads_the_same(log, as_if_large, save):
    log.turn().edit("a.py")
    before = oc.usage(), oc.messages(), oc.changes()
    log.path.write_bytes(save(log.path.read_bytes()))
    after = oc.usage(), oc.messages(), oc.changes()
    assert all(a.equals(b) for a, b in zip(before, after, strict=True))
    assert oc.problems().empty


def test_a_huge_first_image_is_read_and_listed(log):
    source = {"type": "base64", "media_type": "image/png", "data": "A" * 12_000_000}
    log.turn([{"type": "image", "source": source}, {"type": "text", "text": "What is this?"}])
    assert oc.sessions()[["title", "prompts"]].values.tolist() == [["What is this?", 1]]
    assert oc.show("aaaa").turns[0].attachments[0].image.data == source["data"]


def test_files_with_no_message_give_no_row_and_no_problem(config):
    Transcript(config, "empty")
    Transcript(config, "title").add({"type": "summary", "summary": "Of another"})
    Transcript(config, "left").prompt("<command-name>/exit</command-name>")
    assert [len(table()) for table in (oc.sessions, oc.messages, oc.problems)] == [0, 0, 0]


@pytest.mark.parametrize("large", [False, True])
def test_the_tables_follow_a_file(log, config, request, large):
    if large:
        request.getfixturevalue("as_if_large")
    log.turn("One").turn("Two")
    assert texts("prompt") == ["One", "Two"]
    log.path.write_bytes(log.path.read_bytes().replace(b"One", b"Uno"))
    assert texts("prompt") == ["Uno", "Two"]
    log.path.write_bytes(b"".join(map(encode, log.records[:2])))
    assert texts("prompt") == ["One"]
    Transcript(config, name="new").turn("A").turn("B").turn("C").path.replace(log.path)
    assert texts("prompt") == ["A", "B", "C"]
    log.path.unlink()
    assert oc.sessions().empty


def test_folders_with_one_encoding_are_told_apart(config):
    first, second = (
        Transcript(config, "a", "/work/a-b").turn(),
        Transcript(config, "b", "/work/a/b").turn(),
    )
    assert first.path.parent == second.path.parent
    assert list(oc.sessions(project="/work/a/b").session_id) == ["b"]
    assert list(oc.usage().project) == ["/work/a-b", "/work/a/b"]


def test_the_title_is_the_stored_one_else_the_first_real_prompt(log):
    log.prompt(
        "Caveat: The messages below were generated by the user while running local commands."
    )
    log.prompt("<command-name>/clear</command-name>\n<command-args></command-args>")
    log.prompt("<local-command-stdout></local-command-stdout>")
    log.prompt("<command-message>review</command-message><command-name>/review</command-name>")
    opened = {"type": "text", "text": "<ide_opened_file>The user opened a.py</ide_opened_file>"}
    log.turn([opened, {"type": "text", "text": "Fix the\nloader"}])
    assert texts("prompt") == ["/review", "Fix the\nloader"]
    for record, title in [
        ({"type": "tag"}, "Fix the loader"),
        ({"type": "summary", "summary": "Old style"}, "Old style"),
        ({"type": "custom-title", "customTitle": "Mine"}, "Mine"),
        ({"type": "ai-title", "aiTitle": "Generated"}, "Mine"),
    ]:
        log.add(record)
        assert oc.sessions().title[0] == oc.show("aaaa").title == title


def test_a_prompt_typed_during_a_call_is_a_prompt(log):
    log.prompt("Go")
    log.use("Bash", command="sleep 9")
    log.chain("attachment", attachment={"type": "queued_command", "prompt": "Be brief"})
    woken = {"type": "queued_command", "prompt": "Done", "commandMode": "task-notification"}
    log.chain("attachment", attachment=woken)
    log.answer()
    assert texts("prompt") == [turn.prompt for turn in oc.show("aaaa").turns] == ["Go", "Be brief"]


@pytest.mark.readers_differ("only the tables keep what was rewound")
def test_tables_keep_every_branch_and_the_chat_shows_the_current_one(log):
    rewound_to = log.turn("One").parent
    log.turn("Abandoned").parent = rewound_to
    log.turn("Two")
    assert (texts("prompt"), len(oc.usage())) == (["One", "Abandoned", "Two"], 3)
    assert [turn.prompt for turn in oc.show("aaaa").turns] == ["One", "Two"]


def test_todos_of_both_kinds_count(config):
    old, new = Transcript(config, "old"), Transcript(config, "new")
    old.use("TodoWrite", todos=[{"content": "Stale", "status": "pending"}])
    old.use(
        "TodoWrite",
        todos=[{"content": "A", "status": "completed"}, {"content": "B", "status": "pending"}],
    )
    for number, subject in enumerate("CDE", 1):
        new.use("TaskCreate", {"task": {"id": str(number)}}, subject=subject)
    new.use("TaskUpdate", taskId="1", status="in_progress")
    new.use("TaskUpdate", taskId="3", status="deleted")
    statuses = {"A": "completed", "B": "pending", "C": "in_progress", "D": "pending"}
    assert oc.todos().set_index("text").status.to_dict() == statuses
    assert oc.sessions()[["open_todos", "status"]].values.tolist() == [[2, "todos"], [1, "todos"]]


@pytest.mark.readers_differ("no step started that subagent")
def test_a_task_that_a_subagent_finished_is_finished(log, config):
    log.use("TaskCreate", {"task": {"id": "1"}}, subject="Survey")
    log.subagent("x").use("TaskUpdate", taskId="1", status="completed")
    (tasks := config / "tasks" / log.session_id).mkdir(parents=True)
    (tasks / "1.json").write_text('{"id": "1", "subject": "Survey", "status": "completed"}')
    assert list(oc.todos().status) == ["completed"]


def test_the_unknown_is_passed_over_quietly(log):
    log.add({"type": "from-the-future", "message": 5, "attachment": [], "content": {"a": 1}})
    log.prompt("Hello", origin={"kind": "telepathy"}, newField=[1])
    log.answer({"type": "hologram", "data": "…"})
    log.use("TodoWrite", todos=[{"content": "A", "status": "shelved"}])
    assert (texts(), len(oc.usage()), len(oc.problems())) == (["Hello"], 2, 0)
    assert oc.sessions().status[0] == "resting"


def test_markup_stays_text(log):
    attack = '<script>alert(1)</script><img src="http://example.invalid/x"> ![](http://example.invalid/y)'
    log.prompt(attack)
    log.use("Bash", output=f"\x1b]0;title\x07{attack}", command=attack)
    log.answer(attack)
    assert texts() == [attack, attack]
    for page in (
        oc.show("aaaa")._repr_html_(),
        oc.messages()._repr_html_(),
        oc.sessions()._repr_html_(),
    ):
        assert "&lt;script&gt;" in page
        assert [part for part in ("<script", "<img") if part in page] == []
