"""Which Python an agent gets. It is told from files alone, as a folder's may be any program."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opencli_nb.agent.environment import Environment
from opencli_nb.errors import OpencliError

_EXAMPLES = "an interpreter, such as .venv/bin/python, or an environment's folder, such as .venv"


@dataclass(frozen=True, kw_only=True)
class Python:
    interpreter: Path  # often a link, which finds its environment only if it is not followed
    prefix: Path | None  # None for an interpreter that lies in no environment
    is_virtual: bool
    is_creators: bool  # the program that made the chat runs on it, so it is trusted already


def chosen_python(folder: Path, python: str | None, environment: Environment) -> Python:
    """The one that the user named, else the folder's own, else that of the chat's creator."""
    creators = Python(
        interpreter=Path(environment.python),
        prefix=Path(environment.prefix),
        is_virtual=environment.is_virtual,
        is_creators=True,
    )
    interpreter = Path(python) if python else _folders_interpreter(folder, environment)
    if interpreter is None or interpreter == creators.interpreter:
        return creators
    prefix = interpreter.parent.parent
    if not is_an_environment(prefix):
        return Python(interpreter=interpreter, prefix=None, is_virtual=False, is_creators=False)
    if _real(prefix) == _real(environment.prefix):
        return creators
    return Python(
        interpreter=interpreter, prefix=prefix, is_virtual=is_virtual(prefix), is_creators=False
    )


def folders_venv(folder: Path, environment: Environment) -> Path | None:
    """Where a chat looks for its folder's own. The creator's folder has the creator's Python."""
    is_creators = environment.runs_users_code and folder == Path(environment.folder)
    return None if is_creators else _real(folder / ".venv")


def find_interpreter(python: object, starts: Sequence[Path]) -> str:
    """What `python=` names, spelt out. A relative path is tried from each of `starts`."""
    if not isinstance(python, str | os.PathLike) or not os.fspath(python):
        raise OpencliError(f"`python` takes the path of {_EXAMPLES}.")
    name = os.path.expanduser(python)  # noqa: PTH111 (`~typo` is just a name)
    tried = list(dict.fromkeys(start / name for start in starts))
    found = next(filter(os.path.lexists, tried), None) or shutil.which(name)
    if not found:
        places = " or ".join(map(str, tried))
        raise OpencliError(f"There is no Python at {places}. Give `python` {_EXAMPLES}.")
    path = Path(found)
    if path.is_dir():
        path = path / "bin/python"
    interpreter = _real(path.parent) / path.name
    require_interpreter(interpreter)
    return str(interpreter)


def require_interpreter(path: Path) -> None:
    if _is_a_program(path):
        return
    problem = "is not a program" if os.path.exists(path) else "does not exist"  # noqa: PTH110 (never raises)
    raise OpencliError(
        f"The Python {path} {problem}. Make its environment again, or give `python` {_EXAMPLES}."
    )


def is_virtual(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg")  # noqa: PTH113 (never raises)


def is_an_environment(prefix: Path) -> bool:
    return is_virtual(prefix) or os.path.isdir(prefix / "conda-meta")  # noqa: PTH112 (never raises)


def _folders_interpreter(folder: Path, environment: Environment) -> Path | None:
    venv = folders_venv(folder, environment)
    if venv and is_an_environment(venv) and _is_a_program(venv / "bin/python"):
        return venv / "bin/python"
    return None


def _is_a_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)  # noqa: PTH113 (never raises)


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, it takes a loop of links
