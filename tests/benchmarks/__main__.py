"""Reruns every benchmark, peers included: python -m tests.benchmarks [NAME...]

It takes about three hours, 30 GB of scratch space, and ffmpeg. The peers get environments of their own from uv.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = [
    "sync_speed {scratch}/sync --peer-python {skelly_synchronize}",
    "sync_accuracy --first-seed 97000 --clips 200",
    "sync_accuracy --first-seed 93000 --clips 20 --kinds ordinary --size 640 480 --ideal-sensor",
    "sync_unlogged",
    "calibration --peer-python {aniposelib}",
    "bumps",
    "triangulation --peer-python {aniposelib}",
    "dataset {scratch}/dataset",
    "scale {scratch}/scale",
    "player {scratch}/player",
    "monitor",
    "screen_light",
    "interface",
    "downloads",
    "downloads --cameras 12",
    "recorder",
    "recorder --minutes 2 --codec mjpeg",
    "recorder --minutes 2 --codec uncompressed --sources 1 --fps 25",
    "kills --seed 7",
    "long_study --seed 8",
]


class Places(dict):
    def __missing__(self, peer):
        folder = Path(self["scratch"], peer)
        subprocess.run(["uv", "venv", "-q", "--allow-existing", folder], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "-p", folder, peer], check=True)
        return folder / "bin" / "python"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    with tempfile.TemporaryDirectory() as scratch:
        for name, *words in map(str.split, RUNS):
            if name in names or not names:
                print(f"\n## {name} {' '.join(words)}", flush=True)
                arguments = [word.format_map(Places(scratch=scratch)) for word in words]
                subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}", *arguments], check=True)
