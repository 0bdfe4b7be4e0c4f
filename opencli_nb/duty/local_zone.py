"""This machine's time zone, as the system itself has it."""

from __future__ import annotations

import os
import time
from datetime import UTC, datetime, timedelta, tzinfo


class LocalZone(tzinfo):
    """Asks the system about each moment.

    dateutil's `tzlocal` assumes that summer time is the exception, which in Ireland it is not, and
    `zoneinfo` needs a name, which a `TZ` such as `CET-1CEST` does not have.
    """

    def utcoffset(self, dt: datetime | None) -> timedelta | None:
        if dt is None:
            return None
        as_if_utc = dt.replace(tzinfo=UTC, microsecond=0).timestamp()
        return timedelta(seconds=as_if_utc - _timestamp(dt))

    def dst(self, dt: datetime | None) -> None:
        return None

    def tzname(self, dt: datetime | None) -> str | None:
        if dt is None:
            return zone_name()
        return time.localtime(_timestamp(dt)).tm_zone

    def fromutc(self, dt: datetime) -> datetime:
        moment = dt.replace(tzinfo=UTC).timestamp()
        return datetime.fromtimestamp(moment).replace(tzinfo=self)  # noqa: DTZ006


LOCAL = LocalZone()


def zone_name() -> str:
    """Such as "Europe/Dublin". Where the system has no such name, its abbreviation."""
    chosen = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not chosen.startswith("/"):
        return chosen.removeprefix("Etc/") or "UTC"
    _, in_database, name = os.path.realpath(chosen).partition("zoneinfo/")
    return name.removeprefix("Etc/") if in_database else time.localtime().tm_zone


def _timestamp(dt: datetime) -> float:
    """A naive time is local to Python, which honours `fold` in an hour that the clocks repeat."""
    return dt.replace(tzinfo=None, microsecond=0).timestamp()
