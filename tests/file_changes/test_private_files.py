import shutil
import subprocess
import zipfile

import pytest

import opencli_nb as oc
from opencli_nb.conversation.model import Change, Conversation, Step, Turn
from opencli_nb.file_changes.change_log import read_changes
from opencli_nb.file_changes.private_files import is_secret_file, mark_sharing, without_private
from opencli_nb.sharing.export import FORMATS
from opencli_nb.testing import Reply, tool_use
from tests.agents import Tools

ROWS = "name,diagnosis\nWilma Walrus,gout\n"
SETTINGS = "WAREHOUSE=atlantis\n"


def git(folder, *arguments):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(folder):
    git(folder, "init")
    (folder / ".gitignore").write_text("patients.csv\ndata/\n")
    return folder


def everything_in(path):
    if path.is_dir():
        return b"\n".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
    if path.suffix != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"\n".join(map(archive.read, archive.namelist()))


def seen(path, action="deleted", **fields):
    fields = {"diff": "@@ -1 +0,0 @@\n-row", "removed": 1, **fields}
    return Change(path=path, action=action, source="folder", **fields)


def shared(changes, folder):
    (turn,) = without_private([Turn(id="1", changes=changes)], folder)
    return [change.path for change in turn.changes if change.diff]


def marked(folder, *changes):
    mark_sharing(list(changes), folder)
    return list(changes)


def test_what_only_a_snapshot_saw_of_private_files_stays_here(model, repository, tmp_path):
    (repository / "patients.csv").write_text(ROWS)
    (repository / ".env").write_text(SETTINGS)
    (repository / "notes.txt").write_text("an ordinary line\n")
    command = "rm patients.csv notes.txt; echo PORT=1 >> .env"
    model.add(Reply(tool_use("Bash", command=command)))
    with oc.Chat(approve=lambda request: True) as chat:
        turn = chat.ask("Tidy up")
    assert "Wilma" in "".join(turn.changes["diff"])
    assert b"Wilma" in everything_in(oc.export(chat, tmp_path / "all.md", all_diffs=True).path)
    (repository / ".gitignore").unlink()
    exports = [oc.export(chat, tmp_path / f"live{suffix}") for suffix in FORMATS]
    exports.append(oc.export(chat, tmp_path / "raw.md", redact=False))
    outputs = [turn._repr_html_().encode()]
    shutil.rmtree(repository)
    exports += [oc.export(chat.session_id, tmp_path / f"saved{suffix}") for suffix in FORMATS]
    for output in [*outputs, *(everything_in(exported.path) for exported in exports)]:
        assert b"Wilma" not in output
        assert b"atlantis" not in output
        assert b"an ordinary line" in output
        assert b"Diff left out" in output
    for exported in exports:
        assert str(exported).endswith("Left out: the content of .env, patients.csv.")


def test_every_source_of_ignore_rules_counts(repository, home):
    (repository / ".git/info").mkdir(exist_ok=True)
    (repository / ".git/info/exclude").write_text("local.csv\n")
    (home / "ignore").write_text("*.dat\n")
    git(repository, "config", "--global", "core.excludesFile", "~/ignore")
    for nested in ("inner", "data/clone"):
        git(repository, "init", nested)
    (repository / "inner/.gitignore").write_text("own.csv\n")
    private = ["local.csv", "a.dat", "inner/own.csv", "data/clone/a.txt", "data/gone/ü b.csv"]
    public = ["own.csv", "inner/a.py", ":(glob)odd*", "-x"]
    assert shared(marked(repository, *map(seen, private + public)), repository) == public


def test_a_folder_inside_a_repository_follows_its_rules(repository):
    folder = repository / "part"
    folder.mkdir()
    assert shared(marked(folder, seen("patients.csv"), seen("a.py")), folder) == ["a.py"]


def test_a_file_that_is_ignored_later_stays_here_too(repository):
    changes = marked(repository, seen("a.csv"))
    assert shared(changes, repository) == ["a.csv"]
    (repository / ".gitignore").write_text("*.csv\n")
    assert shared(changes, repository) == []


def test_a_turn_that_removes_the_rules_does_not_uncover_the_files(repository):
    changes = marked(repository, seen("raw/.gitignore"), seen("raw/rows.csv"), seen("a.py"))
    assert shared(changes, repository) == ["a.py"]
    more_rules = seen(".gitignore", "changed", diff="@@ -1 +1,2 @@\n a\n+b", removed=0)
    changes = marked(repository, more_rules, seen("a.py"))
    assert shared(changes, repository) == [".gitignore", "a.py"]


def test_without_a_repository_only_new_files_are_shared(folder):
    (folder / ".gitignore").write_text("*.log\n")
    added = [seen(path, "added") for path in ("report.md", "run.log", ".env")]
    assert shared(marked(folder, seen("rows.csv"), *added), folder) == ["report.md"]


def test_nothing_is_shared_when_git_cannot_say(repository, monkeypatch):
    odd = [seen("/etc/outside"), seen("caf\\udce9.csv")]
    assert shared(marked(repository, *odd), repository) == []
    monkeypatch.setattr("git.Git.GIT_PYTHON_GIT_EXECUTABLE", "no-such-git")
    assert shared(marked(repository, seen("a.py"), seen("b.py", "added")), repository) == []


def test_a_turn_that_was_never_marked_shares_only_what_the_model_saw(repository):
    edit = Change(path=".env", action="changed", diff="@@ -1 +1 @@\n-a\n+b")
    assert shared([seen("a.py"), edit], repository) == [".env"]


def test_the_original_keeps_its_diffs(repository):
    conversation = Conversation(turns=[Turn(id="1", prompt="Go", changes=[seen(".env")])])
    assert oc.export(conversation, "a.md").files.left_out == (".env",)
    assert conversation.turns[0].changes == [seen(".env")]


def test_a_comparison_says_what_it_could_not_see(folder):
    conversation = Conversation(turns=[Turn(id="1", prompt="Go", changes=[seen(".env")])])
    run = oc.Run(oc.export(conversation, "a.zip"))
    assert run.compare(run).note[0] == "Only the line counts of .env could be compared."


def test_secret_files_are_known_by_name():
    secret = """.env app/.env.local prod.env .env.bak .Renviron id_rsa tls/server.key kaggle.json
        .streamlit/secrets.toml gcp-credentials.json ada_accessKeys.csv .aws/config api_key.txt"""
    ordinary = ".env.example environment.yml secrets.py tokenizer.json keys.csv id_rsa.pub env.py"
    assert list(filter(is_secret_file, f"{secret} {ordinary}".split())) == secret.split()


def test_copied_rows_stay_private_in_the_log_when_an_edit_comes_between(repository):
    (repository / "patients.csv").write_text(ROWS)
    tools = Tools(repository)
    commands = ["cat patients.csv > few.txt; echo x >> few.txt", "echo more >> few.txt"]
    tools.shell(commands[0])
    tools.edit("few.txt", f"{ROWS}edited\n")
    tools.shell(commands[1])
    steps = [Step(id=line, kind="tool", tool="Bash", input={"command": line}) for line in commands]
    turn = tools.finish(Turn(id="1", prompt="Go", steps=steps))
    logged = [row.change for row in read_changes()]
    with_rows = [change for change in turn.changes + logged if "+Wilma" in change.diff]
    assert [change.sharing for change in with_rows] == ["private", "private"]
