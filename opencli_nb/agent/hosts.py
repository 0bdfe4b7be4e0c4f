"""The hosts that sandboxed commands may reach without anyone being asked."""

import re
from collections.abc import Iterable

from opencli_nb.errors import OpencliError

_HOST = re.compile(r"(\*\.[\w-]+\.)?[\w-]+(\.[\w-]+)*", re.ASCII)


def check_host(host: str) -> str:
    spelt = _spelt(host)
    if not _HOST.fullmatch(spelt):
        raise OpencliError(  # it is not repeated, as an address can hold a password
            "Each of `hosts` is a name such as api.example.com or *.example.com, in ASCII, with no "
            "https://, port or path."
        )
    return spelt


def is_among(host: str, allowed: Iterable[str]) -> bool:
    """`*.example.com` stands for every name under example.com, but not for that itself."""
    spelt = _spelt(host)
    return any(
        spelt == name or (name.startswith("*.") and spelt.endswith(name[1:])) for name in allowed
    )


def _spelt(host: str) -> str:
    return host.lower().removesuffix(".")
