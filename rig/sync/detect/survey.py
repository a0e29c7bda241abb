"""Looking through one clip for the bursts of a log, decoding as little as will do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Literal

import numpy as np

from rig.sync.detect.film import MAX_FILM_FRAMES, Film, FilmReader
from rig.sync.detect.places import LONGEST_MONITOR_DELAY_S, places_of
from rig.sync.detect.search import PATCH_RADIUS_CELLS, Patch, Pattern, Spot, patch_around, spots
from rig.sync.detect.trace import trace_of
from rig.sync.detect.tracking import tracked_patch
from rig.sync.flashes import Edges, FlashLog
from rig.sync.no_log.lights import blinks_irregularly
from rig.sync.timing.fit import Fit, fit_burst, persistence_in
from rig.sync.timing.frame_clock import FrameClock

# Recordings usually start and stop within this of their bursts.
_USUAL_LEAD_S = 6.0
_WORTH_A_LOOK = 0.45
# A lamp that blinks steadily follows a code less well than this.
_SURELY_THE_CODE = 0.8
_SEARCHED_DRIFT = 150e-6
# A codec that predicts frames trails by up to this much, which the fit allows for.
_LEAST_PERSISTENCE = 0.04


Extent = Literal["nowhere", "ends", "middle", "everywhere"]


@dataclass(frozen=True)
class Hints:
    """Where to look for the bursts: at `lag_s`, roughly the log's time less the timestamps, and then by a scan."""

    lag_s: float | None = None
    scan: Extent = "everywhere"


@dataclass(frozen=True)
class Sighting:
    burst_number: int
    position_px: tuple[float, float]
    fit: Fit
    seen: Edges
    share_seen: float
    # What was undone of the camera's noise reduction; see `Patch.sharpened`.
    persistence: float = 0.0
    has_unbroken_streak: bool = False
    # The same light in a row far from this one, which tells how the shutter rolls.
    in_other_row: Sighting | None = None

    @property
    def is_plain(self) -> bool:
        """So good that no other place in the picture is worth trying."""
        return self.fit.is_clean and self.share_seen > 0.7 and self.fit.misfit < 0.03

    @property
    def rank(self) -> tuple[bool, float]:
        return (self.fit.is_clean, -self.fit.misfit / self.share_seen**2 if self.fit.is_clean else self.fit.trace.score)


class Survey:
    """The sightings that one clock gives."""

    def __init__(self, reader: FilmReader, log: FlashLog, clock: FrameClock) -> None:
        self.clock = clock
        self.saw_another_code = False
        self._reader, self._log = reader, log

    def sightings(self, hints: Hints) -> list[Sighting]:
        followed = map(self._follow_the_best, self._leads(hints))
        return next(filter(self._are_credible, followed), [])

    def _leads(self, hints: Hints) -> Iterator[Sighting]:
        if hints.lag_s is not None:
            yield from filter(
                None, (self.sight(number, hints.lag_s, 1.0, expected=False) for number in self._outer_bursts())
            )
        yield from self._scan(hints.scan)

    def _are_credible(self, sightings: list[Sighting]) -> bool:
        """Another take's code can roughly fit one burst by chance, but not cleanly, and not two at one lag."""
        if any(sighting.fit.is_clean for sighting in sightings):
            return True
        return any(
            later.seen.start_s - earlier.seen.end_s > 0.5
            and abs(later.fit.lag_s - earlier.fit.lag_s) < self._reach_s(earlier, later.burst_number)
            for earlier, later in pairwise(sightings)
        )

    def _reach_s(self, known: Sighting, burst_number: int) -> float:
        distance_s = abs(self._log.bursts[burst_number].start_s - known.seen.start_s)
        return 3 * self.clock.period_s + _SEARCHED_DRIFT * distance_s

    def _outer_bursts(self) -> list[int]:
        numbers = list(range(len(self._log.bursts)))
        return numbers if len(numbers) <= 6 else numbers[:3] + numbers[-3:]

    def _scan(self, extent: Extent) -> Iterator[Sighting]:
        start_s, end_s = self.clock.times_s[[0, -1]]
        last = len(self._log.bursts) - 1
        closing_s = end_s - _USUAL_LEAD_S - _length_s(self._log.bursts[last])
        passes = [
            ([0], start_s, start_s + _USUAL_LEAD_S, False),
            ([0], start_s, start_s + _USUAL_LEAD_S, True),
            ([last], max(start_s, closing_s), closing_s + _USUAL_LEAD_S, True),
            (self._outer_bursts(), start_s, end_s, end_s - start_s < 60),
        ]
        for numbers, from_s, until_s, thorough in {
            "nowhere": [],
            "ends": passes[:3],
            "middle": passes[3:],
            "everywhere": passes,
        }[extent]:
            window_s = max(_length_s(self._log.bursts[number]) for number in numbers) + 0.5
            window_s = min(window_s, MAX_FILM_FRAMES * self.clock.period_s / 3)
            for window_start_s in np.arange(from_s, min(until_s, end_s), 0.6 * window_s):
                frames = self.clock.frames_between(window_start_s, window_start_s + window_s)
                if len(frames) > 8 and (sighting := self._search_window(frames, numbers, thorough)):
                    yield sighting

    def _search_window(self, frames: range, numbers: list[int], thorough: bool) -> Sighting | None:
        film = self._reader.read(frames)
        start_s, end_s = self.clock.times_s[[film.frames[0], film.frames[-1]]]
        leads = []
        for number in numbers:
            burst = self._log.bursts[number]
            middle_s = (burst.start_s + burst.end_s) / 2
            pattern = Pattern(self._log, burst, self.clock, film.frames, (middle_s - end_s, middle_s - start_s))
            for level in [film, film.pooled] if thorough else [film]:
                for spot in islice(spots(level, pattern, thorough), 2 if thorough else 1):
                    leads.append((spot.score, number, spot.lag_s))
                    if thorough and not self.saw_another_code:
                        patch = patch_around(level, spot.row, spot.column)
                        self.saw_another_code = blinks_irregularly(patch, self.clock)
        tried: list[float] = []
        for score, number, lag_s in sorted(leads, reverse=True)[:3]:
            if score >= _WORTH_A_LOOK and all(abs(lag_s - other_s) > 0.05 for other_s in tried):
                tried.append(lag_s)
                if sighting := self.sight(number, lag_s, 2 * self.clock.period_s, expected=False):
                    return sighting
        return None

    def _follow_the_best(self, first: Sighting) -> list[Sighting]:
        """The first may be a chance match, which a far better one at another lag then shows."""
        sightings = self._follow(first)
        best = max(sightings, key=lambda sighting: sighting.rank)
        is_elsewhere = abs(best.fit.lag_s - first.fit.lag_s) > self._reach_s(best, first.burst_number)
        return self._follow(best) if is_elsewhere and best.fit.misfit < first.fit.misfit / 2 else sightings

    def _follow(self, first: Sighting) -> list[Sighting]:
        """Each burst is sought where the nearest one found says it is, then further out."""
        sightings = [first]
        for numbers in (range(first.burst_number + 1, len(self._log.bursts)), range(first.burst_number)[::-1]):
            known = first
            for number in numbers:
                reach_s = self._reach_s(known, number)
                sighting = self.sight(number, known.fit.lag_s, reach_s)
                if sighting is None or not sighting.fit.is_clean:
                    further = self.sight(number, known.fit.lag_s, reach_s + 3.0, expected=False)
                    sighting = further if further and further.fit.is_clean else sighting
                if sighting and not self._is_a_stranger(sighting, known, reach_s):
                    sightings.append(known := sighting)
        return sorted(sightings, key=lambda sighting: sighting.burst_number)

    def _is_a_stranger(self, sighting: Sighting, known: Sighting, reach_s: float) -> bool:
        """A hand can roughly follow a code, but hardly at the LED's place or lag."""
        distance_px = np.hypot(*np.subtract(sighting.position_px, known.position_px))
        is_elsewhere = (
            distance_px > 0.1 * self._reader.clip.width and abs(sighting.fit.lag_s - known.fit.lag_s) > reach_s
        )
        return bool(is_elsewhere and known.fit.is_clean and not sighting.fit.is_clean)

    def sight(self, number: int, lag_s: float, reach_s: float, expected: bool = True) -> Sighting | None:
        """`expected` says that something else points to this lag, so that less proof is needed."""
        burst = self._log.bursts[number]
        margin_s = reach_s + self.clock.period_s
        frames = self.clock.frames_between(burst.start_s - lag_s - margin_s, burst.end_s - lag_s + margin_s)
        if len(frames) <= 8:
            return None
        film = self._reader.read(frames)
        pattern = Pattern(self._log, burst, self.clock, film.frames, (lag_s - reach_s, lag_s + reach_s))
        best, is_best_tracked, found = None, False, []
        for patch, patch_lag_s, is_tracked in self._candidates(film, pattern, lag_s):
            sighting = self._fit(number, patch, patch_lag_s)
            found += [sighting] if sighting else []
            if sighting and is_tracked and not _gains_by_tracking(sighting, best):
                continue
            if sighting and _is_convincing(sighting, expected) and (best is None or sighting.rank > best.rank):
                best, is_best_tracked = sighting, is_tracked
                if best.is_plain:
                    break
        if best and is_best_tracked and best.fit.is_clean:
            return next((other for other in found if _shows_what_was_missed(other, best, film.cell_px)), best)
        return best and self._explained(best, film, expected)

    def _explained(self, first: Sighting, film: Film, expected: bool) -> Sighting | None:
        """The light itself, given one place that follows the code. That may be only its streak, or a late copy."""
        number, lag_s, period_s = first.burst_number, first.fit.lag_s, self.clock.period_s
        lags_s = lag_s - 1.5 * period_s, lag_s + max(1.5 * period_s, LONGEST_MONITOR_DELAY_S)
        pattern = Pattern(self._log, self._log.bursts[number], self.clock, film.frames, lags_s)
        column, row = (int(part / film.cell_px) for part in first.position_px)
        places = places_of(film, pattern, Spot(row, column, lag_s, 1.0), period_s)
        # No shutter explains a longer delay. What leads by more is the light itself, or only blinks rather like it.
        for place in sorted(places, key=lambda place: -place.lag_s):
            if place.lag_s > lag_s + 1.5 * period_s and (light := self._fit(number, place.patch, place.lag_s)):
                if _is_convincing(light, expected) and light.fit.is_clean:
                    first = light
                    break
                if light.fit.trace.score > _SURELY_THE_CODE:
                    return None
        alike = [place for place in places if abs(place.lag_s - first.fit.lag_s) <= 1.5 * period_s]
        if streaked := next((place for place in alike if place.has_streak), None):
            light = self._fit(number, streaked.patch, streaked.lag_s)
            if light is None or not _is_convincing(light, expected):
                return None
            return replace(light, has_unbroken_streak=streaked.is_streak_unbroken)
        # A place in the LED's own column may be a streak that is too faint to be known as one.
        x_px, y_px = first.position_px
        beside = [one for one in alike if abs(one.patch.position_px[0] - x_px) > 2 * PATCH_RADIUS_CELLS * film.cell_px]
        farthest = max(beside, key=lambda place: abs(place.patch.position_px[1] - y_px), default=None)
        if farthest and first.fit.is_clean:
            other = self._fit(number, farthest.patch, farthest.lag_s)
            if other and other.fit.is_clean and _is_convincing(other, expected):
                return replace(first, in_other_row=other)
        return first

    def _candidates(self, film: Film, pattern: Pattern, lag_s: float) -> Iterator[tuple[Patch, float, bool]]:
        """Patches with their lag, and whether they move. Cheapest first."""
        best_score, best_lag_s, best_px = 0.0, lag_s, None
        for pooled, thorough, count in ((False, False, 1), (False, True, 2), (True, True, 1)):
            level = film.pooled if pooled else film
            for spot in islice(spots(level, pattern, thorough), count):
                patch = patch_around(level, *pattern.centre_of(level, spot))
                if spot.score > best_score:
                    best_score, best_lag_s, best_px = spot.score, spot.lag_s, patch.position_px
                yield patch, spot.lag_s, False
        times_s, period_s = self.clock.times_s[film.frames.start : film.frames.stop], self.clock.period_s
        for guess_s, passes_px in dict.fromkeys([(best_lag_s, best_px), (lag_s, None)]):
            if tracked := tracked_patch(film, self._log.lit_share(times_s + guess_s, period_s), period_s, passes_px):
                yield tracked, guess_s, True

    def _fit(self, number: int, patch: Patch, lag_s: float) -> Sighting | None:
        burst = self._log.bursts[number]
        fit, persistence, left = None, 0.0, 0.0
        for _ in range(4):  # Each round undoes more of the filter, and so finds the steady frames better.
            trace = trace_of(patch.sharpened(persistence + left), self._log, burst, self.clock, lag_s)
            if trace is None or trace.score < 0.3:
                break
            fit = fit_burst(trace, self._log, self.clock.period_s, self.clock.frame_error_s)
            persistence += left
            left = (1 + persistence) * persistence_in(fit, self._log, self.clock.period_s)
            if (abs(left) if persistence else 0.25 * left) < 0.25 * _LEAST_PERSISTENCE:
                break
        if fit is None:
            return None
        trace = fit.trace
        around_s = np.concatenate([[-np.inf], trace.times_s + fit.lag_s, [np.inf]])
        after = np.searchsorted(around_s, burst.times_s)
        seen = around_s[after] - around_s[after - 1] < 2.5 * self.clock.period_s
        return Sighting(number, patch.position_px, fit, burst[seen], float(seen.mean()), persistence)


def _is_convincing(sighting: Sighting, expected: bool) -> bool:
    """Among many thousand cells and lags, noise alone follows a part of any code. A light does more."""
    edges, fit, trace = len(sighting.seen), sighting.fit, sighting.fit.trace
    contrast = float(trace.brightness.std())
    is_a_light = trace.glow_levels >= 3 and fit.misfit < 0.45 * contrast
    if fit.is_clean:
        enough = edges >= (10 if expected else 16) or sighting.share_seen >= 0.8
        return (
            is_a_light and enough and contrast > 0.3 and (trace.grain < 0.08 or fit.misfit < 0.04 or trace.score > 0.8)
        )
    return trace.glow_levels >= 10 and trace.grain < 0.1 and edges >= 24 and trace.score >= (0.6 if expected else 0.72)


def _gains_by_tracking(tracked: Sighting, still: Sighting | None) -> bool:
    """A track can leave a still LED just where a lost frame puts it out of step, which hides the loss."""
    if still and not still.fit.is_clean and tracked.fit.trace.score <= still.fit.trace.score:
        return False
    return tracked.share_seen >= 0.5


def _shows_what_was_missed(other: Sighting, tracked: Sighting, cell_px: float) -> bool:
    """The same LED, still blinking where the track left it, but out of step."""
    is_the_same = np.hypot(*np.subtract(other.position_px, tracked.position_px)) < 2 * cell_px
    sees_more = other.share_seen > tracked.share_seen + 0.1
    return bool(is_the_same and sees_more and not other.fit.is_clean and other.fit.trace.grain < 0.1)


def _length_s(burst: Edges) -> float:
    return burst.end_s - burst.start_s
