"""Why a turn does not match its recording, or what was checked if it does, in words."""

from __future__ import annotations

from opencli_nb.conversation.model import Json, Turn
from opencli_nb.conversation.tools import FUNCTION_PREFIX, KERNEL_PREFIX
from opencli_nb.render.words import counted
from opencli_nb.runs.format import Key, RecordedTurn, attachment_key
from opencli_nb.runs.history import History
from opencli_nb.runs.inputs import Hashes, Inputs
from opencli_nb.text import shortened
from opencli_nb.workspace.revert import name_some
from opencli_nb.workspace.versions import content_id

_LARGEST_TEXT = 2**24
_MOST_HINTS = 20


def key_differences(recorded: RecordedTurn, now: Key, turn: Turn, options: Json) -> list[str]:
    assert recorded.key
    then, reasons = recorded.key, []
    if then.prompt != now.prompt:
        prompt = recorded.turn.prompt
        reasons.append(f"the prompt changed from {shortened(prompt, 80)!r}")
    for name in _differing(then.options, now.options):
        old, new = (given.get(name) or "the default" for given in (recorded.options, options))
        shown = f" from {old} to {new}" if name in ("mode", "model") else ""
        reasons.append(f"the option {name} changed{shown}")
    names = {attachment_key(a): a.name for a in (*recorded.turn.attachments, *turn.attachments)}
    for name in _differing(then.attachments, now.attachments):
        how = "is gone" if name not in now.attachments else "changed"
        how = how if name in then.attachments else "is new"
        reasons.append(f"the attachment {names.get(name, 'with a masked name')} {how}")
    return reasons


def input_differences(history: History, now: Hashes, inputs: Inputs) -> list[str]:
    found: dict[str, list[str]] = {"changed": [], "missing": [], "new": []}
    for path, how in history.differences(now, inputs):
        name = "a file whose name is masked" if path.startswith("#") else path
        worth_a_look = how == "changed" and len(found[how]) < _MOST_HINTS
        if worth_a_look and _only_line_endings(inputs, path, history.expected[path]):
            name += " (in its line endings only)"
        found[how].append(name)
    reasons = [f"{how} input: {name_some(paths)}" for how, paths in found.items() if paths]
    if found["new"]:
        reasons[-1] += f' (if it is a result, leave it out with inputs=["!{found["new"][0]}"])'
    return reasons


def what_was_checked(history: History, turn: Turn) -> str:
    files = len(history.expected)
    parts = ["the prompt", "options"]
    parts += ["attachments"] if turn.attachments else []
    parts += ["earlier turns"] if history.position else []
    parts += [counted(files, "input file")] if files else []
    unseen = ["Databases", "the network"]
    if any(step.tool.startswith((KERNEL_PREFIX, FUNCTION_PREFIX)) for step in turn.steps):
        unseen.append("what it got from the kernel")
    return f"Checked: {_listed(parts)}. {_listed(unseen)} cannot be checked."


def _listed(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


def _only_line_endings(inputs: Inputs, path: str, recorded: str) -> bool:
    file = inputs.named.get(path, inputs.folder / path)
    if not file.is_file() or file.stat().st_size > _LARGEST_TEXT:
        return False
    unix = file.read_bytes().replace(b"\r\n", b"\n")
    return recorded in map(content_id, (unix, unix.replace(b"\n", b"\r\n")))
