"""Which takes a clip shows, and where. It may be one take long, or have run for a whole session."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rig.arrays import Floats
from rig.media.clip import Clip
from rig.sync.detect.film import Film, FilmReader
from rig.sync.detect.search import Pattern
from rig.sync.detect.survey import Survey
from rig.sync.flashes import FlashLog
from rig.sync.timing.frame_clock import clocks_of

# Windows overlap by half, so that one of them lies mostly within any burst.
_WINDOW_S = 2.0
# The rig's codes go on and off between about 6 and 12 times a second.
_CODE_BAND_HZ = (5.0, 13.0)
_REGIONS_ACROSS = 16
# Hands change slowly, and a codec's noise is weak.
_LEAST_SHARE_IN_BAND, _LEAST_LEVELS_IN_BAND = 0.5, 1.5
_WORTH_A_LOOK = 0.45
_MOST_LOOKS = 3
# How far a camera's clock can drift from the take clock.
_DRIFT = 150e-6


@dataclass(frozen=True)
class FoundBurst:
    """One burst of a take in a clip. `lag_s` is the take clock minus the clip's timestamps."""

    take_id: str
    burst: int
    lag_s: float
    # The clip ends before the burst does.
    is_cut_off: bool


def find_takes(
    path: Path, logs: Mapping[str, FlashLog], starts_at_s: float | None = None
) -> tuple[list[FoundBurst], float | None]:
    """The first and last bursts of the takes that a clip shows, and the take clock at its end, if that is known.

    All takes share the host's clock, so one burst says where the others are. So does a guess at when it starts.
    """
    clip = Clip.open(path)
    with closing(FilmReader(clip)) as reader:
        search = _Search(reader, logs)
        if starts_at_s is not None:
            search.follow(starts_at_s - clip.pts_s[0], clip.pts_s[0], reach_s=0.5)
        search.scan()
    starts_at_s = search.found[-1].lag_s + float(clip.pts_s[0]) if search.found else starts_at_s
    return search.found, None if starts_at_s is None else starts_at_s + clip.duration_s


class _Search:
    def __init__(self, reader: FilmReader, logs: Mapping[str, FlashLog]) -> None:
        self.found: list[FoundBurst] = []
        self._reader, self._logs, self._clock = reader, logs, clocks_of(reader.clip)[0]
        self._unfound = sorted(
            ((take_id, burst) for take_id, log in logs.items() for burst in {0, len(log.bursts) - 1} if log.bursts),
            key=lambda key: logs[key[0]].bursts[key[1]].start_s,
        )
        self._searched_until_s = float(self._clock.times_s[0])

    def scan(self) -> None:
        while self._unfound and self._searched_until_s < self._clock.times_s[-1] - _WINDOW_S / 2:
            start_s, self._searched_until_s = self._searched_until_s, self._searched_until_s + _WINDOW_S / 2
            frames = self._clock.frames_between(start_s, start_s + _WINDOW_S)
            leads = self._leads(self._reader.read(frames)) if len(frames) > 8 else []
            for take_id, burst, lag_s in leads:
                if seen := self._look(take_id, burst, lag_s, 2 * self._clock.period_s):
                    self.follow(seen.lag_s, start_s, reach_s=3 * self._clock.period_s)
                    break

    def follow(self, lag_s: float, known_at_s: float, reach_s: float) -> None:
        """Looks for each burst where a lag, which holds at the timestamp `known_at_s`, puts it."""
        for take_id, number in list(self._unfound):
            at_s = self._logs[take_id].bursts[number].start_s - lag_s
            if seen := self._look(take_id, number, lag_s, reach_s + _DRIFT * abs(at_s - known_at_s)):
                lag_s, known_at_s = seen.lag_s, at_s

    def _look(self, take_id: str, number: int, lag_s: float, reach_s: float) -> FoundBurst | None:
        log = self._logs[take_id]
        sighting = Survey(self._reader, log, self._clock).sight(number, lag_s, reach_s, expected=False)
        if sighting is None or not sighting.fit.is_clean:  # Another take's code can fit roughly, but not cleanly.
            return None
        self._unfound.remove((take_id, number))
        end_s = log.bursts[number].end_s - sighting.fit.lag_s
        self.found.append(FoundBurst(take_id, number, sighting.fit.lag_s, bool(end_s > self._clock.times_s[-1])))
        self._searched_until_s = max(self._searched_until_s, end_s)
        return self.found[-1]

    def _leads(self, film: Film) -> list[tuple[str, int, float]]:
        """The bursts and lags that best explain whatever blinks in these frames, best first."""
        if not (cells := _blinking_cells(film, self._clock.period_s)).size:
            return []
        start_s, end_s = self._clock.times_s[[film.frames[0], film.frames[-1]]]
        leads = []
        for take_id, number in self._unfound:
            log = self._logs[take_id]
            burst = log.bursts[number]
            lags_s = (burst.start_s - end_s + _WINDOW_S / 4, burst.end_s - start_s - _WINDOW_S / 4)
            pattern = Pattern(log, burst, self._clock, film.frames, lags_s)
            if len(pattern.lags_s):
                scores = pattern.correlate(cells).max(axis=1)
                leads.append((float(scores.max()), take_id, number, float(pattern.lags_s[scores.argmax()])))
        return [lead[1:] for lead in sorted(leads, reverse=True)[:_MOST_LOOKS] if lead[0] >= _WORTH_A_LOOK]


def _blinking_cells(film: Film, period_s: float) -> Floats:
    """Frames by cells: each region's most blinking cell, so that a large flickering thing cannot crowd the LED out.

    Usually there are none, which spares comparing with every take's code.
    """
    frames, rows, columns = film.planes[0].shape
    busy = np.flatnonzero(film.luma_activity > _LEAST_LEVELS_IN_BAND * frames)
    cells = film.planes[0].reshape(frames, -1)[:, busy].astype(np.float32)
    hertz = np.fft.rfftfreq(frames, period_s)
    hertz = hertz[(hertz >= _CODE_BAND_HZ[0]) & (hertz <= _CODE_BAND_HZ[1])]
    phases = 2 * np.pi * np.outer(hertz, period_s * np.arange(frames))
    in_band = 2 * ((np.vstack([np.cos(phases), np.sin(phases)]).astype(np.float32) @ cells / frames) ** 2).sum(axis=0)
    blinking = np.flatnonzero(
        (in_band > _LEAST_SHARE_IN_BAND * cells.var(axis=0)) & (in_band > _LEAST_LEVELS_IN_BAND**2)
    )
    strongest_first = blinking[np.argsort(-in_band[blinking])]
    row, column = np.divmod(busy[strongest_first], columns)
    regions = row * _REGIONS_ACROSS // rows * _REGIONS_ACROSS + column * _REGIONS_ACROSS // columns
    return cells[:, strongest_first[np.unique(regions, return_index=True)[1]]]
