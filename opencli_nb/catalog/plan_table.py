"""A subscription's limits as a DataFrame."""

import pandas as pd

from opencli_nb.agent.plan_readings import all_readings, latest_reading
from opencli_nb.catalog.columns import FLAG, SHARE, TEXT, TIME, from_lists, to_frame
from opencli_nb.masking.shown_tables import shown_table

_COLUMNS = {
    "window": TEXT,
    "used": SHARE,
    "resets_at": TIME,
    "seen_at": TIME,
    "overage": FLAG,
}


def limits(*, history: bool = False) -> pd.DataFrame:
    """How much of your plan's five-hour and weekly limits is used, as `claude` last reported.

    It is empty if there is no reading, as with an API key, or if each window has reset since.

    Args:
        history: Give every reading that was ever kept, the oldest first.
    """
    readings = all_readings() if history else list(filter(None, [latest_reading()]))
    rows = [
        (name, window.used, window.resets_at, reading.seen_at, reading.is_overage)
        for reading in readings
        for name, window in (reading.windows if history else reading.current_windows).items()
    ]
    columns = {name: [row[place] for row in rows] for place, name in enumerate(_COLUMNS)}
    return shown_table(to_frame(from_lists(_COLUMNS, columns)))
