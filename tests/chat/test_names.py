"""A name goes on meaning its chat when the folder for new chats changes."""

import pytest

import opencli_nb as oc
from opencli_nb.chat import registry
from opencli_nb.config.settings import save_settings


@pytest.fixture
def places(tmp_path, folder):
    for name in "ab":
        (tmp_path / name).mkdir()
    return tmp_path / "a", tmp_path / "b"


def made(name, **options):
    chat = oc.Chat(name, **options)
    chat.title = "Saved"
    registry.close_all()
    return chat


def test_the_setting_is_set_changed_and_removed(places, folder):
    a, b = places
    before = made("before")
    save_settings(folder=str(a))
    during = made("during")
    for setting in (a, b, None):
        save_settings(folder=setting and str(setting))
        assert (oc.Chat("before").id, oc.Chat("before").folder) == (before.id, folder)
        assert (oc.Chat("during").id, oc.Chat("during").folder) == (during.id, a)
    assert oc.Chat("before", folder=b).id != before.id


def test_another_project_gets_no_chat_that_it_never_had(places, monkeypatch):
    a, b = places
    save_settings(folder=str(a))
    chat = made("report")
    save_settings(folder=None)
    monkeypatch.chdir(b)
    assert oc.Chat("report").id != chat.id


def test_a_chat_that_does_not_say_where_it_was_named_is_found_too(places, folder):
    chat = made("report", folder=folder)
    save_settings(folder=str(places[0]))
    assert oc.Chat("report").id == chat.id
    made("elsewhere", folder=places[1])
    assert f"folder='{places[1]}'" in oc.Chat("elsewhere").notes[0]


def test_a_fresh_start_is_in_the_new_folder_and_stays_the_one(places):
    made("report")
    save_settings(folder=str(places[0]))
    fresh = made("report", fresh=True)
    assert fresh.folder == places[0]
    save_settings(folder=None)
    assert oc.Chat("report").id == fresh.id


def test_a_department_that_moves_keeps_its_named_chats(places):
    oc.Department("Sales", folder=places[0]).save()
    chat = made("weekly", department="Sales")
    oc.Department("Sales", folder=places[1]).save()
    assert oc.Chat("weekly", department="sales").id == chat.id


def test_a_department_has_its_chat_that_does_not_say_where_it_was_named(places):
    oc.Department("Sales", folder=places[1]).save()
    oc.Department("Ops").save()
    chat = made("weekly", department="Sales", folder=places[0])
    assert oc.Chat("weekly", department="Ops").id != chat.id
    assert oc.Chat("weekly", department="sales").id == chat.id


def test_with_no_setting_a_new_chat_points_to_such_a_namesake_too(places):
    made("report", folder=places[0])
    assert f"folder='{places[0]}'" in oc.Chat("report").notes[0]
