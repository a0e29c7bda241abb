"""A whole study with a fault in one take in ten: python -m tests.benchmarks.long_study"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from rig.errors import RigError
from rig.study.verify import verify
from tests.support.running import running_rig

FAULTS = [
    *(("C1", name) for name in ("covered", "unplugged", "off", "silent", "odd-status", "card-full", "script-ends")),
    *(("C2", name) for name in ("lost-frame", "short-transfer", "card-error")),
    *(("endo", name) for name in ("covered", "unplugged", "stalled", "no-signal")),
    *(("box", name) for name in ("unplugged", "reset", "garbled")),
]


def footprint(process):
    sizes = [round(sum(one.memory_info().rss for one in some) / 2**20) for some in ([process], process.children())]
    return [*sizes, process.num_threads(), process.num_fds()]


def record_trial(rig, fault, tally, errors_s):
    while True:
        rig.settle()
        tally["takes"] += 1
        try:
            rig.job("start-take")
        except RigError as error:
            print(f"false start: {error}", flush=True)
            tally["false starts"] += 1
            continue
        if fault:
            rig.fault(*fault)
            time.sleep(1)
        rig.job("stop-take")
        rig.mend_all()
        rig.settle()
        rig.job("collect")
        take = rig.take()
        if not take.complaints:
            errors_s += [np.abs(rig.errors_s(take, stream)).max() for stream in take.streams]
            rig.call("accept")
            return
        print(f"{take.folder}, fault {fault}: {take.complaints}", flush=True)
        tally["retakes after a fault" if fault else "retakes with no fault"] += 1
        rig.call("reject", reason="It was not whole and in sync.")
        fault = None


def run(folder, participants, cameras, seed):
    chance, tally, errors_s, footprints = random.Random(seed), Counter(), [], []
    with running_rig(folder, "--cameras", cameras) as rig:
        for number in range(participants):
            rig.seat("expert" if number < 20 else "trainee")
            for _ in range(6):
                fault = chance.choice(FAULTS) if chance.random() < 0.1 else None
                tally["faults"] += bool(fault)
                record_trial(rig, fault, tally, errors_s)
            if number % 10 == 9:
                rig.job("clear-cards", without_backup=True)
            footprints.append(footprint(psutil.Process(rig.daemon.pid)))
            print(f"participant {number + 1}: MiB, MiB of children, threads, descriptors {footprints[-1]}", flush=True)
        rows = rig.call("overview")["participants"]
    assert all(row["trials_done"] == 6 for row in rows)
    assert not verify(rig.study).problems
    print(f"{dict(tally)}; all {6 * len(rows)} trials accepted and verified")
    print(f"worst frame of an accepted take: {max(errors_s) * 1e3:.2f} ms from the truth")
    print(
        f"MiB, MiB of children, threads, descriptors: {footprints[len(footprints) // 5]} at a fifth, "
        f"{footprints[-1]} at the end"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=52)
    parser.add_argument("--cameras", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
