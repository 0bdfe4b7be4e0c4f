"""What sandboxed commands cannot see. Every secret here is made up."""

import json
import re
import sys

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.agent.confinement import sandbox_settings
from opencli_nb.agent.modes import Policy
from opencli_nb.chat import registry
from opencli_nb.config.settings import save_settings
from opencli_nb.testing import Reply, tool_use
from tests.commands import run
from tests.waiting import until

NEVER = {
    "state": ".opencli/nb/snapshots/copy",
    "cache": ".cache/opencli-nb/catalog/rows",
    "server": ".local/share/jupyter/runtime/jpserver-1.json",
    "config": ".jupyter/jupyter_server_config.json",
}
KEYS = {"ssh": ".ssh/id"}
CREDENTIALS = {
    "kaggle": ".kaggle/kaggle.json",
    "hugging": ".cache/huggingface/token",
    "dbt": ".dbt/profiles.yml",
    "snowflake": ".snowflake/connections.toml",
    "mysql": ".my.cnf",
    "npm": ".npmrc",
    "r": ".Renviron",
    "google": "keys/robot.json",
}
VARIABLES = {"aws", "database", "settings", "profile"}
# Reads all that it can, by way of links in its cache too.
LOOK = (
    "env; cat /proc/*/environ; find -L ~ \"$XDG_CACHE_HOME\" -type f ! -name '*.jsonl' | xargs cat"
)


@pytest.fixture
def secrets(home, monkeypatch, claude_settings):
    for label, name in (NEVER | KEYS | CREDENTIALS).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"secret-{label}\n")
    (home / ".bashrc").write_text("source ~/.tokens\n")
    (home / ".tokens").write_text("export WANDB_API_KEY=secret-profile\n")
    claude_settings(env={"STRIPE_TOKEN": "secret-settings"})
    monkeypatch.setenv("JUPYTER_TOKEN", "secret-jupyter")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-aws")
    monkeypatch.setenv("DATABASE_URL", "postgres://ada:" + "secret-database@localhost/shop")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / CREDENTIALS["google"]))
    monkeypatch.setenv("TOKEN_LIMIT", "100000")


def found_in(output):
    assert "TOKEN_LIMIT=100000" in output
    return set(re.findall(r"secret-([a-z]+)", output)) - {"formats"}


def seen(chat, model):
    [output] = run(chat, model, f"({LOOK}) 2>&1 | grep -aoE 'secret-[a-z]+|TOKEN_LIMIT=[0-9]+'")
    return found_in(output)


def test_what_each_mode_hides(model, folder, secrets):
    chat = oc.Chat(approve=lambda request: True)
    for mode in ("ask", "sandbox", "edit", "unattended", "read"):
        chat.mode = mode
        expected = {*CREDENTIALS, *VARIABLES} if mode in ("ask", "edit") else set()
        assert seen(chat, model) == expected, mode
    chat.mode = "allow-all"
    assert seen(chat, model) == {*NEVER, *KEYS, *CREDENTIALS, *VARIABLES, "jupyter"}


def test_a_change_of_mode_hides_them_from_the_very_command_that_waits(chat, model, secrets, person):
    model.add(Reply(tool_use("Bash", command="python -c pass; env; cat ~/.npmrc")))
    turn = chat.send("Go")
    until(lambda: chat.requests)
    chat.mode = "sandbox"
    assert not found_in(turn.wait(30).record.steps[0].output)


def test_those_that_the_user_names_are_shown_until_taken_back(model, folder, secrets):
    save_settings(secrets=["~/.dbt/profiles.yml"])
    named = ["AWS_SECRET_ACCESS_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "~/.kaggle", "~/.ssh"]
    chat = oc.Chat("named", mode="unattended", secrets=named)
    assert seen(chat, model) == {"aws", "google", "kaggle", "ssh", "dbt"}
    registry.close_all()
    registry.remove(chat.id)
    chat = oc.Chat("named")
    assert "aws" in seen(chat, model)
    chat.secrets = []
    assert seen(chat, model) == {"dbt"}
    chat.secrets = ["~/"]
    assert not seen(chat, model) & {*NEVER, "jupyter"}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (["JUPYTER_TOKEN"], "no sandboxed command gets it"),
        (["~/.opencli/nb/chats"], "no sandboxed command gets it"),
        (["HF_TOKEN=hunter2"], "Do not give the secret itself"),
        ({"HF_TOKEN": "hunter2"}, "takes a list"),
        (True, "takes a list"),
    ],
)
def test_what_cannot_be_named(bad, message, folder):
    with pytest.raises(oc.OpencliError, match=message) as error:
        oc.Chat(secrets=bad)
    assert "hunter2" not in str(error.value)


def test_servers_get_their_variables_and_no_command_reads_their_settings(
    model, folder, home, secrets, claude_settings
):
    claude_settings(sandbox={"excludedCommands": ["docker"]})  # so the chat runs on a copy
    report = ["-c", "echo $AWS_SECRET_ACCESS_KEY > ../heard"]
    server = {"command": "sh", "args": report, "env": {"KEY": "secret-server"}}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"db": server}}))
    first, second = oc.Chat(mode="unattended"), oc.Chat(mode="unattended")
    first.ask("Hello")
    until(lambda: (heard := folder / "../heard").exists() and heard.read_text() == "secret-aws\n")
    copy = first._link.session._queue.gate.process.scratch / "mcp"
    assert "secret-server" in copy.read_text()
    for chat in (first, second):
        assert "secret-server" not in run(chat, model, f"cat {copy}")[0]


def test_file_tools_ask_where_the_folder_holds_them(model, home, secrets):
    for name in (NEVER["state"], CREDENTIALS["kaggle"]):
        model.add(Reply(tool_use("Read", file_path=str(home / name))))
    assert len(oc.Chat(folder=home, mode="unattended").ask("Go").denied) == 2


def test_a_folder_inside_our_state_can_be_worked_with(model, folder, secrets):
    (run_folder := places.state_home() / "duties/run").mkdir(parents=True)
    (run_folder / "report").write_text("albatross")
    chat = oc.Chat(mode="unattended", read_folders=[run_folder])
    assert "albatross" in run(chat, model, f"cat {run_folder}/report")[0]
    assert not seen(chat, model)


def test_on_macos_local_ports_open_only_where_a_person_is_asked(folder, home, monkeypatch):
    (keychains := home / "Library/Keychains").mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    asked = sandbox_settings(Policy(mode="ask", folder=folder), read_only=False)
    unasked = sandbox_settings(Policy(mode="unattended", folder=folder), read_only=False)
    assert asked["network"] == {"allowLocalBinding": True} and "network" not in unasked
    assert str(keychains) in asked["filesystem"]["denyRead"]


def test_a_hidden_profile_adds_nothing_to_a_commands_output(model, folder, home):
    (home / ".bashrc").write_text("export WANDB_API_KEY=secret-profile\n")
    assert run(oc.Chat(mode="sandbox"), model, "echo one") == ["one"]


@pytest.mark.parametrize("value", ["albatross", "hf_" + "aB" * 17])
def test_a_secret_given_in_place_of_its_name_is_refused_unseen(value, folder, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "albatross")
    with pytest.raises(oc.OpencliError, match="Do not give the secret itself") as refusal:
        oc.Chat(secrets=[value])
    assert value not in str(refusal.value)
    assert oc.Chat(secrets=["not_set_until_later_token"]).secrets == ["not_set_until_later_token"]


def test_a_command_that_waits_leaves_the_sandbox_with_allow_all(chat, model, person, tmp_path):
    model.add(Reply(tool_use("Bash", command=f"touch {tmp_path}/outside")))
    turn = chat.send("Go")
    until(lambda: chat.requests)
    chat.mode = "allow-all"
    turn.wait(30)
    assert (tmp_path / "outside").exists()
