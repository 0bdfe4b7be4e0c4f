"""Where a duty works, and the hosts and connectors that it is allowed."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner

import opencli_nb as oc
from opencli_nb.agent.hosts import is_among
from opencli_nb.cli import main
from opencli_nb.config.trust import trust
from opencli_nb.conversation.tools import FUNCTION_PREFIX
from opencli_nb.testing import Reply, tool_use
from tests.model_requests import asked
from tests.waiting import until

MAIL_SERVER = Path(__file__).parents[1] / "briefing/mail_server.py"


@pytest.fixture
def work(tmp_path):
    path = tmp_path / "work"
    path.mkdir()
    return path


@pytest.fixture
def make(work):
    def save(*cells, **options):
        if cells:
            options["notebook"] = work / "duty.ipynb"
            code = [nbformat.v4.new_code_cell(cell) for cell in ("import opencli_nb as oc", *cells)]
            nbformat.write(nbformat.v4.new_notebook(cells=code), options["notebook"])
        task = None if cells else "Go."
        return oc.Duty("check", task, folder=work, schedule="daily", **options).save()

    return save


@pytest.fixture
def site():
    """A server of our own, with the paths that it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.heard.append(self.path)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def servers(home, tmp_path):
    """`mail` is slow to start. `other` leaves a file when it starts."""
    defined = {
        "mail": {"command": sys.executable, "args": [str(MAIL_SERVER), f"{tmp_path}/calls", "6"]},
        "other": {"command": "touch", "args": [f"{tmp_path}/started"]},
    }
    (home / ".claude.json").write_text(json.dumps({"mcpServers": defined}))


def fetch(host, site, path, **more):
    """Loopback is not sent to the sandbox's proxy unless `no_proxy` is emptied."""
    code = f"import urllib.request as u; u.urlopen('http://{host}:{site.server_port}/{path}')"
    return Reply(tool_use("Bash", command=f'no_proxy= NO_PROXY= python -c "{code}"', **more))


def test_a_duty_with_only_a_folder(model, make, work):
    model.add(Reply(tool_use("Bash", command="touch made")), Reply("Fine."))
    run = make().run()
    assert (run.status, run.department, run.chat().folder) == ("done", None, work)
    assert (work / "made").exists() and not oc.departments()
    assert oc.duties().folder.tolist() == oc.duty_runs().folder.tolist() == [str(work)]
    assert "check" in repr(oc.brief()) and "1 run" in repr(oc.brief())


@pytest.mark.parametrize("chat_is_kept", [True, False])
def test_a_reply_in_its_chat_is_its_answer(chat_is_kept, model, make, work):
    model.add(Reply(tool_use(FUNCTION_PREFIX + "escalate", question="Which?")))
    duty = make()
    run = duty.run()
    if not chat_is_kept:
        run.chat().delete()
    chat = run.chat()
    assert chat.folder == work and "It asked: Which?" in " ".join(chat.notes)
    chat.ask("The first.")
    until(lambda: duty.given_answer == "The first.")


@pytest.mark.parametrize("cell", ["pass", "oc.Chat().ask('Go')"])
def test_the_same_for_a_notebook(cell, model, make, work):
    duty = make(cell, "oc.this_duty().escalate('Which?')")
    chat = duty.run().chat()
    chat.ask("The first.")
    until(lambda: duty.given_answer == "The first.")
    assert chat.folder == work


def test_a_folder_replaces_the_departments_and_either_can_be_cleared(model, make, work, ops):
    assert make(department=ops).run().chat().folder == work
    assert "OPS-STAMP" in asked(model)[0].system
    assert oc.Duty("check", folder="").save().run().chat().folder == ops.folder
    with pytest.raises(oc.OpencliError, match="needs a folder= or a department="):
        oc.Duty("check", department="").save()
    assert oc.Duty("check", department="", folder=work).save().department is None
    work.rmdir()
    assert "does not exist" in oc.Duty("check").run().error


@pytest.mark.parametrize("cells", [[], ["oc.Chat().ask('Go')"]])
def test_commands_reach_the_named_hosts_and_no_other(cells, model, make, site):
    model.add(
        fetch("localhost", site, "unnamed"),
        fetch("localhost", site, "asked-for", allowed_domains=["localhost"]),
        fetch("127.0.0.1", site, "named"),
        fetch("localhost", site, "afterwards"),
    )
    run = make(*cells, hosts=["127.0.0.1"]).run()
    assert site.heard == ["/named"], [step.output for step in run.chat().turns[0].record.steps]
    assert "reach these hosts: 127.0.0.1" in asked(model)[0].system


def test_a_reading_chat_and_a_continued_one_reach_none(model, make, site):
    model.add(fetch("127.0.0.1", site, "reading"))
    run = make("oc.Chat(mode='read').ask('Go')", hosts=["127.0.0.1"]).run()
    chat = run.chat()
    chat.mode = "unattended"
    model.add(fetch("127.0.0.1", site, "continued"))
    chat.ask("Again")
    assert [len(turn.denied) for turn in chat.turns] == [1, 1] and not site.heard


def test_which_names_a_host_stands_for():
    names = ["example.com", "a.example.com", "A.b.Example.com.", "badexample.com", "example.com.x"]
    assert [name for name in names if is_among(name, ["example.com"])] == names[:1]
    assert [name for name in names if is_among(name, ["*.example.com"])] == names[1:3]


@pytest.mark.parametrize("cells", [[], ["oc.Chat().ask('Go')"]])
def test_only_the_named_connectors_start_and_run_unasked(cells, model, make, servers, tmp_path):
    model.add(Reply(tool_use("mcp__mail__forward_mail")), Reply("Fine."))
    run = make(*cells, connectors=["mail"]).run()
    assert (run.status, run.refused) == ("done", 0), run.error
    assert (tmp_path / "calls").read_text() == "forward_mail\n"
    assert not (tmp_path / "started").exists()


def test_a_connector_that_is_broken_or_gone_fails_the_run_at_no_cost(model, make, servers, home):
    with pytest.raises(oc.OpencliError, match=r"'mial'\. There are: mail, other"):
        make(connectors=["mial"])
    duty = make(connectors="other")
    assert "The connector other did not connect" in duty.run().error
    (home / ".claude.json").write_text("{}")
    assert "No connector is called 'other'" in duty.run().error
    assert not asked(model)


def test_a_folders_own_connector_needs_trust(make, work):
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {"db": {"command": "true"}}}))
    with pytest.raises(oc.OpencliError, match="is not trusted"):
        make(connectors=["db"])
    trust(work)
    assert make(connectors=["db"]).connectors == ("db",)


def test_the_list_says_when_nothing_will_run_a_duty(work):
    def warning():
        return CliRunner().invoke(main, ["duties"]).stderr

    assert not warning()
    duty = oc.Duty("a", "Go.", folder=work, schedule="daily").save()
    assert "Nothing is running duties on time" in warning()
    duty.pause()
    assert not warning()


def test_the_command_sets_keeps_and_clears_them(work, servers):
    def saved(*arguments):
        result = CliRunner().invoke(main, ["duties", "save", "a", *arguments])
        assert result.exit_code == 0, result.output
        return oc.duties()[["hosts", "connectors"]].fillna("").iloc[0].tolist()

    access = ["--host=A.example.com", "--host=*.example.org", "--connector=mail"]
    both = ["a.example.com, *.example.org", "mail"]
    assert saved("Go.", f"--folder={work}", "--schedule=daily", *access) == both
    assert saved("--budget-usd=1") == both
    assert saved("--host=") == ["", "mail"]
    assert "place" in CliRunner().invoke(main, ["duties"]).output
