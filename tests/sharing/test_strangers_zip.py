"""A zip with inputs is a stranger's: its paths, links, sizes and text."""

import json
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import opencli_nb as oc
from opencli_nb.cli import main
from opencli_nb.file_changes.versions import content_id
from opencli_nb.recording import format
from tests.agents import files_in, write
from tests.commands import listing
from tests.notebooks import saved

NASTY = '"); import os #\n\n<script>x</script> [a](http://b.invalid) ![c](d) $x$ \x1b[2J'


def zip_with(*files, turn=(), **header):
    """Each file is a path, its content and its kind, and an input of the only turn."""
    listed = [
        {"path": path, "id": content_id(content), "stored": content_id(content), "kind": kind}
        for path, content, kind in files
    ]
    inputs = {file["path"]: file["id"] for file in listed}
    recorded = {"version": 3, "recorded_at": 1, "turn": {"id": "t"}, "inputs": inputs, **dict(turn)}
    header = {"version": 3, "turns": ["t"], "carried": {"files": listed}, **header}
    with zipfile.ZipFile("run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("opencli-run.json", json.dumps(header))
        archive.writestr("turns/001.json", json.dumps(recorded))
        archive.writestr("../unlisted.py", "")
        for content in {content for _, content, _ in files}:
            archive.writestr(f"inputs/{content_id(content)}", content)


def opened(*options):
    return CliRunner().invoke(main, ["open", "run.zip", "--no-lab", *options])


@pytest.mark.parametrize(
    ("files", "more", "message"),
    [
        ([("../replay.py", b"x", "file")], {}, "no recording may"),
        ([("/tmp/x", b"x", "file")], {}, "no recording may"),
        ([(".git/config", b"x", "file")], {}, "no recording may"),
        ([("a/.Claude./settings.json", b"x", "file")], {}, "no recording may"),
        ([("out", b"..", "link")], {}, "leads out of the folder"),
        ([("out", b"/tmp", "link")], {}, "leads out of the folder"),
        ([("a", b"x", "file"), ("a/b", b"y", "file")], {}, "annot"),
        ([("x" * 300, b"x", "file")], {}, "annot"),
        ([(f"{n}.bin", bytes(400), "file") for n in range(9999, 10030)], {}, "over 1 GB"),
        ([], {"carried": {"record": "../x"}}, "no recording may"),
        ([], {"packages": {"pandas\n--index-url": "1"}}, "damaged"),
        ([], {"turn": {"notebooks": [{"path": "../n.ipynb"}]}}, "no recording may"),
        ([], {"turn": {"notebooks": [{"path": "n.py"}]}}, "no notebook"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_one_is_refused_and_leaves_nothing(folder, monkeypatch, files, more, message):
    monkeypatch.setattr(format, "LARGEST_TOTAL", 12_000)
    zip_with(*files, **more)
    result = opened()
    assert result.exit_code == 1 and message in result.output
    assert listing(folder) == ["run.zip"]
    with pytest.raises(oc.ReplayError, match=message):
        oc.Run("run.zip").replay("there")
    assert not [name for name in listing(folder) if not name.startswith(("run.zip", "there"))]


def test_a_damaged_one_is_refused_before_any_turn(folder):
    later = {"path": "later.csv", "id": "1" * 40, "stored": "1" * 40}
    zip_with(carried={"files": [later]}, turn={"inputs": {"later.csv": None}})
    assert "is missing. Download it again" in opened().output
    Path("run.zip").write_bytes(Path("run.zip").read_bytes()[:-30])
    assert "was cut short. Download it again" in opened().output
    assert listing(folder) == ["run.zip"]


def test_its_text_stays_text(folder):
    carried = {"files": [], "drivers": ["<b>[a](b)*.py"], "left_out": {NASTY: NASTY}}
    turn = {"turn": {"id": "t", "prompt": NASTY}, "inputs": {NASTY: "0" * 40}}
    zip_with(title=NASTY, carried=carried, turn=turn, packages={"pandas": "0.1", "gone": "2"})
    result = opened("--into", "new")
    assert "\x1b" not in result.output
    assert "pandas 0.1 (here " in result.output and "gone 2 (not here)" in result.output
    cells = saved("new/replay.ipynb")
    assert not [c for c in cells if c.cell_type == "code" and "import os" in c.source]
    page = MarkdownIt().render(cells[0].source)
    assert "&lt;script&gt;" in page and "will not replay without" in page
    assert not [tag for tag in ("<script", "<a ", "<img", "<b>", "\x1b") if tag in page]
    assert list(oc.Run("run.zip").packages()["package"]) == ["pandas", "gone"]
    assert "is in use" in opened("--into", "new").output


def test_it_overwrites_nothing_and_puts_no_code_where_python_imports(folder, home, monkeypatch):
    zip_with(("data/a.csv", b"theirs", "file"), ("pandas.py", b"1 / 0", "file"))
    run = oc.Run("run.zip")
    monkeypatch.syspath_prepend("")
    with pytest.raises(oc.ReplayError, match=r"could run pandas\.py unasked"):
        run.replay(".")
    with pytest.raises(oc.OpencliError, match="no place for"):
        run.replay(home)
    assert listing(folder) == ["run.zip"]

    write(folder, {"used/data/a.csv": "mine"})
    with pytest.raises(oc.ReplayError, match=r"changed input: data/a\.csv"):
        run.replay("used")
    assert Path("used/data/a.csv").read_text() == "mine"
    (folder / "far").mkdir()
    (folder / "linked").mkdir()
    (folder / "linked/data").symlink_to(folder / "far")
    with pytest.raises(oc.ReplayError, match="a link"):
        run.replay("linked")
    assert not files_in(folder / "far")
