"""A simulator and a daemon as real processes, and what tests ask of them."""

import csv
import json
import os
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from rig.cli.children import start_daemon, start_simulator
from rig.daemon.client import Client
from rig.sim.faults import read_faults, set_fault, write_faults
from rig.study.manifest import Manifest
from rig.study.protocol import protocol_file
from rig.study.store import create_study

SAMPLES = Path(__file__).parents[3] / "shared" / "data"


def rig_command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "rig", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def wait_for(condition, patience_s=30):
    give_up_s = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < give_up_s, "the condition never came true"
        time.sleep(0.05)
    return result


def new_study(root, protocol="open-surgery", edit=None):
    create_study(root, protocol_file(protocol), "tester")
    for old, new in (edit or {}).items():
        text = (root / "protocol.toml").read_text()
        assert old in text
        (root / "protocol.toml").write_text(text.replace(old, new))
    return root


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def errors_from_truth_s(simulator_folder, take_folder, stream):
    """Each frame's measured time minus the simulator's hidden one."""
    times_s = np.array([float(row["time_s"]) for row in read_rows(take_folder / stream.frames_file)])
    truth = simulator_folder / "truth"
    if stream.delivery == "download":
        return times_s - json.loads((truth / f"{stream.view}_{Path(stream.card.path).stem}.json").read_text())["time_s"]

    def own_truth_s():
        """A stream is a run of the frames that the camera made, and its first is at the nearest true time."""
        for path in truth.glob(f"{stream.view}_*.json"):
            with suppress(ValueError):  # It is being written.
                truth_s = np.array(json.loads(path.read_text())["time_s"])
                first = np.abs(truth_s - times_s[0]).argmin()
                if abs(truth_s[first] - times_s[0]) < 0.1 and len(truth_s) >= first + len(times_s):
                    return truth_s[first : first + len(times_s)].tolist()
        return None

    return times_s - wait_for(own_truth_s)


def end(process, how=signal.SIGTERM):
    with process:
        process.send_signal(how)
        process.wait(60)


class RunningRig:
    def __init__(self, study, simulator_folder):
        self.study, self.simulator_folder = study, simulator_folder
        self.client = Client(study, "tester")
        self.daemon = None

    def start_daemon(self):
        self.client.close()
        self.daemon = start_daemon(self.study, self.simulator_folder / "rig.toml", with_parent=True)

    def kill_daemon(self):
        end(self.daemon, signal.SIGKILL)

    def call(self, name, /, **arguments):
        return self.client.call_when_free(name, **arguments)

    def job(self, name, /, **arguments):
        return self.client.run_job(name, **arguments)

    def cli(self, *arguments):
        return rig_command(*arguments, RIG_STUDY=self.study)

    def fault(self, device, name, is_on=True):
        set_fault(self.simulator_folder, device, name, is_on)
        time.sleep(0.15)  # The simulator looks every 50 ms.

    def mend_all(self, but=None):
        active = read_faults(self.simulator_folder)
        write_faults(self.simulator_folder, {device: [but] * (but in faults) for device, faults in active.items()})

    def until(self, condition):
        return wait_for(lambda: snapshot if condition(snapshot := self.client.status()) else None)

    def settle(self):
        return self.until(
            lambda now: (
                now["phase"] == "idle"
                and all(one["state"] == "ready" for one in now["devices"] if one["delivery"] in ("download", None))
            )
        )

    def seat(self, group="expert", grant=("record",)):
        """A new participant with consent and an open session."""
        if self.client.status()["session"]:
            self.call("end-session")
        participant = self.call("enrol", group=group)["id"]
        self.call("consent", participant=participant, grant=list(grant))
        self.call("start-session", participant=participant)
        return participant

    def take(self, name=None):
        return Manifest.model_validate(self.client.call("take", take=name or self.client.status()["last_take_id"]))

    def stop(self, **arguments):
        self.job("stop-take", **arguments)
        return self.take()

    def record(self, **arguments):
        self.job("start-take", **arguments)
        return self.stop()

    def card(self, camera):
        return sorted((self.simulator_folder / "cards" / camera).glob("DCIM/*/*"))

    def errors_s(self, take, stream):
        return errors_from_truth_s(self.simulator_folder, self.study / take.folder, stream)


@contextmanager
def running_rig(folder, *simulator_options, protocol="open-surgery", edit=None, edit_rig=None):
    rig = RunningRig(new_study(folder / "study", protocol, edit), folder / "simulator")
    simulator = start_simulator(rig.simulator_folder, *map(str, simulator_options))
    try:
        if edit_rig:
            rig_file = rig.simulator_folder / "rig.toml"
            rig_file.write_text(edit_rig(rig_file.read_text()))
        rig.start_daemon()
        yield rig
    finally:
        rig.client.close()
        if rig.daemon:
            end(rig.daemon)
        end(simulator)


def stream_of(take, name):
    return next(stream for stream in take.streams if stream.name == name)


def start_tui(study):
    terminal, device = os.openpty()
    termios.tcsetwinsize(device, (50, 160))
    process = subprocess.Popen(
        [sys.executable, "-m", "rig", "tui", "--study", study], stdin=device, stdout=device, stderr=device
    )
    os.close(device)

    def drain():
        with suppress(OSError):
            while os.read(terminal, 65536):
                pass
        os.close(terminal)

    threading.Thread(target=drain).start()
    return process
