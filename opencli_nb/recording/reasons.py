"""Why a turn does not match its recording, or what was checked if it does, in words."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from opencli_nb.conversation.model import Attachment, Json, Turn
from opencli_nb.file_changes.versions import content_id
from opencli_nb.recording.format import Key, RecordedTurn, attachment_key, differing, is_hidden_name
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import Inputs
from opencli_nb.recording.mentions import shows_only_paths
from opencli_nb.recording.portable import portable
from opencli_nb.recording.reads import ReadsCheck
from opencli_nb.render.words import counted
from opencli_nb.text import name_some, shortened

_LARGEST_TEXT = 2**24
_MOST_HINTS = 20


def key_differences(
    recorded: RecordedTurn, now: Key, turn: Turn, options: Json, folder: Path
) -> list[str]:
    assert recorded.key
    then = recorded.key
    reasons = []
    if then.prompt != now.prompt:
        reasons.append(f"the prompt changed from {shortened(recorded.turn.prompt, 80)!r}")
    for name in differing(then.options, now.options):
        old, new = (given.get(name) or "the default" for given in (recorded.options, options))
        shown = f" from {old} to {new}" if name in ("mode", "model", "effort") else ""
        reasons.append(f"the option {name} changed{shown}")
    if recorded.version > 1 and not reasons:
        reasons += map(function_difference, differing(then.functions, now.functions))
    names = {attachment_key(a): a.name for a in (*recorded.turn.attachments, *turn.attachments)}
    moved = _same_but_for_the_folder(recorded.turn.attachments, turn.attachments, folder)
    for name in differing(then.attachments, now.attachments):
        if name in moved:
            continue
        how = "changed" if name in now.attachments else "is gone"
        if name not in then.attachments:
            how = "is new"
        reasons.append(f"the attachment {names.get(name, 'with a masked name')} {how}")
    return reasons


def function_difference(name: str) -> str:
    return f"the code of the function {name} changed, or data that it uses"


def _same_but_for_the_folder(
    then: list[Attachment], now: list[Attachment], folder: Path
) -> set[str]:
    """The keys of attached paths, whose hashes change when the folder moves."""
    earlier = {item.name: item for item in then}
    same = set()
    for item in now:
        old = earlier.get(item.name)
        if old is None or old.kind != item.kind:
            continue
        # If both were sent by name alone, an earlier turn has compared them.
        as_before = old.unchanged and item.unchanged
        if as_before or (shows_only_paths(item.text) and portable(item.text, folder) == old.text):
            same.add(attachment_key(item))
    return same


def input_differences(
    differences: Iterable[tuple[str, str]], history: History, inputs: Inputs
) -> list[str]:
    found: dict[str, list[str]] = {"changed": [], "missing": [], "new": []}
    for path, how in differences:
        name = _shown(path)
        worth_a_look = how == "changed" and len(found[how]) < _MOST_HINTS
        if worth_a_look and _only_line_endings(inputs, path, history.expected[path]):
            name += " (in its line endings only)"
        found[how].append(name)
    reasons = [f"{how} input: {name_some(paths)}" for how, paths in found.items() if paths]
    if found["new"]:
        reasons[-1] += f' (if it is a result, leave it out with inputs=["!{found["new"][0]}"])'
    return reasons


def read_difference(check: ReadsCheck) -> str:
    way_out = f'if it does not matter, leave it out with inputs=["!{check.path}"]'
    return f"{check.difference} ({way_out})"


def what_was_checked(history: History, inputs: Inputs, check: ReadsCheck, turn: Turn) -> str:
    recorded = history.turns[history.position]
    compared = history.expected.keys() - history.ignored
    left_out = sum(map(inputs.matches_a_pattern, compared)) if inputs.patterns else 0
    files = len(compared) - left_out + len(check.same)
    where_there_are_any = {
        "attachments": turn.attachments,
        "your functions' code": recorded.key and recorded.key.functions,
        "earlier turns": history.position,
        counted(files, "input file"): files,
        "the sources of the notebook's cells": recorded.notebooks,
    }
    parts = ["the prompt", "options", *filter(where_there_are_any.get, where_there_are_any)]
    unchecked = "; ".join(_unchecked(recorded, inputs, check))
    return f"Checked: {', '.join(parts[:-1])} and {parts[-1]}. Not checked: {unchecked}."


def absent_inputs(paths: list[str]) -> str:
    return f"{name_some(paths)}, which the agent read and which is not here"


def _unchecked(recorded: RecordedTurn, inputs: Inputs, check: ReadsCheck) -> Iterator[str]:
    """The turn's own blind spots first, then those that every replay has."""
    if check.absent:
        yield absent_inputs(check.absent)
    if check.unrelated:
        yield f"{name_some(check.unrelated)} (new, and nothing in the turn leads there)"
    if check.unchecked:
        yield name_some([_shown(path) for path in check.unchecked])
    if written := [_shown(read.path) for read in recorded.reads if read.written]:
        yield f"{name_some(written)} before the turn changed it"
    if any(read.by == "cells" for read in recorded.reads):
        yield "this notebook's outputs"
    if any(visit.own for visit in recorded.notebooks):
        yield "cells that are new or were waiting to run"
    if recorded.notebooks:
        yield "the cells' earlier outputs and variables (no cell was run again)"
    if inputs.patterns:
        yield "what inputs= leaves out"
    if any(step.call.runs_in_our_process for step in recorded.turn.steps):
        yield "what the agent got from the kernel or your functions"
    if recorded.version < 2:
        yield (
            "files beyond the folder, CLAUDE.md files above it, notebooks that run chats and your "
            "functions' code, of which this older recording knows nothing"
        )
    else:
        yield "other files beyond the folder"
    if not recorded.options.get("model"):
        then = f" (it was {shortened(recorded.turn.model, 60)})" if recorded.turn.model else ""
        yield f"the default model{then}"
    yield "git history, Claude Code's settings, installed programs, databases and the network"


def _shown(path: str) -> str:
    return "a file whose name is masked" if is_hidden_name(path) else path


def _only_line_endings(inputs: Inputs, path: str, recorded: str) -> bool:
    file = inputs.named.get(path, inputs.folder / path)
    if not file.is_file() or file.stat().st_size > _LARGEST_TEXT:
        return False
    unix = file.read_bytes().replace(b"\r\n", b"\n")
    return recorded in map(content_id, (unix, unix.replace(b"\n", b"\r\n")))
