import json
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner

import opencli_nb as oc
from opencli_nb.catalog.moments import moment
from opencli_nb.cli import main
from tests.transcript_lines import Transcript


def command(*arguments):
    return json.loads(
        CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False).stdout
    )


@pytest.mark.parametrize("name", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "<+0545>-5:45"])
def test_today_starts_at_the_users_midnight(config, zone, name):
    zone(name)
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    for session_id, start in {"late": midnight - timedelta(minutes=1), "early": midnight}.items():
        Transcript(config, session_id, start=start.astimezone(UTC)).turn()
    assert [row["session_id"] for row in command("sessions", "--since", "today")] == ["early"]
    assert list(oc.sessions(since="Yesterday", until="today").session_id) == ["late"]
    assert moment("yesterday 6pm", "since") == midnight - timedelta(hours=6)
    assert moment("9:30", "since") == midnight + timedelta(hours=9.5)
    days = [str(midnight.date() - timedelta(days=back)) for back in (1, 0)]
    assert [row["day"] for row in command("usage")] == days


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("90s", pd.Timedelta(seconds=90)),
        ("3m", pd.Timedelta(minutes=3)),
        ("1.5 Hours ago", pd.Timedelta(minutes=90)),
        ("7D", pd.Timedelta(days=7)),
        ("3mo", pd.DateOffset(months=3)),
        ("1 year", pd.DateOffset(years=1)),
        ("now", pd.Timedelta(0)),
    ],
)
def test_spans(text, span):
    earliest = pd.Timestamp.now(UTC) - span
    assert earliest <= moment(text, "since") <= pd.Timestamp.now(UTC) - span


@pytest.mark.parametrize(
    "value",
    [
        *("2026-07-13", "2026/7/13", "20260713", "13 July 2026", "Jul 13, 2026", "13.07.2026"),
        *("7/13/2026", date(2026, 7, 13)),
    ],
)
def test_a_date_is_in_utc_but_local_for_a_command(zone, value):
    zone("Europe/Dublin")
    assert moment(value, "since") == pd.Timestamp("2026-07-13T00:00Z")
    assert moment(value, "since", local=True) == pd.Timestamp("2026-07-12T23:00Z")


def test_a_zone_counts_as_people_mean_it():
    assert moment("2026-07-13 10:00 UTC+2", "since") == pd.Timestamp("2026-07-13T08:00Z")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("3M", '"3mo" or "3min"'),
        ("01/02/2027", '"2027-01-02" or "2027-02-01"'),
        ("10:00 1.2.2027", "two days"),
        ("0.1mo", "whole number"),
        *((text, "which year") for text in ("march", "5 March", "1/2/27", "010227")),
        *((text, "not a time") for text in ("2027-13-01", "2026-02-30", "25:00", "7", "nat", " ")),
    ],
)
def test_what_is_unclear_is_refused(text, advice):
    result = CliRunner().invoke(main, ["usage", "--since", text])
    assert result.exit_code == 1
    assert advice in result.output
