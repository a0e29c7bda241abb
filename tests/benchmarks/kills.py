"""SIGKILL of daemon, recorder or TUI at random moments: python -m tests.benchmarks.kills"""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from rig.daemon.client import Client
from rig.errors import RigError
from rig.study.disk import sha256_of
from rig.study.manifest import Manifest
from rig.study.verify import verify
from tests.support.running import running_rig, start_tui


class Operator(threading.Thread):
    """Works through one take, or until the daemon dies, and keeps all that it was told was done."""

    def __init__(self, study, told):
        super().__init__()
        self.study, self.told = study, told

    def run(self):
        with suppress(RigError), Client(self.study, "tester") as client:
            session = client.wait_until(lambda now: now["phase"] == "idle")["session"]
            if session and session["review"]:
                self.decide(client, session["review"])
            if not session or not any(trial["state"] == "to do" for trial in client.status()["session"]["trials"]):
                participant = client.call_when_free("enrol", group="expert")["id"]
                self.told["participants"].add(participant)
                client.call_when_free("consent", participant=participant, grant=["record"])
                client.call_when_free("start-session", participant=participant)
            take_id = client.run_job("start-take")["take"]["take_id"]
            client.call("mark", note="kept")
            self.told["marked"].add(take_id)
            client.run_job("stop-take")
            self.decide(client, client.call("take", take=take_id))

    def decide(self, client, take):
        take = Manifest.model_validate(take)
        self.told["videos"] |= {take.folder / one.file: one.sha256 for one in take.streams if one.file}
        decided = client.call_when_free("reject" if take.complaints else "accept", reason="As the verdict says.")
        self.told["decisions"][take.take_id] = decided["status"]


def kill_recorder(rig, operator):
    while operator.is_alive():
        for child in psutil.Process(rig.daemon.pid).children():
            with suppress(psutil.Error):
                if "rig.devices.endoscope.recorder" in child.cmdline():
                    child.kill()
                    return True
        time.sleep(0.05)
    return False


def check(rig, told):
    rows = rig.call("overview")["participants"]
    assert told["participants"] <= {row["id"] for row in rows}
    views = [rig.call("participant", participant=row["id"]) for row in rows]
    takes = {take["take_id"]: Manifest.model_validate(take) for view in views for take in view["takes"]}
    assert all(takes[take_id].status == status for take_id, status in told["decisions"].items())
    assert all(b"kept" in (rig.study / takes[take_id].folder / "events.csv").read_bytes() for take_id in told["marked"])
    assert all(sha256_of(rig.study / path) == sha256 for path, sha256 in told["videos"].items())
    assert not any(take.status in ("recording", "uncollected") for take in takes.values())
    assert not any(stream.state == "pending" for take in takes.values() for stream in take.streams)
    # Every clip that the camera made belongs to a take; one more is the stranger's.
    assert len(rig.card("C1")) == 1 + sum(take.streams[0].state == "saved" for take in takes.values())
    assert verify(rig.study).problems == []
    return Counter(take.status for take in takes.values())


def run(folder, kills, seed):
    chance, tally = random.Random(seed), Counter()
    told = {"participants": set(), "marked": set(), "decisions": {}, "videos": {}}
    with running_rig(folder, "--cameras", 1) as rig:
        while tally.total() < kills:
            victim = chance.choice(["daemon"] * 3 + ["recorder", "tui"])
            tui = start_tui(rig.study) if victim == "tui" else None
            (operator := Operator(rig.study, told)).start()
            time.sleep(chance.uniform(0, 9))
            if victim == "daemon":
                rig.kill_daemon()
                rig.start_daemon()
                if chance.random() < 0.3:  # And again, in the middle of recovery.
                    time.sleep(chance.uniform(0, 5))
                    rig.kill_daemon()
                    rig.start_daemon()
                    tally["daemon, while recovering"] += 1
            elif tui:
                tui.kill()
                tui.wait()
            tally[victim] += victim != "recorder" or kill_recorder(rig, operator)
            operator.join()
            if rig.until(lambda now: now["phase"] in ("idle", "recording"))["phase"] == "recording":
                rig.stop()  # The operator reached the new daemon, and then lost track.
            rig.settle()
            if tally.total() % 10 == 0:
                print(f"{tally.total()} kills: {dict(check(rig, told))}", flush=True)
        print(f"killed {dict(tally)}; takes {dict(check(rig, told))}; nothing acknowledged was lost")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
