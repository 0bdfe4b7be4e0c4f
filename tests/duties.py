"""Fixtures for the tests of duties and the brief."""

import pytest

import opencli_nb as oc
from opencli_nb.saved import duties as store


@pytest.fixture
def ops():
    return oc.Department("Ops", "Sign everything with OPS-STAMP.").save()


@pytest.fixture
def hourly(ops):
    """Makes a duty that is due every hour."""

    def make(name="check", task="Look around.", **options):
        options = {"department": ops, "schedule": "every hour", **options}
        return oc.Duty(name, None if "notebook" in options else task, **options).save()

    return make


@pytest.fixture
def let_pass():
    """Makes a duty as it would be after some hours in which no scheduler ran."""

    def backdate(duty, hours):
        with store.editing(duty.name) as state:
            state.start -= hours * 3600
            state.served_until -= hours * 3600

    return backdate


@pytest.fixture
def berlin(zone):
    zone("Europe/Berlin")
