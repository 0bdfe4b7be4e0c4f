"""A progress bar that appears only once a job turns out to be long."""

import time
from typing import Any

from msgspec import Struct, field

PATIENCE = 1.0  # seconds


class Progress(Struct):
    label: str
    quiet: bool
    unit: str = "B"
    _started: float = field(default_factory=time.monotonic)
    _bar: Any = None

    def advance(self, done: int, total: int) -> None:
        is_long = done < total * 0.7 and time.monotonic() - self._started > PATIENCE
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif is_long and not self.quiet:
            from opencli_nb.progress_bars import progress_bar  # slow to import

            self._bar = progress_bar(
                desc=self.label,
                initial=done,
                total=total,
                unit=self.unit,
                unit_scale=True,
                leave=False,
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
