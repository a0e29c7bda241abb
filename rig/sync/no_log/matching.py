"""Laying the edges that one clip saw onto those that another saw."""

from dataclasses import dataclass

import numpy as np

from rig.arrays import Floats
from rig.sync.flashes import Edges
from rig.sync.timing.frame_clock import ASSUMED_DRIFT, FrameClock

_MISSED_EDGE_CHANCE = 0.07
# Scores are log likelihood ratios against a chance match.
_CONVINCING_SCORE = 4.0
# Another offset that scores this share of the best one's leaves the choice open.
RIVAL_SHARE = 0.65


@dataclass(frozen=True)
class Match:
    score: float
    edges: Edges
    lags_s: Floats
    # Other lags that explain the edges about as well.
    rival_lags_s: Floats

    @property
    def lag_s(self) -> float:
        return float(np.median(self.lags_s))

    @property
    def is_ambiguous(self) -> bool:
        return bool(len(self.rival_lags_s))


def edge_scores(offsets_s: Floats, sd_s: float, spacing_s: float) -> Floats:
    """How much likelier each offset is for a shared edge than for chance, among edges that are this far apart."""
    likelihood = np.exp(-0.5 * (offsets_s / sd_s) ** 2) * spacing_s / (sd_s * np.sqrt(2 * np.pi))
    return np.asarray(np.log(_MISSED_EDGE_CHANCE + likelihood))


def match_edges(
    edges: Edges, other: Edges, clock: FrameClock, other_clock: FrameClock, room_lights: int
) -> Match | None:
    """`room_lights` counts how many of the two change the whole picture, which motion seldom mimics."""
    shifts_s = edges.shifts_onto(other)
    if not len(shifts_s):
        return None
    sd_s = float(np.hypot(clock.period_s, other_clock.period_s)) * 0.3 + ASSUMED_DRIFT * (edges.end_s - edges.start_s)
    for _ in range(2):
        offsets_s = edges.offsets_to(other, shifts_s)
        near = np.abs(offsets_s) < 2.5 * sd_s
        shifts_s = shifts_s + np.where(near, offsets_s, 0).sum(axis=1) / np.maximum(near.sum(axis=1), 1)
    offsets_s = edges.offsets_to(other, shifts_s)
    start_s, end_s = other_clock.times_s[[0, -1]]
    spacing_s = 2 * float(np.median(np.diff(other.times_s))) if len(other) >= 12 else (end_s - start_s) / len(other)
    shifted_s = edges.times_s + shifts_s[:, None]
    filmed = (shifted_s > start_s) & (shifted_s < end_s)
    scores = (edge_scores(offsets_s, sd_s, spacing_s) * filmed).sum(axis=1)
    best = int(scores.argmax())
    matched = np.abs(offsets_s[best]) < 3 * sd_s
    # Among dense edges a few can agree by chance, so a pattern must agree more the longer it is.
    is_convincing = scores >= _CONVINCING_SCORE + 0.15 * filmed.sum(axis=1)
    if scores[best] < _CONVINCING_SCORE + 0.15 * len(edges) or matched.sum() < 0.6 * filmed[best].sum():
        return None
    if matched.sum() + room_lights < 2:
        return None
    # A pattern that repeats scores most where the clips overlap most, which says nothing about the truth.
    scores_per_edge = scores / np.maximum(filmed.sum(axis=1), 1)
    is_rival = is_convincing & (scores_per_edge > RIVAL_SHARE * scores_per_edge[best])
    is_rival = (is_rival | (scores > RIVAL_SHARE * scores[best])) & (np.abs(shifts_s - shifts_s[best]) > 3 * sd_s)
    score = float(scores[best]) + _CONVINCING_SCORE * (room_lights == 2)
    return Match(score, edges[matched], shifts_s[best] + offsets_s[best, matched], shifts_s[is_rival])
