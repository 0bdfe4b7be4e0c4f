"""The versions of Python and its packages, told from file names: no other Python is started."""

import os
import platform
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from opencli_nb.logs import swallowing
from opencli_nb.recording.format import MOST_PACKAGES, PACKAGE_WORD

_INSTALLED = re.compile(r"([^-]+)-([^-]+)(?:\.dist-info|(?:-py[^-]+)?\.egg-info)")


def packages_in(prefix: Path | None = None) -> dict[str, str]:
    """By name, with `python` itself. Without a prefix, those of this process."""
    if prefix is None:
        return {"python": platform.python_version()} | _listed(map(Path, sys.path))
    sites = sorted(prefix.glob("lib/python3*/site-packages"))
    version = re.search(r"3\.\d{1,3}", sites[-1].parent.name) if sites else None
    return ({"python": version[0]} if version else {}) | _listed(sites)


def _listed(folders: Iterable[Path]) -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in folders:
        with swallowing(OSError):
            for match in filter(None, map(_INSTALLED.fullmatch, os.listdir(folder))):  # noqa: PTH208 (faster)
                if all(re.match(PACKAGE_WORD, word) for word in match.groups()):
                    found.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(found.items())[: MOST_PACKAGES - 1])
