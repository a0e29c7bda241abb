"""The places in a picture that follow a burst: the LED, its reflections, a monitor's copy of it, and a CCD's streak.

They show the code at different lags. A rolling shutter exposes each row at its own time, and a monitor shows the LED
late. On a CCD, each row's charge passes under the LED in the readout, and gathers a streak with the readout's timing.
"""

from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from rig.arrays import Flags, Floats
from rig.sync.detect.film import Film
from rig.sync.detect.search import PATCH_RADIUS_CELLS, Patch, Pattern, Spot, patch_around, spots

# A tower's or a capture card's picture is never later than this.
LONGEST_MONITOR_DELAY_S = 0.5
# Noise and motion do not follow a whole burst this well.
_SURE_MATCH = 0.6
_SEARCHED_CELLS = 4096
_MOST_SPOTS = 24
# Wide enough that most columns of it are beside any streak.
_STRIP_RADIUS_CELLS = 24
_FAINTEST_STREAK_LEVELS = 1.5
# Against the LED, a fainter streak changes its brightness no more than a codec does.
_HARMLESS_STREAK_SHARE = 0.05
_STREAK_BANDS = 8
_GAMMA = 2.2


@dataclass(frozen=True)
class Place:
    patch: Patch
    lag_s: float
    # Only a CCD has a streak, and a CCD exposes all its rows at once.
    has_streak: bool = False
    # The halos of two bright lights, one above the other, can look like a streak too, but leave a gap in it.
    is_streak_unbroken: bool = False


def places_of(film: Film, pattern: Pattern, known: Spot, period_s: float) -> list[Place]:
    """Each light once, with that of `known` first. A streak is traced back to its light."""
    others = (
        spot for spot in islice(spots(film, pattern, False, _SEARCHED_CELLS), _MOST_SPOTS) if spot.score > _SURE_MATCH
    )
    places, seen, streak_columns = list[Place](), list[Spot](), list[int]()
    for spot in (known, *others):
        is_near = (
            np.hypot(spot.row - other.row, spot.column - other.column) < 2 * PATCH_RADIUS_CELLS for other in seen
        )
        if any(is_near) or any(abs(spot.column - column) <= PATCH_RADIUS_CELLS for column in streak_columns):
            continue
        if source := _source_of_streak(film, pattern, spot, period_s):
            streak_columns.append(round(source.patch.position_px[0] / film.cell_px))
            places.append(source)
        else:
            places.append(Place(patch_around(film, *pattern.centre_of(film, spot)), spot.lag_s))
        seen.append(spot)
    return places


def _source_of_streak(film: Film, pattern: Pattern, spot: Spot, period_s: float) -> Place | None:
    """None unless the spot's column follows the code from top to bottom, and the columns beside it do not."""
    left = max(0, spot.column - _STRIP_RADIUS_CELLS)
    strip = film.planes[0][:, :, left : spot.column + _STRIP_RADIUS_CELLS + 1]
    lags = np.flatnonzero(np.abs(pattern.lags_s - spot.lag_s) <= period_s)
    glows = pattern.glows(strip, lags)
    levels = glows.max(axis=0)
    by_column = np.minimum(*(np.median(half, axis=0) for half in np.array_split(levels, 2)))
    by_column -= np.median(by_column)
    if by_column.max() < _FAINTEST_STREAK_LEVELS:
        return None
    # A streak adds the same light to every row, which makes more grey levels on a dark ground.
    light = levels * strip[::4].mean(axis=0) ** (_GAMMA - 1)
    excess = cv2.blur(light - np.median(light, axis=0), (2 * PATCH_RADIUS_CELLS + 1, PATCH_RADIUS_CELLS + 1))
    in_streak: Flags = by_column > by_column.max() / 5
    column = round(float(np.average(np.arange(len(by_column)), weights=by_column * in_streak)))
    row = _middle_of_peak(np.asarray(excess[:, column], float))
    around = slice(max(0, row - PATCH_RADIUS_CELLS), row + PATCH_RADIUS_CELLS + 1)
    beside = glows[:, around][:, :, ~in_streak].sum(axis=(1, 2))
    lag_s = float(pattern.lags_s[lags[beside.argmax()]])
    bands = (np.median(band, axis=0) for band in np.array_split(levels, _STREAK_BANDS))
    is_unbroken = bool(min(band[column] - np.median(band) for band in bands) > by_column.max() / 4)
    if by_column.max() < _HARMLESS_STREAK_SHARE * levels[around].max():
        return Place(patch_around(film, row, left + column), lag_s, True, is_unbroken)
    # The LED is then timed by its halo, beside the streak.
    half_width = int(np.abs(np.flatnonzero(in_streak) - column).max())
    return Place(patch_around(film, row, left + column, hidden_half_width=half_width), lag_s, True, is_unbroken)


def _middle_of_peak(values: Floats) -> int:
    rows = np.arange(len(values))
    is_peak = np.abs(rows - values.argmax()) <= 2 * PATCH_RADIUS_CELLS
    return round(float(np.average(rows, weights=is_peak * np.maximum(values - values.max() / 2, 1e-9))))
