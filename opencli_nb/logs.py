"""The package's log. Nothing below a warning shows unless a program sets up `logging`."""

import logging
from contextlib import suppress
from typing import Any

log = logging.getLogger("opencli_nb")


class swallowing(suppress):
    """Go on after these errors, and log them with their traceback."""

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        swallowed = bool(super().__exit__(kind, error, traceback))
        if swallowed:
            log.debug("Went on after an error", exc_info=error, stacklevel=2)
        return swallowed
