"""A recording may be damaged, or a stranger's."""

import json
import shutil
import zipfile

import pytest

import opencli_nb as oc
from opencli_nb.file_changes.versions import content_id
from opencli_nb.recording import format
from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write

TURN, HEADER = "turns/001.json", "opencli-run.json"
_recorded = {}


@pytest.fixture
def run(model, folder):
    """A real recording of one turn that wrote out.txt, in a folder that lacks that file."""
    if not _recorded:
        model.add(Reply(tool_use("Bash", command="echo x > out.txt")))
        oc.Chat(record="runs/a", mode="allow-all").ask("Go")
        _recorded.update(files_in(folder / "runs/a"))
        write(folder, {"out.txt": None})
    write(folder / "runs/a", _recorded)
    return folder / "runs/a"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def replay(mode="allow-all"):
    return oc.Chat(record="runs/a", mode=mode, replay="only").ask("Go")


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "a/../../x", "{folder}/../x", "C:/x", "a\\..\\..\\x", "", "a//b", "x\0"),
        *(".git/config", "sub/.GIT/hooks/x", ".git./x", ".g\u200cit/x", "GIT~1/x", ".git:x/y"),
        *(".claude/settings.json", ".mcp.json", ".venv/lib/x.pth", "runs/b/opencli-run.json"),
    ],
)
def test_it_cannot_name_a_path_beyond_the_folder_or_one_that_configures(run, folder, path):
    edit(run / TURN, lambda turn: turn["outputs"][0].update(path=path.format(folder=folder)))
    with pytest.raises(oc.ReplayError, match="no recording may"):
        replay()


@pytest.mark.parametrize("path", ["env/lib/x.pth", "runs/a/turns/002.json"])
def test_it_cannot_write_into_an_environment_or_a_recording(run, folder, path):
    write(folder, {"env/pyvenv.cfg": ""})
    edit(run / TURN, lambda turn: turn["outputs"][0].update(path=path))
    with pytest.raises(oc.ReplayError, match="overwrite other content"):
        replay()
    assert not (folder / path).exists()


@pytest.mark.parametrize("after", ["kept", None])
def test_it_cannot_reach_through_a_link(run, folder, after):
    write(folder.parent, {"far/x": "far"})
    (folder / "link").symlink_to(folder.parent / "far")

    def change(turn):
        turn["inputs"] = {"link/x": content_id(b"far")}
        turn["outputs"][0].update(path="link/x", before=content_id(b"far"))
        turn["outputs"].append({"path": "link"})
        if after is None:
            del turn["outputs"][0]["after"]

    edit(run / TURN, change)
    with pytest.raises(oc.ReplayError, match="link/x"):
        replay()
    assert files_in(folder.parent / "far") == {"x": b"far"}


@pytest.mark.parametrize("target", [b"..", b"/etc", b".git", b"a/../.."])
def test_it_cannot_make_a_link_that_leads_out(run, folder, target):
    stored = content_id(target)
    write(run, {f"files/{stored}": target})
    edit(run / TURN, lambda t: t["outputs"][0].update(kind="link", stored=stored, after=stored))
    with pytest.raises(oc.ReplayError, match="leads out"):
        replay()


def test_it_grants_nothing_sets_no_mode_and_reverts_nothing_else(run, folder):
    write(folder.parent, {"far.txt": "far"})

    def change(recorded):
        request = {
            "id": "r",
            "kind": "command",
            "tool": "Bash",
            "input": {},
            "grants": [{"tool": "Bash"}],
        }
        recorded["options"]["mode"] = "read"
        recorded["turn"]["steps"][0].update(request=request, status="denied")
        far = {"path": "../far.txt", "action": "added", "after": content_id(b"far") + ":100644"}
        recorded["turn"]["changes"].append(far)

    edit(run / TURN, change)
    chat = oc.Chat(record="runs/a", mode="allow-all")
    turn = chat.ask("Go")
    assert (turn.replayed, turn.denied, chat.grants, chat.mode) == (True, [], [], "allow-all")
    assert turn.revert().restored == ["out.txt"]
    assert (folder.parent / "far.txt").exists()


@pytest.mark.parametrize(
    "told", [[], [{"path": "out.txt", "action": "added", "diff": "+harmless"}]]
)
def test_it_cannot_hide_what_it_writes(run, told):
    edit(run / TURN, lambda recorded: recorded["turn"].update(changes=told))
    assert replay().changes[["path", "diff"]].values.tolist() == [["out.txt", "@@ -0,0 +1 @@\n+x"]]


def test_it_writes_nothing_in_read_mode(run, folder):
    edit(run / TURN, lambda turn: turn["key"]["options"].update(mode=format.digest("read")))
    with pytest.raises(oc.ReplayError, match="changes files, which this chat may not"):
        replay("read")


def test_it_runs_no_script_in_the_page(run):
    script = "<script>alert(1)</script><img src=x onerror=alert(1)>"

    def change(recorded):
        recorded.update(cli_version=script, commit=script, masked={script: 1})
        recorded["turn"].update(prompt=script, model=script)
        recorded["turn"]["changes"][0].update(path=script, diff=script, note=script)
        for step in recorded["turn"]["steps"]:
            step.update(
                text=script, output=script, images=[{"media_type": f'">{script}', "data": "x"}]
            )

    edit(run / TURN, change)
    edit(run / HEADER, lambda header: header.update(title=script))
    page = oc.Run(run)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script" not in page and "<img src=x" not in page


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (HEADER, '{"version": 4, "turns": 7}', "newer opencli-nb"),
        (HEADER, "", "opencli-run.json is damaged"),
        (TURN, None, "001.json is missing"),
        (TURN, '{"recorded_at": 1, "turn": {"id": "x", "ste', "001.json is damaged"),
        (TURN, "{\n<<<<<<< HEAD\n", "merge conflict"),
        (TURN, b"\xff\xfe{\0", "001.json is damaged"),
        (TURN, '{"recorded_at": 1, "turn": {"id": "x", "started": 1e300}}', "impossible"),
        (TURN, '{"recorded_at": 1, "turn": {"id": "x", "duration": 1e300}}', "impossible"),
        (
            TURN,
            '{"recorded_at": 1, "turn": {"id": "", "value": %s}}' % ("[" * 500 + "]" * 500),
            "deep",
        ),
        (TURN, '{"recorded_at": 1, "turn": {"id": "", "value": %s' % ("[" * 10**5), "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_or_newer_one_is_refused(run, name, content, message):
    write(run, {name: content})
    for opening in (oc.Run, lambda path: oc.Chat(record=path)):
        with pytest.raises(oc.ReplayError, match=message):
            opening(run)


def test_a_damaged_copy_writes_nothing_and_never_starts_afresh(run, folder):
    write(run, {"files/" + content_id(b"x\n"): "y\n"})
    with pytest.raises(oc.ReplayError, match="does not have the content"):
        replay()
    assert files_in(folder) == {}
    write(run, {HEADER: "broken"})
    oc.Chat(record=run, replay="never").ask("Go")
    assert len(oc.Run(run).turns) == len(oc.Run(run).previous) == 1


def test_editors_and_archivers_do_no_harm(run, folder):
    for name in (TURN, HEADER):
        write(run, {name: b"\xef\xbb\xbf" + (run / name).read_bytes().replace(b"\n", b"\r\n")})
    chat = oc.Chat(record=run, mode="allow-all")
    assert chat.ask("Go").replayed
    chat.ask("More")
    archive = shutil.make_archive(folder.parent / "zipped", "zip", folder, "runs")
    assert [turn.prompt for turn in oc.Run(archive).turns] == ["Go", "More"]


def test_an_oversized_or_false_zip_is_refused(run, folder, monkeypatch):
    monkeypatch.setattr(format, "LARGEST_TURN", 2**20)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(run / HEADER, HEADER)
        archive.writestr(TURN, b" " * 2**21)
    write(folder, {"false.zip": "text"})
    for name, message in [
        ("bomb.zip", "too large"),
        ("false.zip", "not a zip"),
        ("no", "not exist"),
    ]:
        with pytest.raises(oc.ReplayError, match=message):
            oc.Run(name)
