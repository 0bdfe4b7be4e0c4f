"""Where one transcript comes from: its project, its start, and whose history it copied."""

import os
from math import inf
from pathlib import Path

from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.transcripts.decoding import records_in
from opencli_nb.transcripts.paths import SUFFIX, project_name
from opencli_nb.transcripts.records import BareRecord, Record
from opencli_nb.transcripts.rows import Scanned


def begin(state: Scanned, record: Record) -> None:
    """Note what holds for the whole file, from the first record that says it."""
    if not state.project:
        state.entrypoint = state.entrypoint or record.entrypoint
        state.session_id = state.session_id or record.session_id
        state.project = _project_of(state, record.cwd)
    if not state.started and record.timestamp:
        state.started = state.own_since = record.time


def note_origin(state: Scanned, record: BareRecord, model: str, when: float) -> None:
    if model != NO_MODEL:
        state.model = model
    if record.git_branch:
        state.branch = record.git_branch
    origin = record.made_in
    if origin and origin != state.session_id:
        state.forked_from = origin
        state.own_since = inf
    elif state.own_since == inf:
        state.own_since = when


def _project_of(state: Scanned, cwd: str) -> str:
    """A subagent starts wherever its parent had moved to, but works in its parent's project."""
    if not (state.agent_id and cwd):
        return cwd
    home, _, inside = state.path.rpartition(f"{os.sep}projects{os.sep}")
    name = inside.partition(os.sep)[0]
    if name == project_name(cwd):
        return cwd
    try:
        parent = records_in(Path(home, "projects", name, Path(state.session_id + SUFFIX).name))
        return next((record.cwd for record in parent if record.cwd), cwd)
    except (OSError, ValueError):  # it has none, so it stands for the conversation itself
        return cwd
