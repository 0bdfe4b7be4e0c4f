"""A conversation has one title, wherever it shows."""

import opencli_nb as oc
from opencli_nb.briefing.tidy import Proposal, Tidying
from opencli_nb.catalog.overview import overview
from opencli_nb.chat import registry
from opencli_nb.chat.program import SCRIPT
from opencli_nb.views.dashboard.row_actions import RowActions
from tests.histories import talk


def title_everywhere(session_id):
    page = oc.export(session_id, "page.md", overwrite=True).path.read_text()
    titles = [
        oc.Dashboard().frame.title.item(),
        oc.sessions().title.item(),
        oc.show(session_id).title,
        oc.Chat(resume=session_id).title,
        page.partition("\n# ")[2].splitlines()[0],
    ]
    assert titles == titles[:1] * len(titles)
    return titles[0]


def tidied(session_id, title):
    tidying = Tidying([Proposal(session_id, "", "", title, "Topic")], 0, 0)
    tidying.apply()
    return tidying


def test_renaming_and_tidying_show_everywhere_and_can_be_taken_back(model, folder):
    session_id = talk("um so", folder=folder).id
    RowActions(overview()[0], SCRIPT).rename("By the menu")
    assert title_everywhere(session_id) == "By the menu"
    RowActions(overview()[0], SCRIPT).rename("")
    tidying = tidied(session_id, "Tidy")
    assert title_everywhere(session_id) == "Tidy"

    chat = oc.Chat(resume=session_id)
    chat.pinned = True
    chat.ask("Go on")
    assert title_everywhere(session_id) == "Tidy"
    assert tidying.undo() == 1
    assert title_everywhere(session_id) == "um so"

    chat.title = "In the chat"
    assert title_everywhere(session_id) == "In the chat"
    chat.title = ""
    chat.ask("Not a title")
    assert title_everywhere(session_id) == "um so"
    chat.ask("/rename By command")
    assert title_everywhere(session_id) == "By command"


def test_a_chat_keeps_its_tidy_title_and_topic_across_clear(chat):
    tidying = tidied(chat.ask("um so").session_id, "Tidy")
    chat.ask("/clear")
    chat.ask("Go on")
    assert [(entry.title, entry.group) for entry in overview()] == [("Tidy", "Topic")]
    assert (chat.title, set(oc.sessions().title)) == ("Tidy", {"Tidy"})
    tidying.undo()
    assert [(entry.title, entry.group) for entry in overview()] == [("um so", "")]


def test_undo_reaches_a_chat_that_stored_the_tidy_title_as_its_own(folder):
    session_id = talk("um so", folder=folder).id
    tidying = tidied(session_id, "Tidy")
    chat = oc.Chat(resume=session_id)
    chat._link.session._contents.update(title="Tidy", pinned=True)  # as version 1 did
    registry.close_all()
    tidying.undo()
    assert title_everywhere(session_id) == "um so"
