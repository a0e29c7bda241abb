"""How often a moved camera is caught, and an unmoved one blamed: python -m tests.benchmarks.bumps"""

import tempfile
from pathlib import Path

from tests.support.bumps import CHANGES, movement_in_pair

SEEDS = range(1000, 1100)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for kind, width in (("movie", 640), ("live view", 320)):
            for change in CHANGES:
                alarms = sum(bool(movement_in_pair(Path(scratch), seed, change, width).warning) for seed in SEEDS)
                print(f"{kind}, {change}: {alarms} alarms in {len(SEEDS)}")
