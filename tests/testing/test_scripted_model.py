"""The scripted model sends what a real one does, as the real `claude` reads it."""

import json
import subprocess

import pytest

from opencli_nb.agent.discovery import find_claude
from opencli_nb.testing import Reply, plan_limits


def messages_of(*flags):
    command = [find_claude(None).path, "-p", "go", "--verbose", "--output-format=stream-json"]
    ran = subprocess.run([*command, *flags], capture_output=True, stdin=subprocess.DEVNULL)
    return [json.loads(line) for line in ran.stdout.splitlines()]


@pytest.fixture
def subscriber(model, folder, monkeypatch):
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)


def test_a_subscriber_hears_how_much_of_the_plan_is_used(model, subscriber):
    model.headers = plan_limits(five_hour=0.5, seven_day=0.25)
    [limits] = [each["rate_limit_info"] for each in messages_of() if "rate_limit_info" in each]
    used = {name: window["utilization"] for name, window in limits["unifiedWindows"].items()}
    assert used == {"five_hour": 0.5, "seven_day": 0.25}


def test_a_plan_at_its_limit_refuses_without_a_retry(model, subscriber):
    model.add(Reply(status=429, headers=plan_limits(seven_day=1)))
    assert "usage_limit_reached" in [each.get("api_error") for each in messages_of()]
    assert len(model.requests) == 1


def test_a_schema_key_that_the_api_forbids_gets_a_400(model, folder):
    schema = {"type": "object", "properties": {"Total amount": {"type": "number"}}}
    result = messages_of("--json-schema", json.dumps(schema))[-1]
    assert result["api_error_status"] == 400
    assert "Property keys should match" in result["result"]
