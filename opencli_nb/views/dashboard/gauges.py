"""The gauges of a subscription's limits."""

from opencli_nb.agent.plan_readings import latest_reading, name_of
from opencli_nb.views.dashboard.protocol import Gauge, PlanState


def plan_state() -> PlanState | None:
    """The page drops a gauge at its reset."""
    reading = latest_reading()
    if reading is None:
        return None
    gauges = [
        Gauge(_heading(name), window.used, window.resets_at, window.is_near)
        for name, window in reading.windows.items()
    ]
    return PlanState(gauges, reading.seen_at, reading.resets_at if reading.is_overage else None)


def _heading(window: str) -> str:
    name = name_of(window)
    return name[:1].upper() + name[1:]  # a model's name keeps its capital
