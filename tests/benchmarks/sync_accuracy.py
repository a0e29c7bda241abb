"""Accuracy and honesty of verdicts over seeded clips: python -m tests.benchmarks.sync_accuracy"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np

from rig.sync.engine import sync_clips
from tests.support import footage

KINDS = [*footage.HEALTHY, *footage.FAULTY]


def trial(kind, seed, size, has_sensor_effects):
    with tempfile.TemporaryDirectory() as folder:
        path, log, truth = footage.case(kind, seed, Path(folder), size, has_sensor_effects)
        (clip,) = sync_clips([path], log).clips
    errors_s = np.zeros(1) if clip.time_s is None else truth.errors_s(clip)
    row = {
        "kind": kind,
        "passed": clip.verdict == "pass",
        "rms_ms": 1e3 * np.sqrt(np.mean(errors_s**2)),
        "of_bound": np.abs(errors_s).max() / (clip.error_bound_s or 1),
        "right_reason": kind in footage.HEALTHY or footage.FAULTY[kind][1] in (clip.reason or ""),
    }
    if row["passed"] != (kind in footage.HEALTHY) or row["of_bound"] > 1 or not row["right_reason"]:
        print(
            f"{kind}, seed {seed}: {clip.verdict}, {row['rms_ms']:.2f} ms, {row['of_bound']:.2f} of bound. "
            f"{clip.reason}",
            flush=True,
        )
    return row


def report(name, rows):
    rms_ms = [row["rms_ms"] for row in rows if row["passed"]]
    accuracy = f"{np.sqrt(np.mean(np.square(rms_ms))):.3f} | {max(rms_ms):.3f}" if rms_ms else " | "
    print(
        f"| {name} | {len(rows)} | {len(rms_ms)} | {accuracy} | {max(row['of_bound'] for row in rows):.2f} "
        f"| {sum(not row['right_reason'] for row in rows)} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=1023)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--size", type=int, nargs=2, default=(320, 240))
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--ideal-sensor", action="store_true", help="no smear, noise reduction or dazzling LED")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    kinds = [options.kinds[number % len(options.kinds)] for number in range(options.clips)]
    seeds = range(options.first_seed, options.first_seed + options.clips)
    with ProcessPoolExecutor(options.workers) as pool:
        rows = list(pool.map(trial, kinds, seeds, repeat(tuple(options.size)), repeat(not options.ideal_sensor)))
    print("| Kind | Clips | Passed | RMS, ms | Worst clip, ms | Worst error / bound | Wrong reasons |")
    for kind in options.kinds:
        report(kind, [row for row in rows if row["kind"] == kind])
    for name, group in (("all healthy", footage.HEALTHY), ("all faulty", footage.FAULTY)):
        if members := [row for row in rows if row["kind"] in group]:
            report(name, members)


if __name__ == "__main__":
    main()
