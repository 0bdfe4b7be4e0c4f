import os
import shutil
import time

import pytest

import opencli_nb as oc
from opencli_nb.config.settings import save_settings
from opencli_nb.transcripts.locate import archive_home
from tests.transcript_lines import Transcript


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_the_tables_include_the_archive_once_and_it_can_be_restored(log, config):
    log.turn().subagent("new").turn()
    log.subagent("old", folder="").turn()
    (tasks := config / "tasks" / log.session_id).mkdir(parents=True)
    (tasks / "1.json").write_text("{}")
    os.utime(log.path, (0, 0))
    files, usage = contents(config), oc.usage()
    assert oc.archive().files == 4
    assert oc.archive().files == 0
    assert archive_home().stat().st_mode & 0o077 == 0
    assert contents(config) == files and oc.usage().equals(usage)
    shutil.rmtree(config)
    assert oc.usage().equals(usage)
    assert oc.show("aaaa").turns[0].text == "Done."
    assert oc.restore(oc.sessions()) == log.path
    assert contents(config) == files and oc.usage().equals(usage)
    assert log.path.stat().st_mtime > time.time() - 3600


def test_only_what_is_new_is_copied(log):
    size = log.turn().path.stat().st_size
    oc.archive()
    log.turn()
    assert oc.archive().bytes == log.path.stat().st_size - size
    log.path.unlink()
    assert oc.sessions().prompts[0] == 2


def test_a_rewritten_transcript_does_not_wipe_its_copy(log):
    log.turn("Precious").turn("Also")
    oc.archive()
    log.path.write_bytes(b"")
    log.turn("Fresh")
    with pytest.raises(oc.OpencliError, match="exists and differs"):
        oc.restore("aaaa")
    oc.archive()
    log.path.unlink()
    assert list(oc.messages().query("kind == 'prompt'").text) == ["Precious", "Also", "Fresh"]


def test_the_setting_archives_by_itself(log, config):
    log.turn()
    oc.sessions()
    assert not archive_home().exists()
    save_settings(archive=True)
    oc.sessions()
    Transcript(config, "later").turn()
    oc.usage()
    shutil.rmtree(config)
    assert len(oc.sessions()) == 2


def test_each_config_directory_has_its_own_archive(log, tmp_path):
    log.turn()
    other = Transcript(tmp_path / "work", "other").turn()
    oc.archive(), oc.Catalog(other.home).archive()
    other.path.unlink()
    assert list(oc.sessions().session_id) == ["aaaa-1"]
    assert oc.Catalog(other.home).restore("oth") == other.path


def test_links_are_not_followed_and_a_failure_is_reported(log, config, tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    (beside := log.turn().path.with_suffix("")).mkdir()
    (beside / "link").symlink_to(secret)
    blocked = Transcript(config, "blocked", "/work/lab").turn()
    (archive_home() / "projects").mkdir(parents=True)
    (archive_home() / "projects/-work-lab").touch()
    report = oc.archive()
    assert (report.files, list(report.failed)) == (1, [str(blocked.path)])
    assert b"private" not in contents(archive_home()).values()


def test_a_newer_archive_is_refused(log):
    log.turn()
    with pytest.raises(oc.OpencliError, match="Nothing has been archived"):
        oc.restore("aaaa")
    oc.archive()
    (archive_home() / "archive.json").write_text('{"version": 99}')
    for action in (oc.archive, oc.sessions, lambda: oc.restore("aaaa")):
        with pytest.raises(oc.OpencliError, match="newer"):
            action()
