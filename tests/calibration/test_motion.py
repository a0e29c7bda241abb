import numpy as np
import pytest

from calibration.motion import motion_between
from rig.capture.camera_movement import Baseline
from rig.capture.selftest_results import CameraFacts
from tests.support.bumps import CHANGES, movement_in_pair, pair


@pytest.mark.parametrize("width", [640, 320])
@pytest.mark.parametrize("change", CHANGES)
def test_a_moved_camera_is_caught_and_hands_tissue_and_light_raise_no_alarm(tmp_path, change, width):
    for seed in range(2):
        assert bool(movement_in_pair(tmp_path, seed, change, width).warning) == (change != "none")


def test_the_threshold_rises_to_how_well_the_lens_returns(tmp_path):
    assert not movement_in_pair(tmp_path, 0, "turn", 640, CameraFacts(return_degrees=0.2)).warning
    assert not movement_in_pair(tmp_path, 0, "zoom", 640, CameraFacts(return_zoom_percent=-1)).warning


def test_a_blank_picture_is_not_called_unmoved(tmp_path):
    reference, _, focal_share = pair(0, "none", 320)
    blank = np.full_like(reference, 90)
    assert motion_between(blank, reference, focal_share) is None
    movement_in_pair(tmp_path, 0, "none", 320)
    assert (
        "no longer like" in Baseline(tmp_path / "reference.png", focal_share, CameraFacts()).movement_in(blank).warning
    )
