"""The made-up secrets and ordinary data in `masking_sets/`. A model wrote all of them.

A case starts with `--- name`, the file in which a scanner would meet it. A secret stands between
« and ». `{a32}` becomes 32 random characters of an alphabet below, so no file holds a key.
"""

from __future__ import annotations

import random
import re
import string
import uuid
from dataclasses import dataclass
from pathlib import Path

SETS = Path(__file__).with_name("masking_sets")
_ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "d": string.digits,
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase,
    "u": string.ascii_uppercase + "234567",
}
_WORDS = "amber badger cactus dragon ember falcon garlic harbor island jungle kettle lemon".split()
_BLANK = re.compile(rf"\{{(words|chosen|uuid|[{''.join(_ALPHABETS)}]\d+)\}}")
_SHORTEST_LEAK = 6  # characters in a row


@dataclass(frozen=True)
class Case:
    name: str
    form: str  # as it is written in the set
    text: str
    secrets: tuple[str, ...]

    def leaks(self, masked: str) -> bool:
        """Whether a piece of a secret is left that the text around it does not have anyway."""
        around = self.text
        for secret in self.secrets:
            around = around.replace(secret, "")
        pieces = {
            secret[start : start + _SHORTEST_LEAK]
            for secret in self.secrets
            for start in range(len(secret) - _SHORTEST_LEAK + 1)
        }
        left = re.sub(r"\[masked:[a-z0-9-]+\]", "\0", masked)
        return any(piece in left and piece not in around for piece in pieces)


def load(name: str, seed: int = 0) -> list[Case]:
    _, *parts = re.split(r"(?m)^--- (\S+)\n", (SETS / f"{name}.txt").read_text("utf-8"))
    cases = []
    for file_name, form in zip(parts[::2], parts[1::2], strict=True):
        filled = _filled(form, random.Random(f"{seed} {form}"))
        text = filled.replace("«", "").replace("»", "")
        cases.append(Case(file_name, form.strip(), text, tuple(re.findall("«([^»]*)»", filled))))
    return cases


def _filled(form: str, chance: random.Random) -> str:
    def fill(blank: re.Match[str]) -> str:
        kind = blank[1]
        if kind == "words":
            return "".join(chance.sample(_WORDS, 2))
        if kind == "chosen":
            word = chance.choice(_WORDS).title()
            return f"{word}{chance.choice('!#@_-')}{chance.randrange(10, 9999)}"
        if kind == "uuid":
            return str(uuid.UUID(int=chance.getrandbits(128), version=4))
        return "".join(chance.choices(_ALPHABETS[kind[0]], k=int(kind[1:])))

    return _BLANK.sub(fill, form)
