"""What the cameras have seen of the board so far, and where it should go next."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from calibration import Array, seen
from calibration.boards import Board
from calibration.start import sight
from calibration.views import Track

_GRID = (8, 6)
_ENOUGH_VIEWS, _ENOUGH_SHARED = 30, 15
_VIEWS_FOR_A_FINE_FIT = 240
_ENOUGH_COVERAGE = 0.45
_ENOUGH_TILT_DEGREES = 10
_REGIONS = (("top left", "top", "top right"), ("left", "middle", "right"), ("bottom left", "bottom", "bottom right"))


def covered_cells(track: Track) -> Array:
    """Rows of cells: 1 where a corner was seen, 0 where none was, and NaN outside a round picture."""
    cells = np.zeros(_GRID[::-1])
    columns, rows = np.clip(track.corners[seen(track.corners)] / track.size * _GRID, 0, np.subtract(_GRID, 1)).T
    cells[rows.astype(int), columns.astype(int)] = 1
    if track.field_px:
        middles_px = (np.dstack(np.meshgrid(*map(np.arange, _GRID))) + 0.5) / _GRID * track.size
        cells[np.linalg.norm(middles_px - track.centre_px, axis=-1) > track.field_px[2]] = np.nan
    return cells


def share_covered(track: Track) -> float:
    return float(np.nanmean(covered_cells(track)))


def shared_views(first: Track, second: Track) -> int:
    theirs = second.nearest(first.times_s)
    return int((seen(first.corners).any(axis=1) & (theirs >= 0) & seen(second.corners[theirs]).any(axis=1)).sum())


def advice(tracks: Sequence[Track], board: Board) -> Iterator[str]:
    """What is lacking, the most urgent first. The tracks must have no degenerate views."""
    if rare := [track.name for track in tracks if shared_views(track, track) < _ENOUGH_VIEWS]:
        yield f"Show the board to {', '.join(rare)}: facing the lens, and filling about a third of the picture."
        return
    linked, apart = [tracks[0]], list(tracks[1:])
    while apart:
        count, known, new = max(
            (shared_views(one, other), one.name, place) for one in linked for place, other in enumerate(apart)
        )
        linked.append(apart.pop(new))
        if count < _ENOUGH_SHARED:
            yield f"Hold the board between {known} and {linked[-1].name}, facing both."
    for track in sorted(tracks, key=share_covered):
        if share_covered(track) < _ENOUGH_COVERAGE:
            regions = cv2.resize(np.nan_to_num(covered_cells(track), nan=1), (3, 3), interpolation=cv2.INTER_AREA)
            row, column = divmod(int(regions.argmin()), 3)
            yield f"Take the board to the {_REGIONS[row][column]} of {track.name}'s picture."
    for track in tracks:
        if np.degrees(np.linalg.norm(np.nanstd(sight(track, board).poses[:, :3, 2], axis=0))) < _ENOUGH_TILT_DEGREES:
            yield f"Tilt the board more for {track.name}: about 30 degrees, to each side in turn."
    if few := [track.name for track in tracks if shared_views(track, track) < _VIEWS_FOR_A_FINE_FIT]:
        yield f"{', '.join(few)}: enough for a fit. More views, at new places and angles, would make it finer."
