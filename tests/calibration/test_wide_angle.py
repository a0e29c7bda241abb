from dataclasses import replace

import cv2
import numpy as np
import pytest

from calibration.boards import DEFAULT_SPEC, Board
from calibration.cameras import Camera, pixel_derivatives, project, to_pixels
from calibration.coverage import advice
from calibration.field import round_field
from calibration.formats import exports, read_cameras
from calibration.solve import calibrate
from calibration.views import Track

BOARD = Board.parse(DEFAULT_SPEC)
# About 140 degrees across its round picture.
SCOPE = Camera(
    "endo",
    (1920, 1080),
    np.array([520, 520, 985, 530, -0.03, 0.01, 0, 0, -0.002]),
    np.eye(3),
    np.zeros(3),
    True,
    (980.0, 535.0, 620.0),
)


def corners_seen(count, tilt=0.5, reach_mm=110):
    random = np.random.default_rng(0)
    poses = [(random.uniform(-tilt, tilt, 3), [*random.uniform(-reach_mm, reach_mm, 2), 150]) for _ in range(count)]
    points_mm = np.array([BOARD.corners_mm @ cv2.Rodrigues(turn)[0].T + middle for turn, middle in poses])
    corners = project([SCOPE], points_mm)[0] + random.normal(0, 0.2, (count, len(BOARD.corners_mm), 2))
    corners[(corners[..., 1] < 0) | (corners[..., 1] > 1079)] = np.nan
    track = Track("endo", SCOPE.size, np.arange(count, dtype=float), corners, False, False, True, SCOPE.field_px)
    return track.without_degenerate_views(BOARD)


def test_a_wide_lens_is_recovered_and_is_opencvs_fisheye(tmp_path):
    (fitted,) = calibrate([corners_seen(40)], BOARD).cameras
    (tmp_path / "lens.toml").write_text(exports([fitted], {})["calibration.toml"])
    (camera,) = read_cameras(tmp_path / "lens.toml")
    points_mm = np.array([[150.0, 20, 80], [-30, 60, 100], [0, 0, 50]])
    theirs, jacobian = cv2.fisheye.projectPoints(
        points_mm[None], np.zeros(3), np.zeros(3), camera.matrix, camera.distortion
    )
    assert project([camera], points_mm)[0] == pytest.approx(theirs.reshape(-1, 2))
    assert np.abs(project([camera], points_mm) - project([SCOPE], points_mm)).max() < 1
    assert camera.rays(to_pixels(camera.lens, points_mm, True)) == pytest.approx(
        points_mm[:, :2] / points_mm[:, 2:], abs=1e-6
    )
    by_point = pixel_derivatives(camera.lens, points_mm[:2], True)[1]
    assert by_point.reshape(4, 3) == pytest.approx(jacobian[:4, 11:14])
    assert camera.field_px == SCOPE.field_px


def test_the_round_field_is_found_beside_a_towers_text():
    picture = np.full((1080, 1920), 16, np.uint8)
    assert round_field(picture) is None
    cv2.putText(picture, "ID 0042", (40, 80), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 4)
    assert round_field(cv2.circle(picture.copy(), (1100, 520), 640, 150, -1)) == pytest.approx((1100, 520, 640), abs=1)
    assert round_field(cv2.rectangle(picture, (550, 0), (1700, 1080), 150, -1)) is None


def test_advice_names_what_is_lacking():
    assert next(advice([corners_seen(10)], BOARD)).startswith("Show the board to endo")
    flat = " ".join(advice([corners_seen(40, tilt=0.02, reach_mm=2)], BOARD))
    assert "of endo's picture" in flat
    assert "Tilt the board more" in flat
    apart = replace(corners_seen(40), name="other", times_s=np.arange(40.0) + 99)
    assert next(advice([corners_seen(40), apart], BOARD)) == "Hold the board between endo and other, facing both."
    assert not list(advice([corners_seen(260)], BOARD))
