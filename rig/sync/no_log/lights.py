"""Changes of light in a clip, found with no log to say when they happened."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.arrays import Floats, Ints
from rig.sync.detect.film import Film, FilmReader
from rig.sync.detect.search import PATCH_RADIUS_CELLS, Patch, patch_around
from rig.sync.flashes import Edges
from rig.sync.timing.frame_clock import FrameClock

_WINDOW_FRAMES = 128
_OVERLAP_FRAMES = 8
_BLOCK_CELLS = 8
_SLOWEST_EDGE_S = 0.3
_LEAST_STEP_LEVELS = 10
_WATCHED_PLACES = 3
_HARMLESS_FLICKER_LEVELS = 2


@dataclass(frozen=True)
class SeenLight:
    """`position_px` is None for a light that changes the whole picture."""

    edges: Edges
    position_px: tuple[float, float] | None


def find_lights(reader: FilmReader, clock: FrameClock) -> list[SeenLight]:
    frame_count = len(reader.clip)
    overall = np.empty(frame_count)
    places: dict[tuple[float, float], list[tuple[float, bool]]] = {}
    for start in range(0, frame_count, _WINDOW_FRAMES):
        frames = range(max(0, start - _OVERLAP_FRAMES), min(frame_count, start + _WINDOW_FRAMES + _OVERLAP_FRAMES))
        film = reader.read(frames)
        overall[frames.start : frames.stop] = [cv2.mean(image)[0] for image in film.planes[0]]
        own_s = clock.times_s[[start, min(start + _WINDOW_FRAMES, frame_count - 1)]]
        flickers = np.median(np.abs(np.diff(film.ambient))) > _HARMLESS_FLICKER_LEVELS
        film = film.without_flicker() if flickers else film
        patches = list(_changing_patches(film))
        reach_px = 2 * PATCH_RADIUS_CELLS * film.cell_px
        # A light that changes seldom is easily lost among moving hands, unless its place is already known.
        for x_px, y_px in sorted(places, key=lambda place: -len(places[place]))[:_WATCHED_PLACES]:
            if all(np.hypot(*np.subtract((x_px, y_px), patch.position_px)) > reach_px / 4 for patch in patches):
                patches.append(patch_around(film, int(y_px / film.cell_px), int(x_px / film.cell_px)))
        for patch in patches:
            edges = _edges_in_patch(patch, clock)
            edges = edges[(edges.times_s >= own_s[0]) & (edges.times_s < own_s[1])]
            if len(edges):
                near = (place for place in places if np.hypot(*np.subtract(place, patch.position_px)) < reach_px)
                places.setdefault(next(near, patch.position_px), []).extend(
                    zip(edges.times_s, edges.rising, strict=True)
                )

    # A jump of the mean that stands far out of its usual changes is a lamp or a flash.
    least_step = max(2.0, 12 * float(np.percentile(np.abs(np.diff(overall)), 60)))
    room = _edges(overall, clock.times_s, least_step)[0]
    lights = [SeenLight(room, None)] if len(room) else []
    for position_px, found in places.items():
        times_s, rising = map(np.array, zip(*sorted(found), strict=True))
        edges = Edges(times_s, rising)
        edges = edges[np.diff(times_s, prepend=-np.inf) > clock.period_s / 4]
        edges = _without_glints(edges[np.abs(edges.offsets_to(room)) > clock.period_s], clock.period_s)
        if len(edges):
            lights.append(SeenLight(edges, position_px))
    return lights


def blinks_irregularly(patch: Patch, clock: FrameClock) -> bool:
    """Whether the patch shows a coded burst, as against a lamp that blinks steadily or no light at all."""
    edges = _edges_in_patch(patch, clock)
    if len(edges) < 20 or (np.diff(edges.rising) == 0).mean() > 0.1:
        return False
    # Four cycles of a steady lamp always take the same time, to within a frame, unless an edge was missed.
    states_s = sliding_window_view(np.diff(edges.times_s), 8)
    four_cycles_s = states_s.sum(axis=1)[states_s.max(axis=1) < 1.8 * np.median(states_s)]
    return len(four_cycles_s) >= 10 and bool(np.ptp(np.percentile(four_cycles_s, [5, 95])) > 1.1 * clock.period_s)


def _without_glints(edges: Edges, period_s: float) -> Edges:
    """Drops spots that shine for a single frame, unless they are part of a run of flashes, or it is their habit."""
    gaps_s = np.diff(edges.times_s, prepend=-np.inf, append=np.inf)
    brief = np.minimum(gaps_s[1:], gaps_s[:-1]) < 1.5 * period_s
    company = np.searchsorted(edges.times_s, edges.times_s + 1) - np.searchsorted(edges.times_s, edges.times_s - 1)
    is_pulsed = brief.sum() >= max(8, len(edges) / 3)
    return edges[~brief | (company >= 8) | is_pulsed]


def _changing_patches(film: Film) -> Iterator[Patch]:
    """Around the busiest cells, and around those that change abruptly while all near them is still."""
    luma = film.planes[0]
    if len(luma) < 8:
        return
    yield from (patch_around(film, *cell) for cell in islice(_peaks(film.luma_activity), 10))

    block = np.ones((_BLOCK_CELLS, _BLOCK_CELLS), np.uint8)
    middle = slice(_BLOCK_CELLS // 2, None, _BLOCK_CELLS)
    change = np.array(
        [cv2.dilate(cv2.absdiff(*pair), block)[middle, middle] for pair in zip(luma[1:], luma, strict=False)]
    )
    nearby = np.pad([cv2.dilate(image, np.ones((3, 3), np.uint8)) for image in change], ((3, 3), (0, 0), (0, 0)))
    stir = np.maximum.reduce([nearby[shift : shift + len(change)] for shift in (0, 1, 5, 6)])
    abrupt = np.where((change // 2 > stir) & (change > 1.5 * _LEAST_STEP_LEVELS), change, 0)
    for row, column in islice(_peaks(abrupt.max(axis=0).astype(np.float32), reach=2), 12):
        frame = int(abrupt[:, row, column].argmax())
        top, left = row * _BLOCK_CELLS, column * _BLOCK_CELLS
        before, after = luma[frame : frame + 2, top : top + _BLOCK_CELLS, left : left + _BLOCK_CELLS]
        x, y = cv2.minMaxLoc(cv2.absdiff(after, before))[3]
        yield patch_around(film, top + y, left + x)


def _peaks(image: Floats, reach: int = 2 * PATCH_RADIUS_CELLS) -> Iterator[tuple[int, int]]:
    image = image.copy()
    while image.max() > 0:
        row, column = (int(index) for index in np.unravel_index(image.argmax(), image.shape))
        yield row, column
        image[max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1] = 0


def _edges_in_patch(patch: Patch, clock: FrameClock) -> Edges:
    luma = patch.cells[:, : patch.luma_cells]
    steps = np.diff(luma, axis=0)
    busyness = np.clip(np.abs(steps) - _LEAST_STEP_LEVELS, 0, 24).sum(axis=0) + 1e-3 * np.abs(steps).max(axis=0)
    likeness = steps[:, busyness.argmax()] @ steps
    brightness = luma[:, likeness >= 0.5 * likeness.max()].mean(axis=1)
    edges, frames = _edges(brightness, clock.times_s[patch.frames.start : patch.frames.stop], _LEAST_STEP_LEVELS)
    # A light changes all its cells in step. A moving edge reaches them one after another.
    in_step = np.zeros(len(edges), bool)
    for number, frame in enumerate(frames):
        around = slice(max(0, frame - 3), frame + 4)
        own, cells = np.diff(brightness)[around], steps[around]
        in_step[number] = ((own @ cells) ** 2).sum() > 0.6 * (own @ own) * (cells**2).sum()
    return edges[in_step]


def _edges(brightness: Floats, times_s: Floats, least_step: float) -> tuple[Edges, Ints]:
    """Each quick rise or fall, timed by its centre of mass in linear light, and the frame before it."""
    steps = np.diff(brightness)
    direction = np.sign(steps) * (np.abs(steps) > max(0.2 * least_step, 0.04 * float(np.abs(steps).max())))
    starts = np.flatnonzero(np.diff(direction, prepend=np.nan))
    stops = np.append(starts[1:], len(steps))
    sizes = np.abs(brightness[stops] - brightness[starts]) * (direction[starts] != 0)
    sizes *= times_s[stops] - times_s[starts] < _SLOWEST_EDGE_S
    kept = sizes >= max(least_step, 0.3 * float(sizes.max()))
    light = np.diff(np.maximum(brightness, 1) ** 2.2)
    moments = np.add.reduceat(light * (times_s[1:] + times_s[:-1]) / 2, starts)[kept]
    return Edges(moments / np.add.reduceat(light, starts)[kept], direction[starts][kept] > 0), starts[kept]
