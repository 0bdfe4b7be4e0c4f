"""When recordings stand in for the model."""

import os

from opencli_nb.errors import OpencliError

FORCE = "OPENCLI_NB_REPLAY"


def replay_policy(replay: str, record: object) -> str:
    """`replay`, checked; but "only" for every recording if the environment says so."""
    if replay not in ("auto", "only", "never"):
        raise OpencliError(f"`replay` is 'auto', 'only' or 'never', not {replay!r}.")
    if replay == "only" and not record:
        raise OpencliError("`replay='only'` needs `record=`, the recording's folder.")
    return "only" if record and is_forced() else replay


def is_forced() -> bool:
    value = os.environ.get(FORCE, "").strip().lower()
    if value not in ("", "only"):
        raise OpencliError(f"{FORCE} can only be set to 'only', not {value!r}.")
    return bool(value)


def why_only() -> str:
    return f"{FORCE}=only is set" if is_forced() else 'replay="only"'
