"""Caches for sandboxed commands, to which the user's own are read-only.

Each folder has one. Only sandboxed commands in that folder use it, so nothing that is put there
reaches the user's own programs, or another project.
"""

import hashlib
import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from opencli_nb import places
from opencli_nb.logs import swallowing

DAYS_KEPT = 30
_LINKED = "linked"  # a file, as old as the latest look at the user's caches
_MATPLOTLIB = "~/.matplotlib" if sys.platform == "darwin" else "~/.config/matplotlib"
# Variables whose folders hold downloads or settings that commands should still find. One without a
# usual place follows another, unless the user has set it.
_SHOWN_THROUGH = {
    "XDG_CACHE_HOME": "~/.cache",
    "MPLCONFIGDIR": _MATPLOTLIB,
    "KERAS_HOME": "~/.keras",
    "SCIKIT_LEARN_DATA": "~/scikit_learn_data",
    "HF_HOME": "",
    "HF_HUB_CACHE": "",
    "HF_DATASETS_CACHE": "",
    "TORCH_HOME": "",
}
_JUPYTERS = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"]
_START_EMPTY = [*_JUPYTERS, "NUMBA_CACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache"]
_EVEN_TO_READ = [*_JUPYTERS, "MPLCONFIGDIR"]  # their tools warn or fail if they cannot write


def private_cache(folder: Path) -> Path:
    return _kept_for(folder, "commands")


def litter_list(folder: Path) -> Path:
    """Where `Litter` notes the names that were free. Commands cannot reach it."""
    return _kept_for(folder, "placeholders")


def make_private_cache(folder: Path) -> bool:
    """Whether there is one now. Each new one clears away those that have gone unused."""
    cache = private_cache(folder)
    with swallowing(OSError):
        if cache.is_dir():
            os.utime(cache)
            return True
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        for other in cache.parent.iterdir():
            if time.time() - other.lstat().st_mtime > DAYS_KEPT * 86400:
                shutil.rmtree(other, ignore_errors=True)
    return os.path.isdir(cache)  # noqa: PTH112 (never raises)


def cache_script(folder: Path, variables: Mapping[str, str], *, as_new_as: Path) -> str:
    """Shell lines that come before each command. They act only inside the sandbox.

    The links to the user's caches are made from in there too, where a link that a command has left
    in their way can lead nowhere. They are made again if they are older than `as_new_as`.
    """
    cache = private_cache(folder)
    exports = []
    pairs = []
    for name, usual in (_SHOWN_THROUGH | dict.fromkeys(_START_EMPTY, "")).items():
        theirs = os.path.expanduser(variables.get(name) or usual)  # noqa: PTH111 (keeps "" empty)
        if variables.get(name) and (folder / theirs).is_relative_to(folder):
            continue  # the user has put it where commands can write
        if theirs or name in _START_EMPTY:
            exports.append(f"{name}={_quoted(cache / name.lower())}")
        if theirs and name in _SHOWN_THROUGH:
            pairs += [theirs, str(cache / name.lower())]
    temporary = [f'{name}="$TMPDIR/{name.lower()}"' for name in _EVEN_TO_READ]
    linker = Path(__file__).with_name("cache_links.py")
    link = shlex.join([sys.executable, "-I", "-S", str(linker), *pairs])
    linked = _quoted(cache / _LINKED)
    token = _quoted(_hugging_face_token(variables))
    # Hugging Face's library fails on a token that is there and cannot be read.
    return f"""if [ -n "${{SANDBOX_RUNTIME:-}}" ]; then
  export HF_TOKEN_PATH={token}
  [ -f {token} ] || HF_TOKEN_PATH="$TMPDIR/no-token"
  if [ -w {_quoted(cache)} ]; then
    if [ ! {linked} -nt {_quoted(as_new_as)} ]; then
      {link} >/dev/null 2>&1
      touch {linked}
    fi
    export {" ".join(exports)}
  else
    export {" ".join(temporary)}
  fi
fi"""


def _kept_for(folder: Path, kind: str) -> Path:
    key = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    return places.cache_home().resolve() / kind / key


def _hugging_face_token(variables: Mapping[str, str]) -> Path:
    cache = variables.get("XDG_CACHE_HOME") or "~/.cache"
    home = variables.get("HF_HOME") or f"{cache}/huggingface"
    return Path(variables.get("HF_TOKEN_PATH") or f"{home}/token").expanduser()


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
