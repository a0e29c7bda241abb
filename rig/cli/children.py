"""Starting the daemon and the simulator as processes of their own."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rig.daemon.access import address_file
from rig.daemon.client import Client
from rig.errors import InputError, RigError
from rig.processes import DETACHED

_START_S = 60.0
_STOP_S = 120.0


def start_daemon(study: Path, rig_file: Path, with_parent: bool) -> subprocess.Popen[bytes]:
    return _start(["daemon", "--study", str(study), "--rig", str(rig_file)], address_file(study), with_parent)


def start_simulator(folder: Path, *options: str) -> subprocess.Popen[bytes]:
    return _start(["sim", str(folder), *options], folder / "rig.toml", with_parent=True)


@contextmanager
def simulated_rig(study: Path, folder: Path, *options: str) -> Iterator[None]:
    """The daemon is ended first, so that a take in progress is closed and collected."""

    def shut_daemon_down(process: subprocess.Popen[bytes]) -> None:
        with suppress(RigError), Client(study) as client:
            client.call("shut-down")

    with (
        _ending(start_simulator(folder, *options), _close_input),
        _ending(start_daemon(study, folder / "rig.toml", with_parent=True), shut_daemon_down),
    ):
        yield


def _close_input(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()


@contextmanager
def _ending(process: subprocess.Popen[bytes], ask_to_end: Callable[[subprocess.Popen[bytes]], None]) -> Iterator[None]:
    """Not by a signal, which on Windows gives a process no time to finish."""
    with process:
        try:
            yield
        finally:
            ask_to_end(process)
            try:
                process.wait(_STOP_S)
            except subprocess.TimeoutExpired:
                process.kill()


def _start(arguments: list[str], ready_file: Path, with_parent: bool) -> subprocess.Popen[bytes]:
    """Returns once the child has written `ready_file`, or raises what it said on failing."""

    def stamp() -> int | None:
        try:
            return ready_file.stat().st_mtime_ns
        except OSError:
            return None

    stale = stamp()
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rig", *arguments, *["--with-parent"] * with_parent],
            stdin=subprocess.PIPE if with_parent else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=messages,
            **DETACHED,
        )
        give_up_s = time.monotonic() + _START_S
        while process.poll() is None and time.monotonic() < give_up_s:
            if stamp() not in (None, stale):
                return process
            time.sleep(0.02)
        with process:
            process.kill()
        messages.seek(0)
        said = (
            messages.read().decode(errors="replace").strip()
            or f"`rig {arguments[0]}` did not start. Run it by hand to see why."
        )
    raise InputError(said) if process.returncode == InputError.exit_status else RigError(said)
