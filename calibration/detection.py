"""Finding a board's corners in grey pictures."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from calibration import Array, seen
from calibration.boards import Board

FEWEST_CORNERS = 6
# A search costs by the pixel, and markers are found well at this size.
_SEARCH_PX = 640
_REFINEMENT = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)


class Detector:
    """For the pictures of one camera, in order: it looks first where the board last was."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._last: Array | None = None
        if board.dictionary:
            self._charuco = cv2.aruco.CharucoDetector(board.charuco())
            self._quick, self._careful = (_marker_detector(board, windows) for windows in ((13, 13), (5, 25)))

    def corners(self, grey: Array) -> Array:
        """A row per corner of the board."""
        found = self._charuco_corners(grey) if self.board.dictionary else self._chess_corners(grey)
        if self._last is not None and len(self.board.turns) > 1 and seen(found).all():
            last = self._last  # Keep a chessboard's order from one frame to the next.
            found = min((found[turn] for turn in self.board.turns), key=lambda one: np.abs(one - last).sum())
        self._last = found if seen(found).sum() >= FEWEST_CORNERS else None
        return found

    def _charuco_corners(self, grey: Array) -> Array:
        grey = cv2.bitwise_not(grey) if self.board.is_inverted else grey
        best = self._nothing()
        if self._last is not None:
            best = self._look(grey, self._region_around(self._last), self._quick)
            if seen(best).sum() >= max(seen(self._last).sum(), 0.8 * len(best)):
                return best
        if seen(best).sum() < FEWEST_CORNERS:
            best = self._look(grey, (0, 0, grey.shape[1], grey.shape[0]), self._careful)
        if seen(best).sum() >= 4 and not seen(best).all():
            again = self._look(grey, self._region_around(best), self._careful)
        elif not seen(best).all() and grey.shape[1] > 1.5 * _SEARCH_PX:
            again = self._look(grey, (0, 0, grey.shape[1], grey.shape[0]), self._quick, is_shrunk=False)
        else:
            return best
        return np.where(np.isnan(again), best, again)

    def _region_around(self, corners: Array) -> tuple[int, int, int, int]:
        """The whole board, seen or not, and room for it to move."""
        plane = self.board.corners_mm[:, :2]
        affine = np.linalg.lstsq(np.column_stack([plane, np.ones(len(plane))])[seen(corners)], corners[seen(corners)])[
            0
        ]
        reach_mm = plane.max(axis=0) + 1.8 * self.board.square_mm
        reach_px = reach_mm @ np.abs(affine[:2]) + 8
        (left, top), (right, bottom) = np.maximum(affine[2] - reach_px, 0), np.maximum(affine[2] + reach_px, 32)
        return int(left), int(top), int(right), int(bottom)

    def _look(
        self, grey: Array, region: tuple[int, int, int, int], markers: cv2.aruco.ArucoDetector, is_shrunk: bool = True
    ) -> Array:
        left, top, right, bottom = region
        crop, found = grey[top:bottom, left:right], self._nothing()
        if min(crop.shape) < 16:
            return found
        shrink = max(1, round(max(crop.shape) / _SEARCH_PX)) if is_shrunk else 1
        small = (
            cv2.resize(crop, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA) if shrink > 1 else crop
        )
        quads, ids, _ = markers.detectMarkers(small)
        if ids is not None and len(ids) > 1:
            quads = [np.asarray((quad + 0.5) * shrink - 0.5, np.float32) for quad in quads]
            corners, corner_ids, _, _ = self._charuco.detectBoard(crop, markerCorners=quads, markerIds=ids)
            if corner_ids is not None and len(corner_ids):
                found[np.ravel(corner_ids)] = np.reshape(corners, (-1, 2)) + np.array([left, top])
        return found

    def _chess_corners(self, grey: Array) -> Array:
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE
        for shrink in dict.fromkeys([max(1, grey.shape[1] // 960), 1]):
            small = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            is_found, corners = cv2.findChessboardCorners(
                small,
                self.board.corner_grid,
                flags=flags | cv2.CALIB_CB_FAST_CHECK * (shrink == 1 < grey.shape[1] // 960),
            )
            if is_found:
                grid = (np.reshape(corners, (self.board.down, self.board.across, 2)) + 0.5) * shrink - 0.5
                # A window that reaches the next corner doubles the error.
                nearest_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
                half = int(np.clip(nearest_px / 4, 2, 15))
                refined = cv2.cornerSubPix(
                    grey, grid.reshape(-1, 1, 2).astype(np.float32), (half, half), (-1, -1), _REFINEMENT
                )
                return np.reshape(refined, (-1, 2)).astype(float)
        return self._nothing()

    def _nothing(self) -> Array:
        return np.full((len(self.board.corners_mm), 2), np.nan)


def _marker_detector(board: Board, windows_px: tuple[int, int]) -> cv2.aruco.ArucoDetector:
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = windows_px
    return cv2.aruco.ArucoDetector(board.marker_dictionary(), settings)


def identify(board: Board, pictures: Iterable[Array]) -> Board | None:
    """Which lookalike of `board` the pictures really show. Stops at the first that shows one nearly whole."""
    totals: dict[Board, int] = {}
    for grey in pictures:
        for is_inverted in (False, True) if board.dictionary else (False,):
            if board.dictionary and not _has_markers(board, cv2.bitwise_not(grey) if is_inverted else grey):
                continue
            counts = {}
            for candidate in (replace(one, is_inverted=is_inverted) for one in board.lookalikes()):
                corners = Detector(candidate).corners(grey)
                if (count := int(seen(corners).sum())) >= FEWEST_CORNERS and _is_flat(candidate, corners):
                    counts[candidate], totals[candidate] = count, totals.get(candidate, 0) + count
            # A smaller layout can be a part of the real one, so the most corners win.
            best = max(counts, key=lambda candidate: counts[candidate], default=None)
            if best and counts[best] >= 0.85 * len(best.corners_mm):
                return best
    return max(totals, key=lambda candidate: totals[candidate], default=None)


def _has_markers(board: Board, grey: Array) -> bool:
    return len(_marker_detector(board, (13, 13)).detectMarkers(grey)[0]) > 2


def _is_flat(board: Board, corners: Array) -> bool:
    """The wrong layout can give corners too, but not ones that a plane in perspective explains."""
    plane, pixels = board.corners_mm[seen(corners), :2], corners[seen(corners)]
    homography = cv2.findHomography(plane, pixels)[0]
    if homography is None:
        return False
    misses_px = cv2.perspectiveTransform(plane[None], homography)[0] - pixels
    return bool(np.abs(misses_px).mean() < 0.03 * np.ptp(pixels, axis=0).max())
