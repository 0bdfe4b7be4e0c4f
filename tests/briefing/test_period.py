"""The brief gives each change and each cost to whoever made it."""

from datetime import UTC, datetime, timedelta

import opencli_nb as oc
from opencli_nb.render.words import dollars
from opencli_nb.testing import Reply, tool_use
from tests.histories import History, assistant, call, user
from tests.model_requests import asked
from tests.transcript_lines import Transcript
from tests.waiting import until


def items(heading):
    found = [section for section in oc.brief().page.sections if section.heading == heading]
    return found[0].items if found else []


def writing(name):
    return Reply(tool_use("Bash", command=f"echo 1 > {name}"))


def test_a_run_and_the_users_turn_in_its_chat_are_told_apart(model, hourly):
    model.add(writing("by-duty.txt"), Reply("Checked."), writing("by-me.txt"), Reply("Added."))
    run = hourly().run()
    assert items("Done and changed") == []
    mine = run.chat().ask("Add one more")

    [of_duty], [of_user] = items("Duties that ran"), items("Done and changed")
    assert (of_duty.text, of_duty.details) == ("Checked.", ["by-duty.txt +1 −0"])
    assert (of_user.text, of_user.details) == ("Added.", ["by-me.txt +1 −0"])
    until(lambda: items("Done and changed")[0].fact == dollars(mine.cost_usd))


def test_every_run_is_accounted_for(model, hourly):
    duty = hourly()
    model.add(writing("half.txt"), Reply(status=400, message="broken", times=99))
    assert duty.run().status == "failed"
    model.script[:] = [Reply("All is well."), Reply("Too late.", delay=120)]
    duty.run()
    requests = len(asked(model))
    running = duty.start()
    until(lambda: len(asked(model)) > requests)
    duty.stop()
    running.result()

    [failed], [ran] = items("Duties that failed"), items("Duties that ran")
    assert failed.details == ["half.txt +1 −0"]
    assert failed.fact.endswith("it has succeeded since")
    assert ran.text == "All is well."
    assert ran.fact.startswith("2 runs (1 stopped, 1 done)")


def test_reverted_files_are_not_listed_as_changed(model, folder):
    edit = tool_use("Write", file_path=str(folder / "a.txt"), content="1\n")
    model.add(Reply(edit), writing("b.txt"), writing("c.txt"))
    turn = oc.Chat(mode="allow-all").ask("Write three files")
    turn.revert("a.txt", "b.txt")
    assert items("Done and changed")[0].details == ["c.txt +1 −0", "Reverted: 2 files"]
    assert ("1", "changed file") in oc.brief().page.figures
    turn.undo_revert()
    assert len(items("Done and changed")[0].details) == 3


def test_a_conversation_that_was_cut_short_says_so():
    History(user("One"), assistant("Earlier."), user("Two"), call("Bash", command="ls"))
    [item] = items("Done and changed")
    assert item.fact.startswith("stopped before it finished")
    assert item.text == "It last said: Earlier."


def test_a_file_whose_lines_cannot_all_be_counted_has_no_count(config, folder):
    log = Transcript(config, start=datetime.now(UTC) - timedelta(hours=1))
    log.prompt("Go")
    for name in ("new", "rewritten"):
        log.use("Write", output="File created successfully", file_path=name, content="a\nb\n")
    for name in ("old", "rewritten"):
        log.use("Write", output="The file has been updated", file_path=name, content="c\n")
    log.answer()
    [item] = items("Done and changed")
    assert item.details == ["new +2 −0", "rewritten", "old"]
