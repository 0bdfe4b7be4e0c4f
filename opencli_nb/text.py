"""Making anyone's text fit to be stored, sent or printed."""

import re
import unicodedata
from collections.abc import Sequence

_NAMED = 20
MAX_NAME = 60
_NAME = re.compile(r"\w([\w .&+-]*[\w+])?")
# What a terminal would act on, and what reorders the text around it.
CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_TERMINAL_CODES = re.compile(
    r"""\x1b(?:
        \[ [0-?]* [ -/]* (?: [@-~] | (?=…?\Z) )     # colours and movements, also where text was cut
      | [\]P^_] [^\x07\x1b\n]* (?: \x07 | \x1b\\ )  # window titles, links and pictures
      | [ -/]* [0-~]                                # all others, such as a character set
    )""",
    re.VERBOSE,
)


def encodable(text: str) -> str:
    """Without lone surrogates, which file names and cut emoji leave and UTF-8 refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def one_line(text: str) -> str:
    return " ".join(encodable(text).split())


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def without_controls(text: str) -> str:
    """Safe to print in a terminal."""
    return re.sub(CONTROLS, "", encodable(text))


def without_terminal_codes(text: str) -> str:
    """A program's output, less its colours and cursor movements."""
    return _TERMINAL_CODES.sub("", text) if "\x1b" in text else text


def plain_text(text: str) -> str:
    """As a person should read it: with no terminal codes and no other control characters."""
    if text.isprintable():
        return text
    return without_controls(without_terminal_codes(text))


def is_name(text: str) -> bool:
    """Whether it is also a good folder name everywhere."""
    # Many scripts write vowels as combining marks, which \w leaves out.
    letters = (c for c in text if not unicodedata.category(c).startswith("M"))
    return len(text.casefold()) <= MAX_NAME and bool(_NAME.fullmatch("".join(letters)))


def name_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
