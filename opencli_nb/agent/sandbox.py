"""Whether the operating system's sandbox, which Claude Code runs commands in, works here."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping

_LINUX_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat"}
# The namespaces and mounts that Claude Code asks for. It only checks that `bwrap` exists, and a
# container or AppArmor can forbid what `bwrap` needs.
_LINUX_TRIAL = "bwrap --unshare-net --unshare-pid --ro-bind / / --dev /dev --proc /proc true"
_LINUX_REMEDY = (
    "It needs user namespaces: allow them in the container's options or, on Ubuntu 24.04 and "
    "later, in an AppArmor profile for bwrap."
)
_LONGEST_TMPDIR = 74  # a socket's path has 108 bytes, and Claude Code's names take the rest
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and any under WSL
_working: set[tuple[str | None, ...]] = set()


def sandbox_problem(variables: Mapping[str, str] = os.environ) -> str | None:
    """Why commands cannot be sandboxed and what to do about it; None if they can.

    Only success is remembered, so installing what is missing needs no restart.
    """
    conditions = variables.get("PATH"), variables.get("TMPDIR")
    if conditions not in _working and (problem := _find_problem(variables)):
        return problem
    _working.add(conditions)
    return None


def has_gpu() -> bool:
    """Whether there is one to compute on. The sandbox passes none through."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return any(map(os.path.exists, _GPU_DEVICES))


def _find_problem(variables: Mapping[str, str]) -> str | None:
    if sys.platform == "darwin":
        return _try(["sandbox-exec", "-p", "(version 1) (allow default)", "true"], "", variables)
    if sys.platform != "linux":
        return "Claude Code has no sandbox on this system. On Windows, run Jupyter in WSL 2."
    path = variables.get("PATH", os.defpath)
    missing = [name for tool, name in _LINUX_PACKAGES.items() if not shutil.which(tool, path=path)]
    if missing:
        return (
            f"The sandbox needs {' and '.join(missing)}. "
            f"On Debian or Ubuntu: sudo apt-get install {' '.join(missing)}"
        )
    if len(os.fsencode(variables.get("TMPDIR", ""))) > _LONGEST_TMPDIR:
        return f"The sandbox's sockets need a TMPDIR of at most {_LONGEST_TMPDIR} characters."
    return _try(_LINUX_TRIAL.split(), _LINUX_REMEDY, variables)


def _try(command: list[str], remedy: str, variables: Mapping[str, str]) -> str | None:
    try:
        trial = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=10,
            env=variables,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The sandbox does not start: {error}"
    if trial.returncode:
        return f"The sandbox does not start ({trial.stderr.strip()}). {remedy}".strip()
    return None
