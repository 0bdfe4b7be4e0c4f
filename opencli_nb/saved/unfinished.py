"""Finding the turns whose process has died. It imports little, as there are seldom any."""

from pathlib import Path

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.liveness import is_alive
from opencli_nb.logs import log


def abandoned() -> list[Path]:
    """A ledger's name says whose it is, so that nobody need read that of a living process."""
    ledgers = sorted(places.ledgers_home().glob("[0-9a-f]*-*.json"))
    return [path for path in ledgers if not is_alive(path.name.partition("-")[0])]


def finish_abandoned() -> None:
    """Give each turn that was cut off its changes. Call this before reading saved chats."""
    for path in abandoned():
        from opencli_nb.saved.recovery import finish

        try:
            finish(path)
        except (OpencliError, OSError) as error:  # it stays, for the next try
            log.warning("The changes of a turn that was cut off are still missing: %s", error)
