"""Aligning clips to the first of them by the changes of light that they share."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from rig.errors import MediaError
from rig.media.clip import Clip
from rig.sync.detect.film import FilmReader
from rig.sync.evidence import AMBIGUOUS, LONGEST_UNCHECKED_S, ONE_PLACE_ONLY, Anchor, Doubt, Evidence
from rig.sync.flashes import Edges
from rig.sync.no_log.lights import SeenLight, find_lights
from rig.sync.no_log.matching import RIVAL_SHARE, Match, match_edges
from rig.sync.timing.frame_clock import ASSUMED_DRIFT, clocks_of

_NOTHING_SHARED = "No change of light is shared with {other}. Show every camera the same flash, lamp or LED."
_PAUSE_S = 1.5
_SAME_ALIGNMENT_S = 0.5
_MOST_EDGES_PER_EPISODE = 128
_FEWEST_EDGES_TO_AVERAGE = 8
_SHORTEST_PIECE_S = 3.0


@dataclass(frozen=True)
class Watched:
    evidence: Evidence
    lights: list[SeenLight] = field(default_factory=list)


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
    return Watched(Evidence(path, clip.pts_s, clock, height_px=clip.height), lights)


def align_by_light(clip: Watched, first: Watched) -> Evidence:
    """Its anchors lead to the first clip's frame clock."""
    clock, first_clock = clip.evidence.clock, first.evidence.clock
    if clock is None:
        return clip.evidence
    nothing = replace(clip.evidence, failure=_NOTHING_SHARED.format(other=first.evidence.path.name))
    if first_clock is None:
        return nothing
    matches = [
        match
        for light in clip.lights
        for episode in _episodes(light.edges)
        for other in first.lights
        if (
            match := match_edges(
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
    # Nor may a weak match overrule a strong one that repeats, unless it picks one of that one's offsets.
    is_contradicted = any(
        np.abs(np.append(match.rival_lags_s, match.lag_s) - best[0].lag_s).min() > 2 * clock.period_s
        for match in matches
        if match.is_ambiguous and RIVAL_SHARE * match.score > _total_score(best)
    )
    if is_stray or is_contradicted or rival_score > RIVAL_SHARE * _total_score(best):
        return replace(clip.evidence, failure=AMBIGUOUS)
    blind_s = (clock.period_s + first_clock.period_s) / 2
    anchors = [anchor for match in best for anchor in _anchors(match, blind_s, first_clock.frame_error_s)]
    changes_s = np.sort(np.concatenate([match.edges.times_s for match in best]))
    unchecked_s = max(changes_s[0] - clock.times_s[0], clock.times_s[-1] - changes_s[-1])
    is_one_burst = np.diff(changes_s).max(initial=0) <= _PAUSE_S and unchecked_s > LONGEST_UNCHECKED_S
    return replace(
        clip.evidence,
        clock=replace(clock, drift_limit=clock.drift_limit + ASSUMED_DRIFT),
        anchors=sorted(anchors, key=lambda anchor: anchor.clip_time_s),
        doubts=[Doubt(ONE_PLACE_ONLY, clock.period_s)] if is_one_burst else [],
    )


def _total_score(matches: list[Match]) -> float:
    return sum(match.score for match in matches)


def _without_overlaps(matches: list[Match]) -> list[Match]:
    """The best match for each stretch of time. A light and its reflection are not two witnesses."""
    kept: list[Match] = []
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


def _in_pieces(edges: Edges) -> list[slice]:
    """Runs between pauses. A long one is cut up, so that it gives drift too."""
    pieces = []
    for run in _at_pauses(edges):
        count = min(
            len(edges[run]) // (2 * _FEWEST_EDGES_TO_AVERAGE), int(np.ptp(edges.times_s[run]) / _SHORTEST_PIECE_S)
        )
        ends = np.linspace(run.start, run.stop, max(1, count) + 1).round().astype(int)
        pieces += [slice(start, stop) for start, stop in pairwise(ends)]
    return pieces


def _anchors(match: Match, blind_s: float, clock_error_s: float) -> list[Anchor]:
    """`blind_s` is the most by which one edge can be mistimed between the two clips."""
    anchors = []
    for run in _in_pieces(match.edges):
        edges, lags_s = match.edges[run], match.lags_s[run]
        # A camera's response moves rising and falling edges opposite ways, so each kind gets equal weight.
        kinds = [lags_s[edges.rising == rising] for rising in (True, False) if rising in edges.rising]
        lag_s = float(np.mean([kind.mean() for kind in kinds]))
        sd_s, error_s = blind_s / 2.5, 1.5 * blind_s + float(np.ptp(lags_s)) / 2
        if len(lags_s) >= _FEWEST_EDGES_TO_AVERAGE and len(kinds) == 2:
            scatter_s = np.concatenate([kind - kind.mean() for kind in kinds]).std()
            sd_s = float(np.hypot(scatter_s / np.sqrt(len(lags_s) - 2), blind_s / len(lags_s)))
            error_s = min(error_s, 3.3 * sd_s + 5e-4)
        anchors.append(Anchor(float(edges.times_s.mean()), lag_s, sd_s, error_s + clock_error_s))
    return anchors
