"""Following what one `claude` reports of its plan, and what to tell a person of that."""

import hashlib
import json
import time

from opencli_nb.agent import plan_readings
from opencli_nb.agent.failures import reset_words
from opencli_nb.agent.plan_readings import Reading, Window, name_of
from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing

_NEAR = "allowed_warning"


class PlanUse:
    def __init__(self) -> None:
        self.account = ""
        self.model = ""
        self.waits_until = 0.0  # the reset that a turn last waited for, or still does
        self._reading: Reading | None = None

    def begin(self, account: Json, model: str | None) -> None:
        """A process has started. `account` is as it describes that."""
        described = json.dumps([plan_readings.this_home(), account], sort_keys=True)
        self.account = hashlib.sha256(described.encode()).hexdigest()[:16]
        self.model = model or ""

    def hear(self, info: Json) -> None:
        is_overage = bool(info.get("isUsingOverage") or info.get("overageInUse"))
        reading = self._reading = Reading(
            plan_readings.VERSION,
            seen_at=time.time(),
            home=plan_readings.this_home(),
            account=self.account,
            model=self.model,
            windows=_windows(info),
            limit=info.get("rateLimitType") or "",
            resets_at=info.get("resetsAt"),
            is_refused=info["status"] == "rejected" and not is_overage,
            is_overage=is_overage,
        )
        if reading.windows or reading.is_refused or is_overage:
            with swallowing(OSError):  # a full disk must not end the turn
                plan_readings.keep(reading)

    @property
    def note(self) -> str:
        """It has no percentage, so that a script is warned once and not at each step."""
        reading = self._reading
        if reading is None or reading.is_refused:  # the turn's error says that
            return ""
        if reading.is_in_overage:
            return f"This chat now runs on paid extra usage. {overage_words(reading)}".strip()
        for name, window in reading.current_windows.items():
            if window.is_near:
                near = f"Your plan's {name_of(name)} limit is nearly used up."
                return near + reset_words(window.resets_at)
        return ""


def overage_words(reading: Reading) -> str:
    window = reading.windows.get(reading.limit)
    if window and window.used < 1:  # so it is something else, such as the model, that costs extra
        return ""
    used_up = f"Your plan's {name_of(reading.limit)} limit is used up."
    return used_up + reset_words(reading.resets_at)


def _windows(info: Json) -> dict[str, Window]:
    reported = dict(info.get("unifiedWindows") or {})
    chief = info.get("rateLimitType")
    if chief:
        reported.setdefault(chief, info)  # older versions report only that one
    windows = {}
    for name, facts in reported.items():
        if facts.get("utilization") is not None:
            is_near = facts.get("status") == _NEAR or (name == chief and info["status"] == _NEAR)
            windows[name] = Window(min(facts["utilization"], 1), facts.get("resetsAt"), is_near)
    return windows
