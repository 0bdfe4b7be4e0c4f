import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.catalog.overview import Entry, overview
from opencli_nb.chat.program import SCRIPT
from opencli_nb.config.settings import save_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from opencli_nb.saved.titles import editing_labels
from opencli_nb.views.dashboard import history as whole_history
from opencli_nb.views.dashboard.list_reader import ListContents, ListReader
from opencli_nb.views.dashboard.list_watcher import LatestReadings, ListWatcher
from opencli_nb.views.dashboard.row_actions import RowActions
from opencli_nb.views.dashboard.view import DashboardView
from tests.histories import History, assistant, talk, todos, user
from tests.waiting import until


def titles(*rows, **options):
    return oc.Dashboard(*rows, **options).frame.title.tolist()


def test_an_empty_frame_has_its_columns_and_types():
    empty = oc.Dashboard().frame
    talk("One")
    assert empty.empty
    assert empty.dtypes.equals(oc.Dashboard().frame.dtypes)
    assert str(empty.last_active.dt.tz) == "UTC"


def test_how_far_back_and_what_is_left_out():
    talk("Today")
    talk("Last week", days_old=7)
    talk("Long ago", days_old=45)
    talk("A row of map", entrypoint=BACKGROUND_ENTRYPOINT, days_old=1)
    assert titles() == ["Today", "Last week"]
    assert titles(days=60) == ["Today", "Last week", "Long ago"]
    assert titles(background=True) == ["Today", "A row of map", "Last week"]
    save_settings(dashboard_days=2)
    assert titles() == ["Today"]


def test_a_chat_is_listed_once_and_outlasts_its_transcript(chat, home):
    chat.ask("Count the rows")
    History(user("Plan"), *todos("pending", "completed"), assistant("Half done."))
    frame = oc.Dashboard().frame.set_index("title")
    assert frame.status.to_dict() == {"Plan": "todos", "Count the rows": "waiting"}
    assert frame.status.to_dict() == oc.sessions().set_index("title").status.to_dict()
    assert (frame.open_todos["Plan"], frame.chat_id["Count the rows"]) == (1, chat.id)
    chat.close()
    next(home.glob(f".claude/projects/*/{chat.session_id}.jsonl")).unlink()
    entry = next(entry for entry in overview() if entry.chat_id)
    assert (entry.title, entry.last_answer) == ("Count the rows", "OK.")
    assert "only copy" in RowActions(entry, SCRIPT).doubt_about_closing(delete=True)


def test_a_title_that_the_user_set_beats_a_tidy_one():
    plain, ours = talk("um so"), talk("well")
    theirs = History(user("er"), {"type": "custom-title", "customTitle": "By /rename"})
    with editing_labels() as labels:
        for history in (plain, ours, theirs):
            labels[history.id].tidy_title = "Tidy"
        labels[ours.id].title = "By the menu"
    assert sorted(titles()) == ["By /rename", "By the menu", "Tidy"]


def test_picked_rows_keep_their_order_whatever_their_age():
    old, new = talk("Old needle", days_old=400), talk("New needle")
    talk("Other")
    sessions = oc.sessions().sort_values("last_active")
    picked = sessions[sessions.title != "Other"]
    assert titles(picked) == titles(picked.set_index("session_id")) == ["Old needle", "New needle"]
    assert titles(pd.Series([new.id, None, new.id, old.id], name="session_id")) == [
        "New needle",
        "Old needle",
    ]
    assert sorted(titles(oc.search("needle"))) == ["New needle", "Old needle"]
    assert titles(picked.head(0)) == []
    old.path.unlink()
    assert oc.Dashboard(picked).frame.last_active.dt.floor("s").tolist() == list(
        picked.last_active.dt.floor("s")
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"rows": pd.DataFrame({"a": [1]})}, "session_id column"),
        ({"rows": "abc"}, "session_id column"),
        ({"days": 0}, "`days`"),
        ({"height": "tall"}, "`height`"),
    ],
)
def test_bad_arguments(arguments, named):
    with pytest.raises(oc.OpencliError, match=named):
        oc.Dashboard(**arguments)


def test_selecting_from_python(folder):
    history = talk("Look at me", folder=folder)
    dashboard = oc.Dashboard()
    assert dashboard.selected is None
    dashboard.selected = history.id[:8]
    assert dashboard.selected.turns[0].text == "Done."
    assert dashboard.frame.chat_id.isna().all()  # looking saves nothing
    dashboard.close()


def test_spending_is_by_day_and_counts_what_has_no_price():
    talk("Today")
    talk("Too old", days_old=20)
    unknown = assistant("Hm.")
    unknown["message"]["model"] = "a-model-of-my-own"
    History(user("Earlier"), unknown, days_old=3)
    days = whole_history.spending()
    assert [day.text for day in days if day.tokens] == [
        "1.2k tokens · 1.2k unpriced",
        "1.2k tokens · $0.006",
    ]
    assert (len(days), days[-1].tokens) == (14, 1200)


def test_the_terminal_command_keeps_a_folder_name_as_text(tmp_path):
    for name in ("it's $(odd)", "new\nline"):
        (tmp_path / name).mkdir()
        talk(name[:2], folder=tmp_path / name)
    unprintable, quoted = overview()
    command = RowActions(quoted, SCRIPT).terminal_line().command
    assert command.startswith(f"""cd '{tmp_path}/it'"'"'s $(odd)' && """)
    with pytest.raises(oc.OpencliError, match="cannot be typed"):
        RowActions(unprintable, SCRIPT).terminal_line()


def test_changes_are_found_where_files_cannot_be_watched(monkeypatch):
    def out_of_watches(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", out_of_watches)
    history, latest = talk("Go", "First."), LatestReadings()
    watcher = ListWatcher(ListReader(None, None, background=False), latest, lambda: None)
    try:
        until(lambda: not latest.contents.loading)
        history.add(assistant("Second."))
        until(lambda: latest.contents.entries[history.id].last_answer == "Second.")
    finally:
        watcher.stop()


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.sampled_from("xy")), min_size=1))
def test_the_differences_add_up_to_the_list(lists):
    rest = {"project": "", "status": "resting", "last_active": 0, "last_answer": ""}
    updates = []
    view = DashboardView(ListReader(None, None, background=False), SCRIPT, updates.append, 620)
    for each in lists:
        entries = {key: Entry(key=key, title=title, **rest) for key, title in each.items()}
        view._latest.contents = ListContents(entries=entries)
        runner.call(view._updates.flush)
    runner.call(view.close)
    titles = {}
    for update in updates:
        titles = {key: title for key, title in titles.items() if key not in update.gone}
        titles |= {row.key: row.title for row in update.rows}
    assert titles == lists[-1]
    assert [update.number for update in updates] == list(range(1, len(updates) + 1))
