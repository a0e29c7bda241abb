"""Every command on one take, 312, ten times that, and an hour-long take: python -m tests.benchmarks.scale FOLDER"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from rig.study.store import open_store
from tests.support import studies
from tests.support.running import new_study

TINY = [
    studies.Filming(f"C{n}", replace(studies.CANON, audio_rate_hz=None), size=(32, 32), start_s=-0.05, end_s=0.45)
    for n in range(1, 7)
]
SIZES = {"1 take": (1, 0.4), "312 takes": (312, 0.4), "3,120 takes": (3120, 0.4), "1 hour": (1, 3600)}
# With two bursts and no known rates, an hour is synced to ten frames only.
LENIENT = ("--sync-within", "20")
READ = "from rig.dataset import open_study; open_study(sync_within_frames=20).takes()[-1].at(0.2)"


def make_study(root, takes, seconds):
    """Six tiny views, so that what is timed is not the codec; the long take has two of 160x120."""
    views, rows = TINY if seconds < 1 else studies.VIEWS[::2], ["take,label,start,end"]
    with open_store(new_study(root)) as store:
        for number in range(takes):
            if number % 6 == 0:
                studies.seat(store, "expert" if number % 18 else "trainee")
            take, step_s = studies.film(store, seconds, views), min(seconds / 2, 4)
            rows += [
                f"{take.folder},I{1 + n % 5},{n * step_s},{(n + 1) * step_s}" for n in range(int(seconds / step_s))
            ]
    root.with_suffix(".csv").write_text("\n".join(rows))


def commands(root, out):
    yield from ([name] for name in ("overview", "ls", "stats", "split"))
    yield ["labels", "import", root.with_suffix(".csv")]
    yield ["verify", root]
    yield ["backup", out / "backup"]
    yield ["report", "--no-video", "--out", out / "report"]
    for kind in ("aligned", "clips", "sessions"):
        yield ["export", kind, "--out", out / kind, "--purpose", "study", *LENIENT]
    yield ["export", "clips", "--out", out / "clips", "--json", "--purpose", "study", *LENIENT]


def timed(words, root):
    started_s = time.perf_counter()
    with subprocess.Popen(
        words, env=os.environ | {"RIG_STUDY": str(root)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return f"{time.perf_counter() - started_s:.2f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def run(folder, sizes):
    for name in sizes:
        root, out = folder / "study-{}-{:.0f}".format(*SIZES[name]), folder / "out"
        if not root.with_suffix(".csv").exists():
            shutil.rmtree(root, ignore_errors=True)
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's.
                pool.submit(make_study, root, *SIZES[name]).result()
        for stale in (out, root / "labels"):
            shutil.rmtree(stale, ignore_errors=True)
        for words in commands(root, out):
            named = (word for word in words if isinstance(word, str) and word not in ("--out", *LENIENT))
            title = " ".join(named).replace("--json", "again")
            print(f"{name} | {title} | {timed([sys.executable, '-m', 'rig', *words], root)}", flush=True)
        print(f"{name} | Python: open, and one instant | {timed([sys.executable, '-c', READ], root)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    run(**vars(parser.parse_args()))
