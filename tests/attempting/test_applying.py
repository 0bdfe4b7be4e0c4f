"""Apply, its revert, and discarding."""

import json
import shutil

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.attempting import discarding
from opencli_nb.attempting.records import record_path
from opencli_nb.cells.labs import Lab
from opencli_nb.file_changes import restoring
from tests.agents import write
from tests.attempts import LINES, copies_of, git, repository, shell, state_of


@pytest.fixture
def tries(folder):
    repository(folder, {"a": LINES, "b": LINES, "old/c": "c", ".gitignore": "data", "data/x": "1"})
    return copies_of(folder, 2)


def test_apply_changes_only_files_and_revert_takes_it_back(folder, tries):
    before = state_of(folder)
    shell(tries[1].folder, "echo more >> a; rm b; mv old new; chmod +x a; ln -s a link")
    assert tries[1].apply().applied == ["a", "b", "link", "new/c"]
    assert git(folder, "diff --cached") == ""
    assert not (folder / "old").exists()
    assert list(tries.frame["applied"]) == [False, True]
    assert "Nothing to apply" in repr(tries[1].apply())
    assert tries[1].revert().restored == ["a", "b", "link", "new/c"]
    assert state_of(folder) == before
    assert not tries.frame["applied"].any()


def test_it_merges_with_a_folder_that_has_moved_on(folder, tries):
    write(tries[0].folder, {"a": LINES.replace("line 1\n", "theirs\n")})
    write(folder, {"a": LINES.replace("line 18\n", "mine\n"), "b": "mine"})
    git(folder, "commit -qam moved")
    before = state_of(folder)
    assert tries[0].apply().merged == ["a"]
    merged = LINES.replace("line 1\n", "theirs\n").replace("line 18\n", "mine\n")
    assert (folder / "a").read_text() == merged
    tries[0].revert()
    assert state_of(folder) == before


def test_what_was_put_back_by_hand_can_be_applied_again(folder, tries):
    for command in ("echo 1 >> a; echo new > new", "echo 2 >> a; mv b moved"):
        shell(tries[0].folder, command)
        tries[0].apply()
    applied = state_of(folder, with_git=False)
    git(folder, "stash -u")
    assert not tries.frame["applied"].any() and not oc.kept_attempts()["applied"].any()
    with pytest.raises(oc.OpencliError, match="not applied"):
        tries.discard()
    git(folder, "stash pop")
    assert tries.frame["applied"][0]
    git(folder, "restore .")
    assert tries[0].apply().applied == ["a", "b"]
    assert state_of(folder, with_git=False) == applied
    shell(folder, "echo mine >> a")
    assert tries[0].apply().applied == []


def test_a_change_that_two_attempts_share_comes_with_either(folder, tries):
    for attempt in tries:
        write(attempt.folder, {"a": "mended", f"only-{attempt.number}": "1"})
        attempt.apply()
    tries[0].revert()
    assert tries[1].apply().applied == ["a"]


def test_a_copy_with_work_in_its_stash_or_on_another_branch_is_not_discarded(tries):
    for attempt in tries:
        git(attempt.folder, "checkout -qb side")
        write(attempt.folder, {"a": "work"})
    git(tries[0].folder, "stash")
    git(tries[1].folder, "commit -qam work")
    for attempt in tries:
        git(attempt.folder, "checkout -q main")
    with pytest.raises(oc.OpencliError, match=r"0 has work in its stash.*1 .* the branch side"):
        tries.discard()
    git(tries[1].folder, "merge -q side")
    tries[1].apply()
    tries[1].discard()


def test_a_conflict_changes_nothing_and_names_the_files(folder, tries):
    write(tries[0].folder, {"a": "theirs", "b": None, "fine": "1", "both": b"\0theirs"})
    write(folder, {"a": "mine", "b": "mine", "both": b"\0mine"})
    before = state_of(folder)
    with pytest.raises(oc.ApplyError, match="a, b, both") as caught:
        tries[0].apply()
    assert caught.value.conflicts == ["a", "b", "both"]
    assert state_of(folder) == before
    assert tries[0].apply(overwrite=True).overwritten == ["a", "b", "both"]
    tries[0].revert()
    assert state_of(folder) == before


def test_a_replaced_link_never_overwrites_ignored_data_unasked(folder, tries):
    shell(tries[0].folder, "rm data; mkdir data; echo 2 > data/x; echo 2 > data/y")
    with pytest.raises(oc.ApplyError, match="data/x"):
        tries[0].apply()
    shell(tries[0].folder, "rm data/x")
    assert tries[0].apply().applied == ["data/y"]
    assert (folder / "data/x").read_text() == "1"


def test_nothing_is_written_through_a_link(folder, tries, tmp_path):
    write(tries[0].folder, {"out/new": "1", "a": "1"})
    (tmp_path / "elsewhere").mkdir()
    (folder / "out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(oc.ApplyError, match="in the way of out"):
        tries[0].apply()
    assert not list((tmp_path / "elsewhere").iterdir()) and (folder / "a").read_text() == LINES


def test_a_write_that_fails_leaves_nothing_applied(folder, tries, monkeypatch):
    write(tries[0].folder, {"a": "new", "b": "new"})
    before = state_of(folder)
    write_file = restoring.write_file

    def full_at_b(path, *rest):
        if path.name == "b":
            raise OSError(28, "No space left on device")
        write_file(path, *rest)

    monkeypatch.setattr(restoring, "write_file", full_at_b)
    with pytest.raises(oc.ApplyError, match="b could not be written: no space"):
        tries[0].apply()
    assert state_of(folder) == before and not tries.frame["applied"].any()


def test_a_second_apply_brings_only_what_is_new(folder, tries):
    write(tries[0].folder, {"a": "first\n", "b": "first\n", "made": "1"})
    tries[0].apply()
    write(folder, {"b": "mine\n"})
    write(tries[0].folder, {"a": "second\n", "made": None})
    assert tries[0].apply().applied == ["a", "made"]
    assert (folder / "b").read_text() == "mine\n"
    assert tries[0].revert().restored == ["a", "made"]
    with pytest.raises(oc.RevertError, match="Changed since this apply: b"):
        tries[0].revert()
    assert tries[0].revert("a").restored == ["a"]
    assert tries[0].apply().applied == ["a", "made"]


def test_a_file_too_large_for_the_store_is_applied_and_reverted(folder, tries):
    shell(tries[0].folder, "truncate -s 51M model.bin")
    write(tries[1].folder, {"a": "1"})
    tries[1].apply()
    with pytest.raises(oc.OpencliError, match=r"only copy of model\.bin"):
        tries.discard()
    tries[0].apply()
    tries.discard()
    assert (folder / "model.bin").stat().st_size == 51 * 2**20
    tries[0].revert()
    assert not (folder / "model.bin").exists()


def test_nothing_is_written_behind_unsaved_work(folder, tries):
    write(tries[0].folder, {"a": "new", "b": "new"})
    Lab(socket="none", unsaved=[str(folder / "b")]).announce()
    with pytest.raises(oc.ApplyError, match="unsaved work: b"):
        tries[0].apply()
    Lab(socket="none").announce()
    tries[0].apply()
    Lab(socket="none", unsaved=[str(folder / "b")]).announce()
    with pytest.raises(oc.RevertError, match="unsaved work: b"):
        tries[0].revert()


def test_unapplied_work_is_not_discarded_unasked(folder, tries):
    for attempt in tries:
        write(attempt.folder, {"a": f"by {attempt.number}"})
    with pytest.raises(oc.OpencliError, match=r"not applied: a.*force=True"):
        tries.discard()
    tries[1].apply()
    write(tries[1].folder, {"later": "1"})
    with pytest.raises(oc.OpencliError, match="Attempt 1 has work that is not applied: later"):
        tries.discard()
    assert tries[0].folder.exists()
    tries[1].apply()
    tries.discard()
    assert not tries[0].folder.exists() and not tries[1].folder.exists()


def test_after_discarding_one_can_still_choose_another_for_a_while(folder, tries, monkeypatch):
    for attempt in tries:
        write(attempt.folder, {"a": f"by {attempt.number}"})
    tries[1].apply()
    tries.discard()
    shutil.rmtree(places.state_home() / "snapshots")
    tries[1].revert()
    assert (folder / "a").read_text() == LINES
    assert tries[0].changes["removed"].sum() == 20
    tries[0].apply()
    assert (folder / "a").read_text() == "by 0"

    with_a_copy = copies_of(folder)
    monkeypatch.setattr(discarding, "DAYS_KEPT", -1)
    discarding.forget_expired()
    assert list(oc.kept_attempts()["id"]) == [with_a_copy.id]


def test_a_copy_that_was_deleted_by_hand_is_not_taken_for_deletions(folder, tries):
    shutil.rmtree(tries[0].folder)
    with pytest.raises(oc.OpencliError, match="is gone"):
        tries[0].apply()
    assert "is gone" in tries.frame["error"][0]
    tries.discard()


def test_a_newer_record_is_refused(tries):
    path = record_path(tries.id)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(oc.OpencliError, match="newer opencli-nb"):
        oc.load_attempts(tries.id)
