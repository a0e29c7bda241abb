"""Measuring anyone's footage: its log may outlast it or be sparse, and its stated frame rate may be wrong."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from rig.sync.evidence import AMBIGUOUS, Anchor, Doubt, Evidence
from rig.sync.flashes import MIN_BURST_EDGES, Edges, FlashLog
from rig.sync.measure import NOT_SEEN, measure_clip
from rig.sync.no_log.by_light import Watched, watch_clip
from rig.sync.no_log.matching import RIVAL_SHARE
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.placement import Placement, placements

_TOO_SPARSE = (
    "The flashes are too few or too far apart to be timed finely. Add a burst of a dozen quick flashes at each end."
)
# With a free offset and a free speed, chance reaches a log likelihood ratio of about 15 in a long log.
_CONVINCING_SCORE = 20.0
_PLACES_MEASURED = 2
_MOST_LOST_S = 0.5


def measure_footage(path: Path, log: FlashLog) -> Evidence:
    watch = cache(partial(watch_clip, path))
    evidence = _found_in_log(path, log, watch)
    # A log that ends with the LED on may mean the opposite, as it does for an LED that is wired to sink current.
    if (evidence.doubts or not evidence.anchors) and log.rising[-1] and len(log) > MIN_BURST_EDGES:
        other = _found_in_log(path, inverted := log.inverted(), watch)
        if other.anchors and not other.doubts:
            evidence, log = other, inverted
    is_in_bursts = len(log.bursts) == len(log.after_pauses) + 1
    if evidence.glimpses and not is_in_bursts and (doubt := _contradiction(evidence, watch(), log)):
        return replace(evidence, doubts=[doubt, *evidence.doubts])
    return evidence


def _contradiction(evidence: Evidence, watched: Watched, log: FlashLog) -> Doubt | None:
    """The fit leaves out lone flashes, and frames that do not follow the code. Their edges must agree with it too."""
    own, clock, led_px = evidence.clock, watched.evidence.clock, evidence.glimpses[0].position_px
    lights = [
        light for light in watched.lights if math.dist(light.position_px or led_px, led_px) < evidence.height_px / 10
    ]
    if not own or not clock or not lights:
        return None
    edges = max((light.edges for light in lights), key=len)
    at_s = np.interp(edges.times_s, clock.times_s, own.times_s)
    lags_s = np.interp(at_s, *np.transpose([(anchor.clip_time_s, anchor.lag_s) for anchor in evidence.anchors]))
    seen = Edges(at_s + lags_s, edges.rising)
    misses_s = seen.offsets_to(log)
    # A short exposure puts an edge up to half a frame out, and a passing hand makes edges of its own.
    is_off = (np.abs(misses_s) > 0.6 * own.period_s) & (np.abs(misses_s) < _MOST_LOST_S)
    is_alike = np.abs(np.diff(misses_s)) < own.period_s
    shifted = np.flatnonzero(is_off[1:] & is_off[:-1] & is_alike & (np.diff(edges.rising) != 0))
    if not len(shifted):
        return None
    first_s = edges.times_s[shifted[0]]
    reason = f"The flashes are out of step at {first_s:.0f} s: frames were lost or added. Check the recorder."
    return Doubt(reason, float(np.abs(misses_s[shifted]).max()) + own.period_s)


def _found_in_log(path: Path, log: FlashLog, watch: Callable[[], Watched]) -> Evidence:
    """The quickest way first: bursts near the clip's ends, then a plain light anywhere, and then a faint one."""
    evidence = measure_clip(path, log, scan="ends")
    if not evidence.anchors and len(evidence.pts_s):
        if placed := _placed_by_its_lights(path, log, watch()):
            return placed
        if (further := measure_clip(path, log, scan="middle")).failure != NOT_SEEN:
            evidence = further
    # With a burst at each end and no other, the doubts say truly what is amiss.
    if evidence.clock and evidence.doubts and len(log.after_pauses) != 1:
        filmed = _measured_at(path, log, evidence.clock, evidence.anchors[0].lag_s)
        return filmed if filmed and len(filmed.doubts) < len(evidence.doubts) else evidence
    return evidence


def _placed_by_its_lights(path: Path, log: FlashLog, watched: Watched) -> Evidence | None:
    if (clock := watched.evidence.clock) is None:
        return None
    places = placements([light.edges for light in watched.lights], clock, log)
    for place in places[:_PLACES_MEASURED]:
        has_stated_rate = abs(place.clock.scale - 1) < place.clock.drift_limit + clock.drift_limit
        middle_s = float(place.edges.times_s.mean()) - place.lag_s
        lag_s = place.lag_s + middle_s - float(np.interp(middle_s, place.clock.times_s, clock.times_s))
        if has_stated_rate and (evidence := _measured_at(path, log, clock, lag_s)):
            return evidence
        if evidence := _measured_at(path, log, place.clock, place.lag_s):
            return evidence
    if not places or places[0].score < _CONVINCING_SCORE or not places[0].is_sparse:
        return None
    if any(rival.score > RIVAL_SHARE * places[0].score for rival in places[1:]):
        return replace(watched.evidence, failure=AMBIGUOUS)
    position_px = watched.lights[places[0].light].position_px
    return replace(_roughly(watched.evidence, places[0], log), led_row_px=position_px and position_px[1])


def _measured_at(path: Path, log: FlashLog, clock: FrameClock, lag_s: float) -> Evidence | None:
    """Against the part of the log that the clip should show, unless the log has just a burst for each end."""
    filmed = log.between(clock.times_s[0] + lag_s - clock.period_s, clock.times_s[-1] + lag_s + clock.period_s)
    if len(filmed) < MIN_BURST_EDGES or filmed.fits_elsewhere_in(log, clock.period_s / 4):
        return None
    part = log if len(log.after_pauses) == 1 else filmed
    evidence = measure_clip(path, part, lag_s, clock=None if clock.scale == 1 else clock, scan="nowhere")
    return evidence if evidence.anchors else None


def _roughly(watched: Evidence, place: Placement, log: FlashLog) -> Evidence:
    """Each edge is only known to within a frame, so a lost frame could hide among them."""
    clock = place.clock
    error_s = clock.period_s / 2 + float(np.abs(place.misses_s).max())
    ends_s = place.edges.times_s[[0, -1]] - place.lag_s
    anchors = [Anchor(float(at_s), place.lag_s, error_s / np.sqrt(len(place.edges)), error_s) for at_s in ends_s]
    doubts = [Doubt(_TOO_SPARSE, clock.period_s)]
    return replace(watched, clock=clock, anchors=anchors, doubts=doubts, log_error_s=log.error_s)
