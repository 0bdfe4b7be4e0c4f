"""Every test gets a scratch home and a clean environment, so none can reach a real account."""

import atexit
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from opencli_nb.testing import ScriptedModel
from opencli_nb.testing.environment import scratch_environment
from tests.programs import Program
from tests.services import stop_services
from tests.transcript_lines import Transcript

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the endurance tests at full size")


def pytest_configure():
    home = tempfile.mkdtemp(prefix="opencli-nb-home-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    environment = scratch_environment(Path(home))
    environment |= {name: os.environ[name] for name in os.environ if name.startswith("PYTEST_")}
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    yield path
    if registry := sys.modules.get("opencli_nb.chat.registry"):
        registry.close_all()
    stop_services(tmp_path)


@pytest.fixture
def config(home):
    """Claude Code's default config directory."""
    return home / ".claude"


@pytest.fixture
def log(config):
    return Transcript(config)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty project, which is also the current directory."""
    path = tmp_path / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def model(monkeypatch):
    """The scripted model that every `claude` started by the test talks to."""
    with ScriptedModel() as scripted:
        for name, value in scripted.env.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
def chat(model, folder):
    """A chat in `ask` mode."""
    from opencli_nb import Chat

    return Chat()


@pytest.fixture
def program(tmp_path):
    """Starts another Python process, given any further variables. It is killed after the test."""
    started = []

    def start(**variables):
        started.append(Program(tmp_path / "program.py", **variables))
        return started[-1]

    yield start
    for each in started:
        if each.process.returncode is None:
            each.kill()


@pytest.fixture
def person(monkeypatch):
    """Requests wait for `chat.answer`, as they do while a widget shows."""
    monkeypatch.setattr("opencli_nb.chat.person.Person.can_answer", lambda *_: True)
    monkeypatch.setattr("opencli_nb.chat.person.Person.prompt", lambda *_: None)


@pytest.fixture
def zone(monkeypatch):
    """Puts the process in a time zone."""

    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move_to
    monkeypatch.delenv("TZ", raising=False)
    time.tzset()


@pytest.fixture
def claude_settings(home):
    """Write the user's own Claude Code settings."""

    def write(**settings):
        (home / ".claude").mkdir(exist_ok=True)
        (home / ".claude/settings.json").write_text(json.dumps(settings))

    return write
