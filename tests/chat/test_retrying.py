"""Retrying a turn, bringing back what that replaced, and forking."""

import itertools
import shutil

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog.overview import overview
from opencli_nb.chat import registry
from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write
from tests.model_requests import asked
from tests.notebooks import edit, make_notebook, read, replace, saved, tool_steps
from tests.waiting import until


def run(command):
    return Reply(tool_use("Bash", command=command))


def prompts(chat):
    return [turn.prompt for turn in chat.turns]


def known(model, *words):
    return [word for word in words if word in asked(model)[-1].history]


def three_turns(model, **options):
    chat = oc.Chat("work", mode="allow-all", **options)
    for word in ("Apple", "Berry", "Cherry"):
        model.add(run(f"echo {word} >> log; touch {word}"))
        chat.ask(word)
    return chat


@pytest.mark.parametrize("detached", [False, True])
def test_a_retry_takes_turns_back_and_they_come_back_after_a_restart(model, folder, detached):
    chat = three_turns(model, detached=detached)
    before = files_in(folder)
    model.add(run("echo Damson >> log"))
    again = chat.turns[1].retry("Damson", model="haiku")
    assert prompts(chat) == ["Apple", "Damson"] and "haiku" in asked(model)[-1].model
    assert known(model, "Apple", "Berry", "Cherry") == ["Apple"]
    assert files_in(folder) == {"Apple": b"", "log": b"Apple\nDamson\n"}
    assert [(each.prompt, each.turns) for each in again.replaced] == [("Berry", 2)]

    chat.close()
    registry.close_all()
    chat = oc.Chat("work")
    back = chat.turns[1].bring_back()
    assert prompts(chat) == ["Apple", "Berry", "Cherry"] and files_in(folder) == before
    assert [each.prompt for each in back.replaced] == ["Damson"] and chat.model is None
    chat.ask("Elder")
    assert known(model, "Cherry", "Damson") == ["Cherry"]


def test_a_transcript_has_the_subagents_of_the_turns_that_were_kept(model, folder):
    def delegate(name):
        brief = tool_use("Agent", description="-", prompt="The same", run_in_background=False)
        writing = tool_use("Write", file_path=str(folder / name), content=name)
        model.add(Reply(brief), Reply(writing, kind="subagent"))

    def written_in(chat):
        chat.close()
        return [[c.path for c in turn.changes] for turn in oc.show(chat.session_id).turns]

    chat = oc.Chat("work", mode="allow-all")
    for name in ("apple", "berry"):
        delegate(name)
        chat.ask(name)
    delegate("cherry")
    chat.turns[1].retry("cherry")
    assert written_in(chat) == [["apple"], ["cherry"]]
    fork = chat.fork()
    fork.ask("On")
    assert written_in(fork) == [["apple"], ["cherry"], []]


def test_each_fork_has_a_name_of_its_own(chat):
    chat.ask("Apple")
    first = chat.fork()
    titles = [first.title, chat.fork().title, first.fork().title]
    assert titles == ["Apple (fork)", "Apple (fork 2)", "Apple (fork 3)"]


def test_nothing_counts_twice(model, folder):
    chat = three_turns(model)
    chat.turns[1].retry("Damson").retry("Elder").bring_back(0)
    chat.ask("Fig")
    fork = chat.fork(after=chat.turns[1])
    fork.ask("Grape")
    registry.close_all()
    billed = model.billed()["input_tokens"]
    assert oc.usage()["input_tokens"].sum() == oc.sessions()["input_tokens"].sum() == billed
    said = oc.messages().query("kind == 'prompt'")["text"]
    assert sorted(said) == ["Apple", "Berry", "Cherry", "Damson", "Elder", "Fig", "Grape"]
    assert sorted(entry.title for entry in overview()) == ["Apple", "Apple (fork)"]


def test_a_conflict_changes_nothing_and_the_agent_hears_of_files_that_stay(model, folder):
    chat = three_turns(model)
    write(folder, {"Berry": "mine"})
    before = files_in(folder), chat.session_id, prompts(chat)
    with pytest.raises(oc.RevertError, match=r"Changed since this turn: Berry\..*revert=False"):
        chat.turns[1].retry(model="haiku")
    assert (files_in(folder), chat.session_id, prompts(chat)) == before and chat.model is None
    chat.turns[1].retry(revert=False)
    assert files_in(folder) == before[0]
    assert "Kept changes to Berry, log" in asked(model)[-1].newest_turn


@pytest.mark.parametrize("detached", [False, True])
def test_a_retry_that_the_budget_forbids_takes_nothing_back(model, folder, detached):
    model.add(run("touch Apple"), Reply("Dear.", usage={"input_tokens": 500_000}))
    chat = oc.Chat(mode="allow-all", budget_usd=0.1, detached=detached)
    turn = chat.send("Apple").wait()
    with pytest.raises(oc.OpencliError, match="budget"):
        turn.retry("Berry")
    assert prompts(chat) == ["Apple"] and set(files_in(folder)) == {"Apple"}


def test_bringing_back_is_whole_or_nothing(model, folder):
    chat = three_turns(model)
    model.add(run("touch Damson"))
    again = chat.turns[2].retry("Damson")
    write(folder, {"Cherry": "mine"})
    before = files_in(folder)
    with pytest.raises(oc.RevertError, match="Cherry"):
        again.bring_back()
    assert files_in(folder) == before and prompts(chat)[-1] == "Damson"
    assert not again.record.changes[0].reverted
    again.bring_back(revert=False)
    assert files_in(folder) == before and prompts(chat)[-1] == "Cherry"


def test_what_the_user_reverted_is_told_again_and_does_not_come_back(model, folder):
    chat = three_turns(model)
    chat.turns[2].revert()
    chat.ask("Damson").retry()
    assert "Reverted changes of yours to Cherry" in asked(model)[-1].newest_turn
    chat.turns[1].retry().bring_back()
    assert set(files_in(folder)) == {"Apple", "Berry", "log"}


def test_cells_go_back_and_must_be_read_again(model, folder):
    path = folder / "a.ipynb"
    nbformat.write(make_notebook("x = 1", "y = 1"), path)
    chat = oc.Chat(mode="edit", notebook=path)
    model.add(read(), edit(replace("a", "x = 2")), Reply("Done."), edit(replace("a", "x = 3")))
    first = chat.ask("One")
    chat.ask("Two")
    model.add(edit(replace("b", "y = 2")))
    again = first.retry()
    assert [cell.source for cell in saved(path)] == ["x = 1", "y = 1"]
    assert "you have not read" in tool_steps(again)[0].output
    first = again.bring_back()
    assert saved(path)[0].source == "x = 3"
    nbformat.write(make_notebook("x = 'mine'", "y = 1"), path)
    with pytest.raises(oc.RevertError, match="cell 1"):
        first.retry()
    assert prompts(chat) == ["One", "Two"]


def test_attachments_go_again_and_those_of_replaced_turns_are_not_assumed(chat, model):
    first = chat.ask("One", attach={"rows": ["zebra"]}, schema=int)
    chat.ask("Two", attach={"more": ["okapi"]})
    assert isinstance(first.retry("Uno").value, int)
    assert known(model, "zebra", "okapi") == ["zebra"]
    chat.ask("Dos", attach={"more": ["okapi"]})
    assert "okapi" in asked(model)[-1].newest_turn


def test_a_schema_goes_again_after_a_restart(model, folder):
    oc.Chat("typed").ask("Count", schema=int)
    registry.close_all()
    assert isinstance(oc.Chat("typed").turns[0].retry().value, int)


@pytest.mark.parametrize("upset", ["/compact", "/clear", "lost"])
def test_a_retry_reaches_behind_a_summary_or_a_lost_transcript(chat, model, config, upset):
    chat.ask("Apple")
    second = chat.ask("Berry")
    if upset == "lost":
        chat.close()
        shutil.rmtree(config / "projects")
    else:
        chat.ask(upset)
    chat.ask("Cherry")
    second.retry("Damson")
    assert known(model, "Apple", "Berry", "Cherry", "in short") == ["Apple"]


def test_a_fork_goes_its_own_way_with_the_settings_and_functions(model, folder):
    def weigh() -> int:
        """The weight."""
        return 4711

    chat = oc.Chat(effort="low", tools=[weigh])
    with pytest.raises(oc.OpencliError, match="nothing to fork"):
        chat.fork()
    first = chat.ask("Apple")
    model.add(Reply("Blue."))
    chat.ask("Berry")
    whole = chat.fork()
    model.add(Reply(tool_use("mcp__python__weigh")))
    chat.fork(after=first).ask("Cherry")
    assert known(model, "Apple", "Berry", "4711") == ["Apple", "4711"]
    whole.ask("Damson")
    assert known(model, "Blue.", "Cherry") == ["Blue."] and whole.effort == "low"
    assert prompts(chat) == ["Apple", "Berry"] and oc.Chat(resume=whole.session_id) is whole


def test_refusals_name_the_way_out(chat, model):
    first = chat.ask("One")
    with pytest.raises(oc.OpencliError, match="replaced none"):
        first.bring_back()
    with pytest.raises(oc.OpencliError, match="some text"):
        first.retry(" ")
    with pytest.raises(oc.OpencliError, match=r"retry\(\)"):
        chat.send("/rewind")
    model.add(Reply("Never said.", delay=60))
    running = chat.send("Two")
    until(lambda: len(asked(model)) == 2)
    with pytest.raises(oc.OpencliError, match="Stop it"):
        first.retry()
    with pytest.raises(oc.OpencliError, match="not over"):
        chat.fork(after=running)
    assert prompts(chat.fork()) == ["One"]
    chat.stop()
    first.retry()
    with pytest.raises(oc.OpencliError, match="no longer in the chat"):
        first.retry()
    chat.delete()
    assert not list(places.state_home().glob("replaced/*"))


MOVES = st.tuples(st.sampled_from(["ask", "retry", "back", "back", "restart"]), st.integers(0, 5))


def test_any_run_of_retries_keeps_chat_folder_and_agent_in_step(model, tmp_path):
    numbers = itertools.count(100)

    @settings(max_examples=4)
    @given(st.lists(MOVES, min_size=5, max_size=7))
    def check(moves):
        folder = tmp_path / f"project-{next(numbers)}"
        folder.mkdir()
        chat = oc.Chat("work", folder=folder, mode="allow-all")
        line = []  # the words of the turns, as they should be
        aside = {}  # by word: the lines that its turn has replaced

        def say(send, place):
            word = f"w{next(numbers)}w"
            model.add(run(f"echo {word} >> log"))
            send(word)
            if place < len(line):
                aside[word] = [*aside.pop(line[place], []), line[place:]]
            line[place:] = [word]
            assert known(model, *(f"w{n}w" for n in range(100, 200))) == sorted(line)

        for move, number in [("ask", 0), ("ask", 0), ("retry", 1), *moves, ("ask", 0)]:
            if move == "ask":
                say(chat.ask, len(line))
            elif move == "retry":
                say(chat.turns[number % len(line)].retry, number % len(line))
            elif move == "restart":
                registry.close_all()
                chat = oc.Chat("work", folder=folder)
            elif holders := [place for place, word in enumerate(line) if word in aside]:
                place = holders[number % len(holders)]
                others = aside.pop(line[place])
                which = number % len(others)
                chat.turns[place].bring_back(which)
                coming = others.pop(which)
                aside[coming[0]] = [*others, line[place:]]
                line[place:] = coming
            assert prompts(chat) == (folder / "log").read_text().split() == line
            replaced = [[each.prompt for each in turn.replaced] for turn in chat.turns]
            assert replaced == [[other[0] for other in aside.get(word, [])] for word in line]
        chat.close()

    check()
