"""What the operator waits for, in a real terminal: python -m tests.benchmarks.interface"""

import argparse
import os
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from rig.study import decisions
from rig.study.disk import Disk
from rig.study.store import Store
from tests.support import records
from tests.support.running import end, rig_command, running_rig

ESCAPE = b"\x1b"
ASK_ATTRIBUTES, VT220_ATTRIBUTES = b"\x1b[c", b"\x1b[?62;22c"


class Terminal:
    def __init__(self, study):
        self.descriptor, device = os.openpty()
        termios.tcsetwinsize(device, (50, 160))
        command = [sys.executable, "-m", "rig", "tui", "--study", study]
        self.process = subprocess.Popen(command, stdin=device, stdout=device, stderr=device)

    def read_for(self, seconds):
        """Output that backed up unread would pass for the answer to the next key."""
        until_s = time.monotonic() + seconds
        while select.select([self.descriptor], [], [], max(0, until_s - time.monotonic()))[0]:
            os.read(self.descriptor, 2**16)

    def seconds_until(self, text, keys=b""):
        started_s, shown = time.perf_counter(), b""
        os.write(self.descriptor, keys)
        while text.encode() not in shown:
            assert select.select([self.descriptor], [], [], 30)[0] and time.perf_counter() < started_s + 30, text
            shown += (new := os.read(self.descriptor, 2**16))
            if ASK_ATTRIBUTES in new:  # Every terminal answers, and the TUI waits for it.
                os.write(self.descriptor, VT220_ATTRIBUTES)
        return time.perf_counter() - started_s


class HastyDisk(Disk):
    def flush(self, path):
        pass

    def _flush_folder(self, folder):
        pass


def fill(study, participants):
    store = Store(study, HastyDisk())
    for _ in range(participants):
        records.seat(store)
        for _ in range(6):
            take = records.record(store)
            streams = [take.streams[0].changed(name=f"C{number}") for number in range(6)]
            decisions.accept(store, take.changed(streams=streams), "Made up.", "tester")


def timed(action):
    started_s = time.perf_counter()
    action()
    return time.perf_counter() - started_s


def run(folder, participants):
    with running_rig(folder) as rig:
        end(rig.daemon)
        fill(rig.study, participants)
        print(f"daemon start on {participants} participants: {timed(rig.start_daemon):.2f} s")
        rig.call("end-session")
        rig.settle()
        time.sleep(3)
        for command in (["--help"], ["status", "--study", rig.study], ["overview", "--study", rig.study]):
            print(
                f"rig {command[0]}: "
                f"{statistics.median(timed(lambda c=command: rig_command(*c)) for _ in range(5)):.2f} s"
            )
        terminal = Terminal(rig.study)
        print(f"rig tui, from launch to the full overview: {terminal.seconds_until(f'P{participants:03}'):.2f} s")
        rig.seat()
        rig.call("confirm", step="privacy")
        terminal.seconds_until("Start the take")
        terminal.read_for(1)
        while rig.client.status()["phase"] != "idle":  # The TUI may have begun a preflight on its way here.
            terminal.read_for(1)
        print(f"back to the overview: {terminal.seconds_until(f'P{participants:03}', ESCAPE):.2f} s")
        rig.job("preflight")
        print(f"start to cue: {timed(lambda: rig.job('start-take')):.2f} s")
        terminal.read_for(3)
        for name, text, key, undo in (
            ("mark", "marks: {}", b"m", b""),
            ("stop dialog", "Keep recording", b"\r", ESCAPE),
        ):
            delays_s = []
            for count in range(1, 16):
                delays_s.append(terminal.seconds_until(text.format(count), key))
                os.write(terminal.descriptor, undo)
                terminal.read_for(0.73)  # A quicker second Enter would count as a bounce.
            print(
                f"{name} while recording: median {statistics.median(delays_s) * 1e3:.0f} ms, "
                f"worst {max(delays_s) * 1e3:.0f} ms"
            )
        terminal.process.kill()
        print(f"stop to verdict: {timed(rig.stop):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=520)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
