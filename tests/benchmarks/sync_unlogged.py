"""Aligning clips with no flash log, on the rig's own bursts: python -m tests.benchmarks.sync_unlogged"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from rig.sync.engine import sync_clips
from tests.support.footage import make_log, ordinary_shot, render

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=25)
    rms_ms, of_bound, verdicts = [], [], Counter()
    for take in range(parser.parse_args().takes):
        log = make_log(take, own_code=True)
        with tempfile.TemporaryDirectory() as folder:
            made = [render(ordinary_shot(5000 + 3 * take + view), log, Path(folder, str(view))) for view in range(3)]
            first, *others = sync_clips([path for path, _ in made]).clips
        line = np.polyfit(made[0][1] - log.start_s, first.pts_s, 1)
        for clip, (_, truth_s) in zip(others, made[1:], strict=True):
            verdicts[clip.verdict] += 1
            if clip.time_s is not None:
                errors_s = clip.time_s - np.polyval(line, truth_s - log.start_s)
                rms_ms.append(1e3 * np.sqrt(np.mean(errors_s**2)))
                of_bound.append(np.abs(errors_s).max() / clip.error_bound_s)
    print(f"{dict(verdicts)}; {np.sqrt(np.mean(np.square(rms_ms))):.2f} ms RMS, worst clip {max(rms_ms):.2f} ms")
    print(f"worst error / bound: {max(of_bound):.2f}")
