"""Running one command with no agent, as confined as an agent's are in `unattended`.

Claude Code starts its sandbox only for a model's call. So this builds one with the same programs,
from the same lists of what is hidden and what can be written.
"""

import errno
import json
import os
import platform
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from opencli_nb.agent.confinement import sandbox_settings
from opencli_nb.agent.modes import Policy, ProcessFacts
from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.agent.scratch import FOR_COMMANDS, make_scratch, shell_environment
from opencli_nb.agent.shims import Shims
from opencli_nb.errors import OpencliError

OUTPUT_KEPT = 20_000  # bytes, from the end
_SECONDS_BETWEEN_LOOKS = 0.05
# A program outside the sandbox would run what is written to these.
_STAY_READ_ONLY = (".git", ".claude", ".mcp.json")
# For each machine: the kernel's name for it, and the number of `socket`.
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP = 425


class Ended(NamedTuple):
    exit_code: int | None  # None if it was stopped or ran out of time
    output: str


class StandIn(NamedTuple):
    """The command gets `throwaway` in the place of the folder `real`."""

    real: Path
    throwaway: Path

    def source_of(self, path: Path) -> Path:
        if path.is_relative_to(self.real):
            return self.throwaway / path.relative_to(self.real)
        return path


@dataclass
class _Access:
    hidden: list[Path]
    readable: list[Path]  # within those
    writable: list[Path]
    read_only: list[Path]  # within those


def require_sandbox_for_checks(variables: dict[str, str]) -> None:
    problem = sandbox_problem(variables)
    if not problem and sys.platform == "linux" and platform.machine() not in _SYSTEM_CALLS:
        problem = f"There is none for checks on {platform.machine()}."
    if problem:
        raise OpencliError(
            f"`check` runs code that an agent wrote, so it needs the sandbox. {problem} Or leave "
            "it out, and run the command yourself in each attempt's `folder`."
        )


def run_sandboxed(
    command: str,
    policy: Policy,
    stand_in: StandIn,
    denied: list[Path],
    timeout: float,
    stop: threading.Event,
) -> Ended:
    """In `policy.folder`, with the agent's Python and caches. It blocks.

    On Linux the stand-in is mounted at the real path, so whatever names that path leads to it.
    """
    inherited = policy.environment.variables
    if sys.platform != "linux":
        policy = replace(policy, folder=stand_in.source_of(policy.folder))
    with make_scratch() as name, tempfile.TemporaryFile() as calls:
        scratch = Path(name, FOR_COMMANDS)
        temporary = scratch / "tmp"
        temporary.mkdir()
        policy = replace(policy, mode="unattended", process=ProcessFacts(scratch=Path(name)))
        settings = sandbox_settings(policy, read_only=False)
        lists = {key: [*map(Path, paths)] for key, paths in settings["filesystem"].items()}
        access = _Access(
            hidden=[*lists["denyRead"], *(path.resolve() for path in denied if path.exists())],
            readable=lists["allowRead"],
            writable=[policy.folder, temporary.resolve(), *lists.get("allowWrite", ())],
            read_only=[policy.folder / name for name in _STAY_READ_ONLY],
        )
        secret = {variable["name"] for variable in settings["credentials"]["envVars"]}
        variables = {key: value for key, value in inherited.items() if key not in secret}
        shims = Shims(scratch / "bin", policy.chosen_python, variables)
        shims.update()
        variables |= shell_environment(scratch, policy.folder, shims, variables)
        variables |= {"SANDBOX_RUNTIME": "1", "TMPDIR": str(temporary)}
        if sys.platform == "linux":
            confined = [*_on_linux(access, stand_in, calls), "--chdir", str(policy.folder), "--"]
        else:
            confined = _on_macos(access)
        shell = ["bash", "-c", '. "$CLAUDE_ENV_FILE"; eval "$1"', "check", command]
        options = {"cwd": policy.folder, "env": variables, "pass_fds": [calls.fileno()]}
        return run_to_the_end([*confined, *shell], timeout, stop, **options)


def run_to_the_end(
    command: list[str], timeout: float, stop: threading.Event, **options: Any
) -> Ended:
    """Nothing that it started outlasts it. `options` are for `Popen`."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **options,
    )
    tail = bytearray()

    def read() -> None:
        assert process.stdout
        with process.stdout:
            while chunk := os.read(process.stdout.fileno(), 65536):
                tail.extend(chunk)
                del tail[: -OUTPUT_KEPT - 1]

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    deadline = time.monotonic() + timeout
    exit_code = None
    try:
        while exit_code is None and not stop.is_set() and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                exit_code = process.wait(_SECONDS_BETWEEN_LOOKS)
    finally:
        with suppress(ProcessLookupError, PermissionError):  # all of it has ended
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    reader.join(5)  # on macOS, a program that left the group may hold the pipe
    output = tail.decode(errors="replace")
    if len(tail) > OUTPUT_KEPT:  # half a line could be half a secret, which no mask knows
        output = "[Earlier output is left out.]\n" + output.partition("\n")[2]
    return Ended(exit_code, output)


def _on_linux(access: _Access, stand_in: StandIn, calls: IO[bytes]) -> list[str]:
    calls.write(_no_unix_sockets())
    calls.seek(0)
    apart = "--unshare-net --unshare-pid --unshare-ipc --die-with-parent --cap-drop ALL"
    command = ["bwrap", *apart.split(), "--seccomp", str(calls.fileno())]
    command += "--ro-bind / / --dev /dev --proc /proc".split()
    source = stand_in.source_of
    readable = [stand_in.real, *access.readable]
    read_only = [path for path in access.read_only if source(path).exists()]
    mounts = [(path, ["--ro-bind", str(source(path))]) for path in readable]
    mounts += [(path, ["--bind", str(source(path))]) for path in access.writable]
    mounts += [(path, ["--ro-bind", str(source(path))]) for path in read_only]
    for path in access.hidden:
        mounts.append((path, ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]))
    for path, options in sorted(mounts, key=lambda mount: len(mount[0].parts)):  # the closest wins
        command += [*options, str(path)]
    return command


def _no_unix_sockets() -> bytes:
    """A seccomp filter. A read-only socket can still be used, such as Docker's or the desktop's."""
    machine, socket_call = _SYSTEM_CALLS[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    # Each line: the operation, the lines to skip if true and if false, and the value.
    program = [
        (load, 0, 0, 4),  # the machine
        (if_equal, 0, 7, machine),
        (load, 0, 0, 0),  # the call
        (if_at_least, 5, 0, 0x40000000),  # one of the x32 calls
        (if_equal, 4, 0, _IO_URING_SETUP),  # which can make sockets too
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),  # its first argument
        (if_equal, 1, 0, socket.AF_UNIX),
        (answer, 0, 0, 0x7FFF0000),  # allow
        (answer, 0, 0, 0x00050000 | errno.EPERM),
    ]
    return b"".join(struct.pack("HBBI", *line) for line in program)


def _on_macos(access: _Access) -> list[str]:
    rules = [(path, "allow file-read*") for path in (*access.readable, *access.writable)]
    rules += [(path, "allow file-write*") for path in (*access.writable, Path("/dev"))]
    rules += [(path, "deny file-write*") for path in access.read_only]
    rules += [(path, "deny file-read* file-write*") for path in access.hidden]
    profile = [
        "(version 1) (deny default)",
        "(allow process-exec process-fork file-read* sysctl-read ipc-posix-shm ipc-posix-sem)",
        "(allow signal process-info* (target same-sandbox))",
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
    ]
    for path, rule in sorted(rules, key=lambda rule: len(rule[0].parts)):  # the closest wins
        profile.append(f"({rule} (subpath {json.dumps(str(path), ensure_ascii=False)}))")
    return ["sandbox-exec", "-p", "\n".join(profile)]
