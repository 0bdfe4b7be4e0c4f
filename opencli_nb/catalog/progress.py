"""A progress bar that appears only once a job turns out to be long."""

from __future__ import annotations

import sys
import time
from typing import Any

PATIENCE = 1.0  # seconds


class Progress:
    def __init__(self, label: str, *, quiet: bool, unit: str = "B") -> None:
        self._label, self._quiet, self._unit = label, quiet, unit
        self._started = time.monotonic()
        self._bar: Any = None

    def advance(self, done: int, total: int) -> None:
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif not self._quiet and done < total * 0.7 and time.monotonic() - self._started > PATIENCE:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                initial=done,
                total=total,
                unit=self._unit,
                unit_scale=True,
                leave=False,
                disable=False if "ipykernel" in sys.modules else None,  # None: unless redirected
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
