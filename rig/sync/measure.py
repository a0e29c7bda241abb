"""Measuring one clip against a flash log: which clock explains it, and what stays in doubt."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from rig.arrays import Flags
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.sync.detect.film import FilmReader
from rig.sync.detect.survey import Extent, Hints, Sighting, Survey
from rig.sync.evidence import (
    AMBIGUOUS,
    LONGEST_UNCHECKED_S,
    Anchor,
    Doubt,
    Evidence,
    Glimpse,
    anchor_pairs,
    count_of_frames,
)
from rig.sync.flashes import Edges, FlashLog
from rig.sync.timing import cadence
from rig.sync.timing.fit import Fit, drift_within, refine_together, response, shutter_changed
from rig.sync.timing.frame_clock import ASSUMED_DRIFT, FrameClock, clocks_of
from rig.sync.timing.lurches import lurches
from rig.sync.timing.shutter import readout_of

NOT_SEEN = "LED not seen. Check that an LED is in view, lit and not covered."
ANOTHER_TAKE = (
    "The LED flashes a code that is not in the log, as in a clip of another take. Check which file was copied."
)
# More than a crystal drifts, and a good part of the 0.1 % between 59.94 and 60 fps.
_OTHER_RATE = 300e-6
_PERSISTENCE_ERROR = 0.15
_SURE_SDS = 4.0
# A codec's errors are not independent from frame to frame, and can look like this much drift inside a burst.
_INNER_DRIFT_BIAS = 40e-6


def measure_clip(
    path: Path,
    log: FlashLog,
    lag_hint_s: float | None = None,
    known_repeats: Flags | None = None,
    clock: FrameClock | None = None,
    scan: Extent = "everywhere",
    may_be_captured: bool = True,
) -> Evidence:
    """`lag_hint_s` is roughly log time minus timestamp; it only saves time. Never raises for a bad clip.

    `clock` is tried instead of the clocks that the timestamps give. A file that is not captured, but is a camera's
    own, has no repeated or skipped pictures.
    """
    try:
        clip = Clip.open(path)
        if not log.bursts:
            return Evidence(path, clip.pts_s, failure=AMBIGUOUS)
        with closing(FilmReader(clip)) as reader:
            clocks = [clock] if clock else clocks_of(clip)
            evidence = _best_reading(
                reader, log, clocks, Hints(lag_hint_s, scan), known_repeats, may_be_captured
            ).evidence()
        if evidence.clock and known_repeats is not None:
            return replace(evidence, clock=evidence.clock.holding(known_repeats))
        return evidence
    except MediaError as error:
        return Evidence(path, failure=str(error))


class _Reading:
    """A survey with its bursts fitted together."""

    def __init__(self, reader: FilmReader, log: FlashLog, clock: FrameClock, hints: Hints) -> None:
        self._survey = Survey(reader, log, clock)
        self._log, self._clip = log, reader.clip
        self.clock, self.sightings = clock, self._survey.sightings(hints)
        self.fits = [sighting.fit for sighting in self.sightings]
        self.readout = readout_of(self.sightings, reader.clip.height, clock.period_s)
        self.is_clean = bool(self.fits) and all(fit.is_clean for fit in self.fits)
        self.inner_drift, self.inner_drift_error = drift_within(self.fits, log)
        self.doubts: list[Doubt] = []
        self.error_s = 0.0
        self.fits_another_rate = abs(self.inner_drift) > max(_OTHER_RATE, 5 * self.inner_drift_error)
        if self.is_clean:
            drift = self.drift if abs(self.drift) < 2 * ASSUMED_DRIFT else 0.0
            self.fits = refine_together(self.fits, log, clock.frame_error_s, drift)

    @property
    def lag_s(self) -> float | None:
        return self.fits[0].lag_s if self.fits else None

    @property
    def drift(self) -> float:
        if len(self.fits) < 2:
            return 0.0
        first, last = self.fits[0], self.fits[-1]
        return (last.lag_s - first.lag_s) / float(last.trace.times_s.mean() - first.trace.times_s.mean())

    @property
    def flashed_frames(self) -> range:
        return range(self.fits[0].trace.frames[0] + 4, self.fits[-1].trace.frames[-1] - 4)

    @property
    def misfit(self) -> float:
        return float(np.mean([fit.misfit for fit in self.fits])) if self.fits else np.inf

    @property
    def is_consistent(self) -> bool:
        return (
            self.is_clean
            and not self.fits_another_rate
            and all(
                0 in step.lost_frame_counts(self.clock.period_s, 0, self.clock.drift_limit)
                for step in anchor_pairs(self._anchors())
            )
        )

    @property
    def span_s(self) -> float:
        return float(np.ptp([fit.trace.times_s.mean() for fit in self.fits]))

    @property
    def drifts_inside_bursts(self) -> bool:
        """Lost frames cannot cause that. A logger's resonator can, and so can a wrong header."""
        is_sure = abs(self.inner_drift) > 2 * self.inner_drift_error
        return is_sure and self.inner_drift * np.sign(self.drift or self.inner_drift) > ASSUMED_DRIFT

    @property
    def rank(self) -> tuple[bool, int, float]:
        return self.is_consistent, sum(fit.is_clean for fit in self.fits), -self.misfit

    def evidence(self) -> Evidence:
        clip = self._clip
        if not self.sightings:
            is_foreign = self._survey.saw_another_code
            failure = ANOTHER_TAKE if is_foreign else NOT_SEEN
            return Evidence(clip.path, clip.pts_s, failure=failure, shows_another_code=is_foreign)
        seen = Edges(
            np.concatenate([sighting.seen.times_s for sighting in self.sightings]),
            np.concatenate([sighting.seen.rising for sighting in self.sightings]),
        )
        # A frame at most, and less where exposures are long enough to time each edge.
        blind_s = min(self.clock.period_s - min(fit.exposure_s for fit in self.fits), 0.008)
        # Where a log repeats one pattern, bursts that disagree may simply be the wrong ones.
        is_each_in_doubt = not self.is_consistent and len(self._log.after_pauses) > 1
        parts = [sighting.seen for sighting in self.sightings] if is_each_in_doubt else [seen]
        if all(part.fits_elsewhere_in(self._log, max(0.002, blind_s)) for part in parts):
            return Evidence(clip.path, clip.pts_s, failure=AMBIGUOUS)
        glimpses = [self._glimpse(*pair) for pair in zip(self.sightings, self.fits, strict=True)]
        doubts = [*self._unseen_bursts(), *self._irregularities(), *self.doubts]
        return Evidence(
            clip.path,
            clip.pts_s,
            self.clock,
            self._anchors(),
            doubts,
            glimpses,
            led_row_px=float(np.mean([sighting.position_px[1] for sighting in self.sightings])),
            height_px=clip.height,
            readout=self.readout,
            log_error_s=self._log.error_s,
        )

    def _anchors(self) -> list[Anchor]:
        """On the frame clock: the ends of exposures, less half the mean exposure."""
        if not self.fits:
            return []
        exposures_s = np.array([fit.exposure_s for fit in self.fits])
        has_two_shutters = shutter_changed(self.fits)
        rows_px = [sighting.position_px[1] for sighting in self.sightings]
        # A rolling shutter reads an LED that has moved up or down at another moment of the frame.
        readout_s = self.clock.period_s * max(0.0, np.ptp(rows_px) / self._clip.height - 0.02)
        moved_s = min(readout_s, np.ptp([fit.lag_s for fit in self.fits]))
        moved_s *= self.readout is None or self.readout.duration_s != 0
        trails = len(self._clip.keyframe_pts) < len(self._clip) and not self._clip.has_b_frames
        # A B-frame may copy a small, partly lit LED from a neighbour, so that exposures look shorter than they are.
        copied_s = 0.05 * self.clock.period_s * self._clip.has_b_frames
        anchors = []
        for fit, sighting in zip(self.fits, self.sightings, strict=True):
            shift_s = (fit.exposure_s - float(exposures_s.mean())) / 2
            error_s = fit.lag_error_s + moved_s + copied_s + self.error_s
            # Noise reduction often filters large changes less than small ones, so undoing it is only roughly right.
            error_s += _PERSISTENCE_ERROR * abs(sighting.persistence) / (1 + abs(sighting.persistence)) * fit.exposure_s
            if has_two_shutters:
                error_s += max(np.ptp(other.exposure_span_s) for other in self.fits) / 4
            else:
                error_s, shift_s = error_s + abs(shift_s), 0.0
            lag_s = fit.lag_s + shift_s + trails * fit.trailing_s
            anchors.append(Anchor(float(fit.trace.times_s.mean()), lag_s, fit.lag_sd_s, error_s))
        return anchors

    def _unseen_bursts(self) -> Iterator[Doubt]:
        period_s, (start_s, end_s) = self.clock.period_s, self.clock.times_s[[0, -1]]
        unflashed_s = max(
            self._log.start_s - self.fits[0].lag_s - start_s, end_s + self.fits[-1].lag_s - self._log.end_s
        )
        if not len(self._log.after_pauses) and unflashed_s > LONGEST_UNCHECKED_S:
            yield Doubt(
                "The log has one burst only, so a lost frame cannot be ruled out. Flash at both ends.", period_s
            )
        if self.sightings[0].burst_number > 0:
            if self._log.bursts[0].end_s - self.fits[0].lag_s < start_s + 1:
                yield Doubt("The clip starts late, after the opening burst. Check the camera.", period_s)
            else:
                yield Doubt("Opening burst hidden. Keep hands and instruments clear of the LED.", period_s)
        if self.sightings[-1].burst_number < len(self._log.bursts) - 1:
            early_s = self._log.bursts[-1].end_s - self.fits[-1].lag_s - end_s
            if early_s > 0:
                reason = f"The clip ends early, {early_s:.1f} s before the last flash. Check its power and its cables."
                yield Doubt(reason, period_s)
            else:
                yield Doubt("Closing burst hidden. Keep hands and instruments clear of the LED.", period_s)

    def _irregularities(self) -> Iterator[Doubt]:
        if not self.is_clean and self._log.are_multiples_of(0.01):
            yield Doubt("The log's times are rounded to 10 ms. Log them to 1 ms or better.", 3 * self.clock.period_s)
        elif not self.is_clean:
            reason = "Frames were lost or repeated during a burst. Record at the source's own frame rate."
            yield Doubt(reason, 3 * self.clock.period_s)
        elif self.fits_another_rate:
            reason = "Pictures were repeated or skipped at places unknown. Record at the source's own frame rate."
            yield Doubt(reason, self.clock.period_s)

    def _glimpse(self, sighting: Sighting, fit: Fit) -> Glimpse:
        trace = fit.trace
        times_s = trace.times_s + fit.lag_s
        expected = response(self._log.lit_share(times_s, fit.exposure_s), fit.bend)
        lit_frames = trace.frames[expected >= 0.99 * expected.max()]
        return Glimpse(int(lit_frames[len(lit_frames) // 2]), sighting.position_px, times_s, trace.brightness, expected)


def _best_reading(
    reader: FilmReader,
    log: FlashLog,
    clocks: list[FrameClock],
    hints: Hints,
    known_repeats: Flags | None,
    may_be_captured: bool,
) -> _Reading:
    card, *others = clocks
    if known_repeats is not None and known_repeats.any():
        for guess in cadence.from_repeats(card, known_repeats):
            if (reading := _Reading(reader, log, guess.source, hints)).is_consistent:
                return reading

    best = _Reading(reader, log, card, hints)
    hints = replace(hints, lag_s=best.lag_s) if best.fits else hints
    for clock in others:
        best, rival = sorted([best, _Reading(reader, log, clock, hints)], key=lambda one: one.rank)[::-1]
        if rival.is_consistent and rival.misfit < 1.5 * best.misfit:
            best.error_s = float(np.abs(best.clock.times_s - rival.clock.times_s).max())
    if best.fits and reader.is_interlaced:
        # Progressive pictures are often marked as interlaced, so the flashes decide.
        woven_log = replace(log, field_delay_s=card.period_s / 2)
        if (woven := _Reading(reader, woven_log, best.clock, hints)).rank > best.rank:
            best, log = woven, woven_log
    if card.scale != 1:
        return _at_its_own_rate(best, reader, log)
    if best.is_consistent and not (may_be_captured and _may_hide_slips(best)):
        return best
    if best.drifts_inside_bursts or (not best.is_clean and abs(best.drift) > _OTHER_RATE):
        steady = _at_its_own_rate(best, reader, log)
        is_no_crystal = abs(steady.clock.scale - 1) > card.drift_limit + steady.clock.drift_limit
        if steady.is_consistent and is_no_crystal and not _may_be_a_capture_card(steady):
            return steady

    jumps = cache(partial(lurches, reader.clip))

    def guesses() -> Iterator[cadence.Cadence]:
        yield from cadence.from_changes(card, reader.changes)
        if best.fits and not best.is_consistent and cadence.has_neighbouring_rate(card):
            yield from cadence.from_lurches(card, jumps(), reader.changes)

    for guess in guesses():
        if not best.fits and abs(guess.slips) < 0.01 * len(reader.clip):
            continue  # A few slips cannot be why nothing was found.
        reading = _Reading(reader, log, guess.source, hints)
        if len(reading.fits) < len(best.fits) or (best.is_consistent and reading.misfit > 1.1 * best.misfit):
            continue
        if reading.misfit < 0.7 * best.misfit and abs(guess.source.period_s / card.period_s - 1) > _OTHER_RATE:
            best.fits_another_rate = True
        if not reading.is_consistent or (best.is_consistent and not guess.slips):
            continue
        if guess.explains(card, reading.drift):
            if guess.is_doubtful(card, reading.flashed_frames, jumps):
                best.fits_another_rate = True
                continue
            return reading
        if guess.slips > 0 and not best.is_consistent:
            reason = f"{count_of_frames(guess.slips)} added between bursts, as repeated pictures. Check the recorder."
            reading.doubts.append(Doubt(reason, card.period_s))
            best = reading
    return best


def _at_its_own_rate(reading: _Reading, reader: FilmReader, log: FlashLog) -> _Reading:
    """On a clock that runs at the rate seen inside the bursts. The drift between them can then count lost frames."""
    # A burst that fits badly shows only a part of its drift, so the drift between the bursts is the first guess.
    drift = max(reading.drift, reading.inner_drift, key=abs)
    for attempt in range(4):
        if not np.isfinite(error := np.hypot(reading.inner_drift_error, _INNER_DRIFT_BIAS)):
            break
        clock = reading.clock.scaled(1 + drift, float(reading.fits[0].trace.times_s.mean()), float(_SURE_SDS * error))
        reading = _Reading(reader, log, clock, Hints(reading.lag_s, "nowhere"))
        drift = reading.inner_drift
        if attempt and abs(drift) < error:
            break
    return reading


def _may_be_a_capture_card(reading: _Reading) -> bool:
    """A card whose rate is 0.1 % off its source's looks steady until it slips, perhaps beyond the bursts."""
    excess = abs(reading.clock.scale * (1 + reading.drift) - 1)
    return abs(excess - 0.001) < _OTHER_RATE and excess * reading.span_s < 1.5 * reading.clock.period_s


def _may_hide_slips(reading: _Reading) -> bool:
    """Slips can cancel a 0.1 % difference in rate between bursts. Only the drift inside them rules that out."""
    could_pass = 0 < 2 * ASSUMED_DRIFT * reading.span_s < 2 * reading.clock.period_s
    unsure = abs(reading.inner_drift) + 2.5 * reading.inner_drift_error > 1.5 * _OTHER_RATE
    # A codec that smears the LED can hide most of the drift inside bursts, but a true crystal has one drift only.
    is_odd = abs(reading.drift) > 2 * ASSUMED_DRIFT or abs(reading.drift - reading.inner_drift) > _OTHER_RATE
    return could_pass and (unsure or is_odd) and cadence.has_neighbouring_rate(reading.clock)
