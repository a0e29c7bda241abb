"""Aligning clips to the first of them by the changes of light that they share."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rig.arrays import Floats
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.sync.evidence import ASSUMED_DRIFT, Anchor, Evidence
from rig.sync.film import FilmReader
from rig.sync.flashes import Edges
from rig.sync.frame_clock import FrameClock, clocks_of
from rig.sync.lights import Light, find_lights
from rig.sync.measure import AMBIGUOUS

NOTHING_SHARED = "No change of light is shared with {other}. Show every camera the same flash, lamp or LED."
_PAUSE_S = 1.5
_MISSED_EDGE_CHANCE = 0.07
# Scores are log likelihood ratios against a chance match.
_CONVINCING_SCORE = 4.0
_RIVAL_SHARE = 0.65
_SAME_ALIGNMENT_S = 0.5
_MOST_EDGES_PER_EPISODE = 128


@dataclass(frozen=True)
class Watched:
    evidence: Evidence
    lights: list[Light] = field(default_factory=list)


@dataclass(frozen=True)
class _Match:
    score: float
    is_ambiguous: bool
    edges: Edges
    lags_s: Floats

    @property
    def lag_s(self) -> float:
        return float(np.median(self.lags_s))


def watch_clip(path: Path) -> Watched:
    try:
        clip = Clip.open(path)
        clock, *others = clocks_of(clip)
        for other in others:  # With no log, nothing says which of the two is right.
            clock = replace(clock, frame_error_s=float(np.abs(other.times_s - clock.times_s).max()))
        with closing(FilmReader(clip)) as reader:
            lights = find_lights(reader, clock)
    except MediaError as error:
        return Watched(Evidence(path, failure=str(error)))
    return Watched(Evidence(path, clip.pts_s, clock, assumed_drift=2 * ASSUMED_DRIFT), lights)


def align_to_first(clips: list[Watched]) -> list[Evidence]:
    first, *others = clips
    aligned = [_align(other, first) for other in others]
    clock = first.evidence.clock
    if clock is None:
        return [first.evidence, *aligned]
    if not any(evidence.anchors for evidence in aligned):
        ambiguous = any(evidence.failure == AMBIGUOUS for evidence in aligned)
        failure = AMBIGUOUS if ambiguous else NOTHING_SHARED.format(other="any other clip")
        return [replace(first.evidence, failure=failure), *aligned]
    # The first clip is the clock, so nothing about it can be off.
    own = [Anchor(float(time_s), 0.0, 1e-9, 1e-6) for time_s in clock.times_s[[0, -1]]]
    return [replace(first.evidence, anchors=own, assumed_drift=1e-9), *aligned]


def _align(clip: Watched, first: Watched) -> Evidence:
    clock, first_clock = clip.evidence.clock, first.evidence.clock
    if clock is None:
        return clip.evidence
    nothing = replace(clip.evidence, failure=NOTHING_SHARED.format(other=first.evidence.path.name))
    if first_clock is None:
        return nothing
    matches = [
        match
        for light in clip.lights
        for episode in _episodes(light.edges)
        for other in first.lights
        if (
            match := _match(
                episode, other.edges, clock, first_clock, [light.position_px, other.position_px].count(None)
            )
        )
    ]
    clear = [match for match in matches if not match.is_ambiguous]
    groups = [[other for other in clear if abs(other.lag_s - one.lag_s) < _SAME_ALIGNMENT_S] for one in clear]
    groups = sorted(map(_without_overlaps, groups), key=_total_score, reverse=True)
    if not groups:
        return replace(clip.evidence, failure=AMBIGUOUS) if matches else nothing
    best = groups[0]
    rivals = [group for group in groups if abs(group[0].lag_s - best[0].lag_s) >= _SAME_ALIGNMENT_S]
    rival_score = max(map(_total_score, rivals), default=0.0)
    # A stray glint or two must not outvote a pattern that is plainly shared, however ambiguous.
    is_stray = sum(len(match.edges) for match in best) < 4 and len(clear) < len(matches)
    if is_stray or rival_score > _RIVAL_SHARE * _total_score(best):
        return replace(clip.evidence, failure=AMBIGUOUS)
    blind_s = (clock.period_s + first_clock.period_s) / 2
    anchors = [anchor for match in best for anchor in _anchors(match, blind_s, first_clock.frame_error_s)]
    return replace(clip.evidence, anchors=sorted(anchors, key=lambda anchor: anchor.clip_time_s))


def _total_score(matches: list[_Match]) -> float:
    return sum(match.score for match in matches)


def _without_overlaps(matches: list[_Match]) -> list[_Match]:
    """The best match for each stretch of time. A light and its reflection are not two witnesses."""
    kept: list[_Match] = []
    strongest = max(len(match.edges) for match in matches)
    for match in sorted(matches, key=lambda match: -match.score):
        apart = (match.edges.start_s > other.edges.end_s or match.edges.end_s < other.edges.start_s for other in kept)
        if len(match.edges) >= strongest / 8 and all(apart):
            kept.append(match)
    return kept


def _at_pauses(edges: Edges) -> list[slice]:
    starts = [0, *np.flatnonzero(np.diff(edges.times_s) > _PAUSE_S) + 1, len(edges)]
    return [slice(start, stop) for start, stop in zip(starts, starts[1:], strict=False)]


def _episodes(edges: Edges) -> list[Edges]:
    """Each burst alone, so that a frame lost between two shows. Scattered edges make one pattern together."""
    scattered = np.ones(len(edges), bool)
    episodes = []
    for run in _at_pauses(edges):
        if len(edges[run]) >= 12:
            scattered[run] = False
            episodes.append(edges[run])
    episodes += [edges[scattered]] if scattered.any() else []
    return [
        episode[piece[0] : piece[-1] + 1]
        for episode in episodes
        for piece in np.array_split(np.arange(len(episode)), -(-len(episode) // _MOST_EDGES_PER_EPISODE))
    ]


def _match(edges: Edges, other: Edges, clock: FrameClock, other_clock: FrameClock, room_lights: int) -> _Match | None:
    """`room_lights` counts how many of the two change the whole picture, which motion seldom mimics."""
    shifts_s = edges.shifts_onto(other)
    if not len(shifts_s):
        return None
    sd_s = np.hypot(clock.period_s, other_clock.period_s) * 0.3 + ASSUMED_DRIFT * (edges.end_s - edges.start_s)
    for _ in range(2):
        offsets_s = edges.offsets_to(other, shifts_s)
        near = np.abs(offsets_s) < 2.5 * sd_s
        shifts_s = shifts_s + np.where(near, offsets_s, 0).sum(axis=1) / np.maximum(near.sum(axis=1), 1)
    offsets_s = edges.offsets_to(other, shifts_s)
    start_s, end_s = other_clock.times_s[[0, -1]]
    spacing_s = 2 * np.median(np.diff(other.times_s)) if len(other) >= 12 else (end_s - start_s) / len(other)
    likelihood = np.exp(-0.5 * (offsets_s / sd_s) ** 2) * spacing_s / (sd_s * np.sqrt(2 * np.pi))
    shifted_s = edges.times_s + shifts_s[:, None]
    filmed = (shifted_s > start_s) & (shifted_s < end_s)
    scores = (np.log(_MISSED_EDGE_CHANCE + likelihood) * filmed).sum(axis=1)
    best = int(scores.argmax())
    matched = np.abs(offsets_s[best]) < 3 * sd_s
    # Among dense edges a few can agree by chance, so a pattern must agree more the longer it is.
    if scores[best] < _CONVINCING_SCORE + 0.15 * len(edges) or matched.sum() < 0.6 * filmed[best].sum():
        return None
    if matched.sum() + room_lights < 2:
        return None
    rival = scores[np.abs(shifts_s - shifts_s[best]) > 3 * sd_s].max(initial=-np.inf)
    is_ambiguous = rival > _RIVAL_SHARE * scores[best]
    score = float(scores[best]) + _CONVINCING_SCORE * (room_lights == 2)
    return _Match(score, bool(is_ambiguous), edges[matched], shifts_s[best] + offsets_s[best, matched])


def _anchors(match: _Match, blind_s: float, clock_error_s: float) -> list[Anchor]:
    """`blind_s` is the most by which one edge can be mistimed between the two clips."""
    anchors = []
    for run in _at_pauses(match.edges):
        edges, lags_s = match.edges[run], match.lags_s[run]
        # A camera's response moves rising and falling edges opposite ways, so each kind gets equal weight.
        kinds = [lags_s[edges.rising == rising] for rising in (True, False) if rising in edges.rising]
        lag_s = float(np.mean([kind.mean() for kind in kinds]))
        sd_s, error_s = blind_s / 2.5, 1.5 * blind_s + float(np.ptp(lags_s)) / 2
        if len(lags_s) >= 8 and len(kinds) == 2:
            scatter_s = np.concatenate([kind - kind.mean() for kind in kinds]).std()
            sd_s = float(np.hypot(scatter_s / np.sqrt(len(lags_s) - 2), blind_s / len(lags_s)))
            error_s = min(error_s, 3.3 * sd_s + 5e-4)
        anchors.append(Anchor(float(edges.times_s.mean()), lag_s, sd_s, error_s + clock_error_s))
    return anchors
