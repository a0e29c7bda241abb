"""Where in a log a clip lies, and how fast it plays, from the changes of light that were found without the log.

A run of edges in the clip is laid beside every run in the log. Only beside the right one do the two sets of times fall
on a straight line, whatever its slope. So the log may be of any length, and the clip of any speed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.arrays import Floats
from rig.sync.flashes import MIN_BURST_EDGES, Edges
from rig.sync.no_log.matching import edge_scores
from rig.sync.timing.frame_clock import FrameClock

# A long run is unique even in a dense log. A short one is likelier to have no missed or false edge.
_RUN_EDGES = (24, 8)
_RUNS_TRIED, _PLACES_TRIED, _LIGHTS_TRIED = 8, 3, 4
_TRUE_RATES_HZ = (1.0, 2000.0)
# An edge is known to within a frame, which is this much in standard deviations, with a little to spare.
_EDGE_SD_PERIODS = 0.35
_SPARSE_PERIODS = 8


@dataclass(frozen=True)
class Placement:
    """`clock` runs at the log's rate, and the log is `lag_s` ahead of it. `score` is a log likelihood ratio."""

    clock: FrameClock
    lag_s: float
    score: float
    light: int
    # The log's edges that were seen, and how much later each is than `clock` and `lag_s` say.
    edges: Edges
    misses_s: Floats

    @property
    def is_sparse(self) -> bool:
        """Among edges that are only a few frames apart, another code would match nearly as well."""
        return bool(_flash_period_s(self.edges) / 2 > _SPARSE_PERIODS * self.clock.period_s)


def _flash_period_s(edges: Edges) -> float:
    """A median, since one long pause would make a dense burst look sparse, and a chance match with it convincing."""
    return float(np.median(edges.times_s[2:] - edges.times_s[:-2])) if len(edges) > 2 else 0.0


def placements(lights: Sequence[Edges], clock: FrameClock, log: Edges) -> list[Placement]:
    """Distinct places, likeliest first."""
    busiest = sorted(range(len(lights)), key=lambda number: -len(lights[number]))[:_LIGHTS_TRIED]
    found = [
        placement
        for number in busiest
        for length in _RUN_EDGES
        for run, scale, lag_s in _leads(lights[number], length, clock, log)
        if (placement := _grown(lights[number], number, run, clock, log, scale, lag_s))
    ]
    distinct: list[Placement] = []
    for placement in sorted(found, key=lambda placement: -placement.score):
        if not any(_agree(placement, other) for other in distinct):
            distinct.append(placement)
    return distinct


def _agree(first: Placement, second: Placement) -> bool:
    apart_s = first.clock.times_s + first.lag_s - second.clock.times_s - second.lag_s
    return bool(np.abs(apart_s).min() < 3 * first.clock.period_s)


def _leads(edges: Edges, length: int, clock: FrameClock, log: Edges) -> Iterator[tuple[Edges, float, float]]:
    """Runs of the clip's edges, each with a scale and a lag that lay its middle on the log."""
    breaks = np.flatnonzero(np.diff(edges.rising) == 0) + 1  # An edge was missed there.
    stretches = np.split(np.arange(len(edges)), breaks)
    length = min(length, len(log), max(map(len, stretches)))
    if length < MIN_BURST_EDGES:
        return
    starts = [start for stretch in stretches for start in stretch[: max(0, len(stretch) - length + 1) : length // 2]]
    log_runs_s = sliding_window_view(log.times_s, length)
    centred_s = log_runs_s - log_runs_s.mean(axis=1, keepdims=True)
    spreads_s2 = np.einsum("re,re->r", centred_s, centred_s)
    for start in starts[:: -(-len(starts) // _RUNS_TRIED)]:
        run = edges[start : start + length]
        own_s = run.times_s - run.times_s.mean()
        products_s2 = centred_s @ own_s
        misses_s2 = own_s @ own_s - products_s2**2 / spreads_s2
        misses_s2[log.rising[: len(misses_s2)] != run.rising[0]] = np.inf
        for place in np.argsort(misses_s2)[:_PLACES_TRIED]:
            scale = float(spreads_s2[place] / products_s2[place])
            is_plausible = _TRUE_RATES_HZ[0] < 1 / (scale * clock.period_s) < _TRUE_RATES_HZ[1]
            if is_plausible and misses_s2[place] < length * (1.5 * _EDGE_SD_PERIODS * clock.period_s) ** 2:
                yield run, scale, float(log_runs_s[place].mean() - run.times_s.mean())


def _grown(
    edges: Edges, light: int, run: Edges, clock: FrameClock, log: Edges, scale: float, lag_s: float
) -> Placement | None:
    """Takes in ever more distant edges, and fits the line again each time."""
    middle_s, reach_s = float(run.times_s.mean()), run.end_s - run.start_s
    distances_s, sd_s = edges.times_s - middle_s, _EDGE_SD_PERIODS * clock.period_s * scale
    while True:
        offsets_s = Edges(middle_s + scale * distances_s, edges.rising).offsets_to(log, lag_s)
        is_reached = np.abs(distances_s) <= reach_s
        is_matched = is_reached & (np.abs(offsets_s) < 4 * sd_s)
        if is_matched.sum() < MIN_BURST_EDGES:
            return None
        slope, shift_s = np.polyfit(distances_s[is_matched], offsets_s[is_matched], 1)
        scale, lag_s = scale + slope, lag_s + shift_s
        if is_reached.all():
            break
        reach_s *= 2
    # The rate is known as well as a line through points with this scatter is.
    drift_limit = 4 * sd_s / (scale * distances_s[is_matched].std() * np.sqrt(is_matched.sum()))
    true_clock = clock.scaled(scale, middle_s, float(drift_limit))
    start_s, end_s = true_clock.times_s[[0, -1]] + lag_s
    filmed = log[(log.times_s > start_s) & (log.times_s < end_s)]
    if len(filmed) < MIN_BURST_EDGES:
        return None
    misses_s = -filmed.offsets_to(Edges(middle_s + scale * distances_s + lag_s, edges.rising))
    score = float(edge_scores(misses_s, sd_s, spacing_s=_flash_period_s(filmed)).sum())
    is_seen = np.abs(misses_s) < 4 * sd_s
    return Placement(true_clock, float(lag_s), score, light, filmed[is_seen], misses_s[is_seen])
