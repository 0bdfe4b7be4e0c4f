import pytest

from opencli_nb import OpencliError
from opencli_nb.config.settings import Settings, load_settings, save_settings, settings_path
from opencli_nb.saved.titles import Label, editing_labels, labels_path, load_labels
from opencli_nb.views.dashboard.settings_pane import change_setting


def write(content):
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('# mine\nmode = "ask"\nfolder = ~/work', "line 3"),
        ('mode = "ask"\nfolder = "unfinished', "line 2"),
        ("mode = “edit”", "line 1"),
        ('mode = "ask"\nmode = "edit"', "line 2"),
        ('mode = "yolo"', '`mode` must be one of "read", "plan"'),
        ('Mode = "edit"', "no setting `Mode`. Did you mean `mode`?"),
        ("colour = 1\ndashboard_days = -1", "The settings are.*`dashboard_days` must be a number"),
        ("dashboard_days = inf", "`dashboard_days`"),
        ('[prices.local]\ninput = 1\nmode = "edit"', "`prices`.*put other settings above it"),
        ("version = 2\nnew = 1", "newer opencli-nb"),
        ('mode = "edit"'.encode("utf-16"), "UTF-8"),
        pytest.param("redact = " + "[" * 5000, "has a mistake", id="nested"),
        pytest.param("#" * 1_000_001, "over 1 MB", id="huge"),
    ],
)
def test_a_mistake_is_named_and_the_file_is_left_alone(content, named):
    write(content)
    before = settings_path().read_bytes()
    for attempt in (load_settings, lambda: save_settings(mode="read")):
        with pytest.raises(OpencliError, match=named):
            attempt()
    assert settings_path().read_bytes() == before


def test_a_file_from_notepad_reads_the_same():
    write('\ufeff# mine\r\nmode = "edit"  \r\n\r\ndashboard_days = 7')
    assert load_settings() == Settings(mode="edit", dashboard_days=7)


def test_saving_keeps_comments_tables_and_a_link(tmp_path):
    write("")
    settings_path().unlink()
    settings_path().symlink_to(real := tmp_path / "dotfiles.toml")
    real.write_text('mode = "edit" # trusted\nfolder = "/a"\n\n[prices.local]\ninput = 1\n')
    save_settings(dashboard_days=7, folder=None)
    assert "# trusted" in real.read_text()
    expected = Settings(mode="edit", dashboard_days=7, prices={"local": {"input": 1}})
    assert load_settings() == expected


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("folder", "/no/such/place", "is not a folder"),
        ("folder", "~no-such-user", "is not a folder"),
        ("dashboard_days", "0", "above zero"),
        ("dashboard_days", "a week", "whole number"),
        ("claude", "/no/such/claude", "not a program"),
        ("mode", "yolo", "no mode"),
    ],
)
def test_the_pane_saves_no_bad_value(key, value, named):
    with pytest.raises(OpencliError, match=named):
        change_setting(key, value)
    assert load_settings() == Settings()


def test_labels_are_saved_only_by_a_block_that_ends_well():
    with editing_labels() as labels:
        labels["a"].title = "Mine"
        labels["b"].group = ""
    with pytest.raises(KeyboardInterrupt), editing_labels() as labels:
        labels["a"].title = "Lost"
        raise KeyboardInterrupt
    assert load_labels() == {"a": Label(title="Mine")}
    labels_path().write_text('{"version": 2}')
    with pytest.raises(OpencliError, match="newer"):
        load_labels()
