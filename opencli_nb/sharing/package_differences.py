"""How this Python's packages differ from those that a run had."""

import re
from typing import NamedTuple

import msgspec

from opencli_nb.recording.packages import packages_in
from opencli_nb.recording.recording import Recording
from opencli_nb.render.words import counted

_NAMED = 8


class Difference(NamedTuple):
    package: str
    recorded: str
    here: str | None  # None if it is not installed

    def __str__(self) -> str:
        return (
            f"{self.package} {self.recorded} ({f'here {self.here}' if self.here else 'not here'})"
        )


def package_differences(recording: Recording) -> list[Difference]:
    """Python itself comes first, and then the packages that the run's steps name."""
    here = packages_in()
    found = [
        Difference(name, version, here.get(name))
        for name, version in recording.header.packages.items()
        if not _is_the_same(name, version, here.get(name, ""))
    ]
    steps = [step.input for recorded in recording.turns for step in recorded.turn.steps]
    text = msgspec.json.encode(steps).decode() if found else ""
    words = set(re.findall(r"[a-z]\w+", text.replace("\\n", " ").lower()))
    return sorted(
        found, key=lambda d: (d.package != "python", d.package.replace("-", "_") not in words)
    )


def packages_note(recording: Recording) -> str:
    if not recording.header.packages:
        return "The recording does not say which packages it had."
    found = package_differences(recording)
    if not found:
        return "Python and its packages are at the versions that the run had."
    more = f" and {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
    return (
        f"The run had other versions of {counted(len(found), 'package')}: "
        f"{', '.join(map(str, found[:_NAMED]))}{more}. That matters only if you run its code."
    )


def _is_the_same(name: str, recorded: str, here: str) -> bool:
    """Of another environment's Python, only the first two numbers are known."""
    return recorded == here or (name == "python" and here.startswith(f"{recorded}."))
