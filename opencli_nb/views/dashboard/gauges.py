"""The gauges of a subscription's limits."""

from opencli_nb.agent.plan_readings import latest_reading, name_of
from opencli_nb.views.dashboard.protocol import Gauge, PlanState


def plan_state() -> PlanState | None:
    """The page drops a gauge at its reset."""
    reading = latest_reading()
    if reading is None:
        return None
    gauges = [
        Gauge(name_of(name).capitalize(), window.used, window.resets_at, window.is_near)
        for name, window in reading.windows.items()
    ]
    return PlanState(gauges, reading.seen_at, reading.resets_at if reading.is_overage else None)
