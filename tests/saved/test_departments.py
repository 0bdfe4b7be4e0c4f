import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import opencli_nb as oc
from opencli_nb.saved.departments import departments, departments_path, load_department
from opencli_nb.testing import Reply, tool_use


def test_a_department_gets_a_folder_in_the_workspace(home):
    oc.Department("R&D 2").save()
    assert load_department("r&d 2").folder == home / ".opencli/workspace/R&D 2"
    assert (home / ".opencli/workspace/R&D 2").is_dir()


def test_saving_again_changes_only_what_is_given(folder):
    oc.Department("Sales", "Be brief.", "books", "edit").save()
    oc.Department("sales", "Be kind.").save()
    assert departments() == [oc.Department("Sales", "Be kind.", folder / "books", "edit")]
    cleared = oc.Department("Sales", "", mode="").save()
    assert (cleared.instructions, cleared.mode, cleared.folder) == ("", None, folder / "books")


@pytest.mark.parametrize("name", ["財務", "बिक्री", "Büro", "C++"])
def test_names_in_any_script(name):
    assert oc.Department(name).save().folder.name == name


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", ".hidden", "x" * 61, "a\nb", None])
def test_a_name_cannot_lead_elsewhere(name):
    with pytest.raises(oc.OpencliError, match="cannot name a department"):
        oc.Department(name)


def test_mistakes_are_named_and_store_nothing(folder):
    (folder / "file").touch()
    with pytest.raises(oc.OpencliError, match="unattended"):
        oc.Department("A", mode="yolo").save()
    with pytest.raises(oc.OpencliError, match="as a folder"):
        oc.Department("A", folder="file").save()
    with pytest.raises(oc.OpencliError, match="must be text"):
        oc.Department("A", instructions=["a"]).save()
    with pytest.raises(oc.OpencliError, match="No department is called 'A'"):
        load_department("A")


def test_a_newer_file_is_refused_and_kept():
    oc.Department("A").save()
    departments_path().write_text(newer := json.dumps({"version": 2, "other": []}))
    with pytest.raises(oc.OpencliError, match="newer opencli-nb"):
        oc.Department("B").save()
    assert departments_path().read_text() == newer


def test_saves_at_the_same_time_lose_none():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: oc.Department(f"D{n}").save(), range(16)))
    assert len(departments()) == 16


def test_removing_keeps_the_folder_and_waits_for_its_duties():
    sales = oc.Department("Sales").save()
    duty = oc.Duty("count", "Count.", department=sales, schedule="daily").save()
    with pytest.raises(oc.OpencliError, match="still has duties: count"):
        sales.remove()
    duty.remove()
    sales.remove()
    assert departments() == []
    assert sales.folder.is_dir()


def test_a_named_chat_is_a_standing_job_with_the_current_instructions(model, folder):
    sales = oc.Department("Sales", "Answer in haiku.", mode="edit").save()
    model.add(Reply(tool_use("Write", file_path=str(sales.folder / "a.txt"), content="a")))
    chat = oc.Chat("weekly", department="Sales")
    chat.ask("Remember the number 4711.")
    assert (chat.folder, chat.mode) == (sales.folder, "edit")
    assert (sales.folder / "a.txt").exists()
    assert "Answer in haiku." in model.requests[-1].system

    oc.Department("Sales", "Answer in prose.").save()
    oc.Chat("weekly", department="Sales").ask("And now?")
    assert "Answer in prose." in model.requests[-1].system
    assert "in haiku" not in model.requests[-1].system
    assert "4711" in json.dumps(model.requests[-1].body["messages"])


def test_a_tilde_that_names_no_user_is_part_of_the_folders_name(folder):
    assert oc.Department("Data", folder="~no-such-user").folder == folder / "~no-such-user"
