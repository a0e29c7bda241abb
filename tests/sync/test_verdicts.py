"""A quick subset of the accuracy benchmark: one seeded clip of each kind."""

import numpy as np
import pytest

from rig.sync.engine import sync_clips
from tests.support import footage

SEED = 700
QUICK = ("ordinary", "b-frames", "gaps", "smear", "mirrored", "closing hidden", "one lost", "died")


def marked(kinds):
    return [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


@pytest.mark.parametrize("kind", marked(footage.HEALTHY))
def test_healthy_footage_passes_within_its_bound(kind, tmp_path):
    path, log, truth = footage.case(kind, SEED + len(kind), tmp_path)
    (clip,) = sync_clips([path], log).clips
    assert (clip.verdict, clip.reason) == ("pass", None)
    assert np.abs(truth.errors_s(clip)).max() <= clip.error_bound_s < np.median(np.diff(np.unique(truth.time_s))) / 4
    assert np.sqrt(np.mean((truth.errors_s(clip)) ** 2)) < 0.001
    assert clip.repeats[1:].tolist() == (np.diff(truth.time_s) == 0).tolist()


@pytest.mark.parametrize("kind", marked(footage.FAULTY))
def test_faulty_footage_says_why_and_keeps_its_bound(kind, tmp_path):
    path, log, truth = footage.case(kind, SEED + len(kind), tmp_path)
    (clip,) = sync_clips([path], log).clips
    assert clip.verdict != "pass"
    assert footage.FAULTY[kind][1] in clip.reason
    if clip.verdict == "coarse":
        assert np.abs(truth.errors_s(clip)).max() <= clip.error_bound_s
    else:
        assert (clip.time_s, clip.offset_s, clip.drift_ppm, clip.error_bound_s) == (None,) * 4
