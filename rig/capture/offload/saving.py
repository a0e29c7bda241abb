"""Moving new streams into their take's folder and judging the whole take again, in one change."""

import csv
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from rig.arrays import Floats
from rig.capture.offload import judging
from rig.capture.offload.ingest import Ingested
from rig.devices.frame_log import dropped_before
from rig.errors import InputError, RigError
from rig.study import journal
from rig.study.base import read_json
from rig.study.decisions import act_on, undecided_status, with_current_status
from rig.study.disk import check_unchanged
from rig.study.manifest import Manifest, Stream, Sync
from rig.study.measurement import Measurement
from rig.study.store import Store
from rig.sync.cameras import KnownCameras
from rig.sync.files import frames_csv
from rig.sync.verdict import ClipSync

# A day of frames at 240 fps.
_MAX_MEASUREMENT_BYTES = 2**28
# A rate whose error has shrunk to this share may settle a verdict that it could not before.
_NOTABLY_BETTER = 0.8


@dataclass(frozen=True)
class _Measured:
    measurement: Measurement
    pts_s: Floats
    # The frame table's columns that come from a recorder's log.
    log_columns: dict[str, list[str]]


def save_streams(
    store: Store, take_id: str, outcomes: Sequence[Ingested | Stream], action: str, operator: str
) -> Manifest:
    """A bare stream is one that could not be saved, and says why. Other takes gain from any rate that is learnt."""
    old = judging.known_cameras(store)
    new = _Change(store, store.takes[take_id]).commit(outcomes, old, action, operator)
    better = {
        clock
        for clock, rate in new.rates.items()
        if clock not in old.rates or rate.error_ppm < _NOTABLY_BETTER * old.rates[clock].error_ppm
    }
    for other in list(store.takes.values()) if better else []:
        if other.take_id != take_id and any(_may_gain(stream, better) for stream in other.streams):
            with suppress(RigError):  # A damaged take keeps its verdict, and `rig verify` names it.
                _Change(store, other).commit([], judging.known_cameras(store), "judge-again", operator)
    return store.takes[take_id]


def _may_gain(stream: Stream, better_clocks: set[str]) -> bool:
    return (
        stream.sync.verdict == "coarse" and bool(stream.measurement_file) and judging.clock_of(stream) in better_clocks
    )


class _Change:
    def __init__(self, store: Store, take: Manifest) -> None:
        self._store, self._before = store, take
        self._streams = {stream.name: stream for stream in take.streams}
        self._steps: list[journal.Step] = []
        self._sums = store.checksums_of(take)

    def commit(
        self, outcomes: Sequence[Ingested | Stream], known: KnownCameras, action: str, operator: str
    ) -> KnownCameras:
        """Gives what is known of the cameras after this take."""
        store, before = self._store, self._before
        measured = {stream.name: stored for stream in before.streams if (stored := self._stored(stream))}
        for outcome in outcomes:
            if isinstance(outcome, Ingested):
                measured[outcome.stream.name] = self._add(outcome)
            else:
                self._streams[outcome.name] = outcome
        evidence = {name: (one.measurement, one.pts_s) for name, one in measured.items()}
        results = judging.judge_take(self._take, evidence, judging.flashes_of(store, before), known)
        for name, result in results.items():
            self._apply(self._streams[name], measured[name], result)

        take = _checked_against_calibration(store, self._take)
        take = (
            take.changed(status=undecided_status(take)) if take.status == "uncollected" else with_current_status(take)
        )
        if not any(stream.delivery == "live" and stream.state == "pending" for stream in take.streams):
            self._steps.append(journal.remove(take.incoming_folder))
        if (learnt := judging.improved(known, before, take, results)) != known:
            self._steps.append(journal.write(judging.RATES_FILE, learnt.to_json()))
        if take != before:
            sums = {take.take_id: self._sums}
            store.commit(take, first=self._steps, act=act_on(take, action, operator), checksums=sums)
            return learnt
        return known

    @property
    def _take(self) -> Manifest:
        return self._before.changed(streams=list(self._streams.values()))

    def _stored(self, stream: Stream) -> _Measured | None:
        """None for a stream of format 1, or one whose files are damaged. It then keeps its verdict."""
        if not stream.measurement_file or not stream.frames_file:
            return None
        folder = self._store.folder_of(self._before)
        try:
            table, stored = (
                check_unchanged(folder / name, self._sums.get(name))
                for name in (stream.frames_file, stream.measurement_file)
            )
            measurement = read_json(Measurement, stored, _MAX_MEASUREMENT_BYTES)
        except InputError:
            return None
        rows = csv.reader(table.read_text("ascii").splitlines())
        columns = {name: cells for name, *cells in zip(*rows, strict=True)}
        from_log = ("arrival_s", "dropped_before", "picture", "repeat") if "arrival_s" in columns else ()
        return _Measured(measurement, np.array(columns["pts_s"], float), {name: columns[name] for name in from_log})

    def _add(self, new: Ingested) -> _Measured:
        take, name = self._before, new.stream.name
        measured = _Measured(judging.measurement_of(new.evidence), new.evidence.pts_s.round(6), _log_columns(new))
        stream = self._streams[name] = new.stream.changed(
            file=take.file_name(name, f"video{new.video.suffix.lower()}"),
            frames_file=take.file_name(name, "frames.csv"),
            measurement_file=take.file_name(name, "measurement.json") if take.sync_required else None,
        )
        self._move_in(new.video, str(stream.file), str(stream.sha256))
        if stream.measurement_file:
            self._write(stream.measurement_file, measured.measurement.to_json())
        return measured

    def _apply(self, stream: Stream, measured: _Measured, result: ClipSync) -> None:
        sync = (
            judging.sync_of(result, measured.measurement, self._before)
            if self._before.sync_required
            else Sync(verdict="unchecked")
        )
        columns = dict(measured.log_columns)
        if result.repeats is not None:  # Sync knows all the repeats that the recorder saw, and perhaps more.
            columns.pop("repeat", None)
            stream = stream.changed(repeats=max(stream.repeats or 0, int(result.repeats.sum())))
        if result.time_s is not None and any(arrivals := columns.get("arrival_s", [])):
            delays_s = np.array([cell or "nan" for cell in arrivals], float) - result.time_s
            stream = stream.changed(latency_s=round(float(np.nanmedian(delays_s)), 3))
        table = frames_csv(result, columns)
        if hashlib.sha256(table).hexdigest() != self._sums.get(str(stream.frames_file)):
            self._write(str(stream.frames_file), table)
        self._streams[stream.name] = stream.changed(sync=sync)

    def _write(self, name: str, data: bytes) -> None:
        staged = self._store.root / self._before.incoming_folder / name
        self._store.disk.write(staged, data)
        self._move_in(staged, name, hashlib.sha256(data).hexdigest())

    def _move_in(self, staged: Path, name: str, sha256: str) -> None:
        relative = PurePosixPath(staged.relative_to(self._store.root).as_posix())
        self._steps.append(journal.rename(relative, self._before.folder / name))
        self._sums[name] = sha256


def _log_columns(new: Ingested) -> dict[str, list[str]]:
    if not new.logged:
        return {}
    return {
        "arrival_s": [f"{frame.arrival_s:.6f}" if frame else "" for frame in new.logged],
        "dropped_before": list(map(str, dropped_before(new.evidence.pts_s).tolist())),
        "picture": [frame.picture if frame else "" for frame in new.logged],
        "repeat": [f"{frame.repeat:d}" if frame else "" for frame in new.logged],
    }


def _checked_against_calibration(store: Store, take: Manifest) -> Manifest:
    """Only a clip tells the picture size."""
    record = store.calibrations.get(take.calibration_id or "")
    for stream in take.streams:
        view = record.view(stream.view) if record and stream.file else None
        if view and (view.width, view.height) != (stream.width, stream.height):
            sizes = f"{stream.width}x{stream.height}, but the calibration is for {view.width}x{view.height}"
            problem = stream.problem or f"Its picture is {sizes}. Set it back, or calibrate anew."
            take = take.with_stream(stream.changed(problem=problem, movement=None)).changed(calibration_id=None)
    return take
