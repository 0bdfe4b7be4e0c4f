"""Scripts at the front of the shell's PATH, which lead to the chat's Python and its programs.

An environment other than the creator's never goes on PATH itself. It could then supply `ls` or
`git`, which run unasked.
"""

import importlib.util
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from opencli_nb.agent.commands import KNOWN_READERS
from opencli_nb.agent.interpreters import Python, is_virtual
from opencli_nb.logs import swallowing

_PLAIN_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_A_PYTHON = re.compile(r"python[\d.]*")
# Git, the shell or Claude Code would start these by themselves, even where the machine has none.
_STARTED_UNSEEN = re.compile(r"git-.*|bwrap|claude|gpg.*|less|more|pager|socat|ssh.*")
_STARTS_PYTHON = re.compile(rb"(?s)#!.*(python|pyenv|asdf)")  # the last two write shell scripts
_NO_PIP = "This environment has no pip. Install uv, or run: python -m ensurepip"


class Shims:
    def __init__(self, folder: Path, python: Python, variables: Mapping[str, str]) -> None:
        self.folder = folder
        self.prefix = python.prefix
        self._python = python
        self._search_path = [*os.get_exec_path(variables), *os.defpath.split(os.pathsep)]
        folder.mkdir()
        for name in ("python", "python3"):
            self._write(name, _exec(python.interpreter))
        for name in ("pip", "pip3"):
            self._write(name, _pip(python))
        self._written = {"python", "python3", "pip", "pip3"}
        self._seen = set(self._written)

    def shell_lines(self) -> list[str]:
        """For commands alone, so that hooks and MCP servers never get a folder's Python."""
        python = self._python
        first = shlex.quote(str(self.folder))
        if python.is_creators:
            return [f'export PATH={first}:{shlex.quote(str(python.interpreter.parent))}:"$PATH"']
        lines = [f'export PATH={first}:"$PATH"', "unset PYTHONHOME VIRTUAL_ENV"]
        if python.is_virtual:
            lines.append(f"export VIRTUAL_ENV={shlex.quote(str(python.prefix))}")
        return lines

    def update(self) -> frozenset[str]:
        """Add what has been installed. Returns all names, unless the Python is the creator's."""
        python = self._python
        if python.is_creators:
            return frozenset()
        if python.prefix:
            with swallowing(OSError):  # the environment is being made again
                self._add_programs(python.interpreter.parent)
        return frozenset(self._written)

    def _add_programs(self, programs: Path) -> None:
        for program in programs.iterdir():
            name = program.name
            if name in self._seen or not os.access(program, os.X_OK):
                continue
            self._seen.add(name)
            if self._may_supply(name):
                self._write(name, _exec(program))
                self._written.add(name)

    def _may_supply(self, name: str) -> bool:
        if _A_PYTHON.fullmatch(name):
            return True
        lowered = name.lower()  # on many disks that is the same file
        is_reserved = lowered in KNOWN_READERS or _STARTED_UNSEEN.fullmatch(lowered)
        if is_reserved or not _PLAIN_NAME.fullmatch(name):
            return False
        return not any(_is_the_machines(Path(place, name)) for place in self._search_path)

    def _write(self, name: str, script: str) -> None:
        shim = self.folder / name
        shim.write_bytes(os.fsencode(f"#!/bin/sh\n{script}\n"))
        shim.chmod(0o700)


def _is_the_machines(program: Path) -> bool:
    """Whether it exists, and is not just another Python's copy of a tool such as pytest."""
    if not os.path.isfile(program) or is_virtual(program.parent.parent):  # noqa: PTH113 (never raises)
        return False
    with swallowing(OSError), program.open("rb") as file:
        return not _STARTS_PYTHON.match(file.read(512))
    return True


def _pip(python: Python) -> str:
    """No form takes `pip` from the current directory, where the agent could have put one."""
    interpreter = python.interpreter
    is_bare = python.is_virtual and python.prefix and not _has_pip(python.prefix)
    if not is_bare:
        # Only the creator's is sure to be new enough for -P.
        return _exec(interpreter, "-P" if python.is_creators else "-I", "-m", "pip")
    # As uv makes them.
    otherwise = f"echo {shlex.quote(_NO_PIP)} >&2; exit 1"
    if importlib.util.find_spec("pip"):
        otherwise = _exec(sys.executable, "-I", "-m", "pip", "--python", interpreter)
    return f"""if command -v uv >/dev/null; then
  export UV_PYTHON={shlex.quote(str(interpreter))}
  {_exec("uv", "pip")}
fi
{otherwise}"""


def _has_pip(prefix: Path) -> bool:
    return any(prefix.glob("lib/*/site-packages/pip"))


def _exec(*command: str | Path) -> str:
    return f'exec {shlex.join(map(str, command))} "$@"'
