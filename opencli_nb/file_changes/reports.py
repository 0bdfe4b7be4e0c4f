"""What a revert did, or would do. Chats import this at start-up, so it needs no snapshots."""

from dataclasses import dataclass, field

from msgspec import Struct

from opencli_nb.masking.shown_text import masked_in_cells
from opencli_nb.text import name_some


@dataclass(repr=False)
class RevertReport:
    """`restored` lists the files that were put back; `left` says why each other one was not."""

    undo: bool
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)

    _repr_pretty_ = masked_in_cells

    def __repr__(self) -> str:
        done = "Undid the revert of" if self.undo else "Reverted"
        lines = [f"{done} {name_some(self.restored)}."] if self.restored else []
        for reason in dict.fromkeys(self.left.values()):
            paths = [path for path in self.left if self.left[path] == reason]
            lines.append(f"Left {name_some(paths)}: {reason}.")
        return "\n".join(lines) or f"Nothing to {'undo' if self.undo else 'revert'}."


class PreviewRow(Struct, kw_only=True, omit_defaults=True):
    path: str
    effect: str
    possible: bool
    ticked: bool
    warning: str = ""  # why it is not possible, or not ticked
    is_cell: bool = False
    snapshot_only: bool = False  # no edit tool named it, so anyone may have written it
