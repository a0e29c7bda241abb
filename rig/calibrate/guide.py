"""Calibrating with the rig itself: rounds of filming a board, a fit, the origin, and reference pictures.

Live view may harm a clip, so coverage is measured on each round's clips, not while they are filmed.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from calibration import CalibrationError, coverage
from calibration.boards import DEFAULT_SPEC, Board
from calibration.formats import ANIPOSE_FILE, read_cameras
from calibration.solve import Calibration, calibrate, refit, with_origin
from calibration.views import Track
from rig.calibrate import footage
from rig.calibrate.progress import Coverage, Draft, Progress, Step
from rig.calibrate.run import files_of_result, parse_board
from rig.capture.dry_run import DryRun, dry_run
from rig.capture.looking import live_views
from rig.capture.states import Phase
from rig.capture.station import Station
from rig.capture.steadiness import baseline_for, reference_name
from rig.capture.workers import Workers
from rig.errors import DeviceError, RefusedError, RigError
from rig.study.calibrations import files_of, keep_calibration
from rig.study.home import is_open_to_group, work_folder
from rig.study.manifest import ENDOSCOPE
from rig.study.records import CalibratedView, CalibrationRecord
from rig.study.store import Store

Result = TypeVar("Result")

MOST_ROUNDS = 20
_DEADLINE_S = 300.0


class Guide:
    def __init__(self, store: Store, station: Station, workers: Workers) -> None:
        self._store, self._station, self._workers = store, station, workers
        self._names = [camera.name for camera in station.cameras]
        self._board = Board.parse(store.calibration.board if store.calibration else DEFAULT_SPEC)
        self._running: Step | None = None
        self._dry: DryRun | None = None
        self._seconds = 0.0
        self._progress: Progress
        self._discard()

    @property
    def progress(self) -> Progress:
        take = self._dry.take if self._dry and self._dry.phase == Phase.RECORDING else None
        is_moving = take and self._running in ("record", "refit")
        is_waiting = self._dry and self._dry.phase in (Phase.STARTING, Phase.OPENING, Phase.CLOSING)
        return self._progress.changed(
            running=self._running,
            cue="move" if is_moving else "wait" if is_waiting or take else "working",
            seconds_left=round(take.cue_s + self._seconds - time.monotonic()) if take and take.cue_s else 0,
            current=self._store.calibration,
        )

    async def take_step(self, step: Step, board: str | None, seconds: float, operator: str) -> None:
        if board and (chosen := parse_board(board)) != self._board:
            if self._progress.rounds or self._progress.draft:
                raise RefusedError(f"This calibration began with the board {self._board.spec}. Discard it first.")
            self._board, self._progress = chosen, Progress(board=chosen.spec)
        self._running, self._seconds = step, seconds
        try:
            if step == "discard":
                self._discard()
            elif step == "fit":
                await self._fit()
            else:
                await self._film(step, operator)
        except CalibrationError as error:
            raise RigError(str(error)) from error
        finally:
            self._running = self._dry = None

    def _discard(self) -> None:
        self._tracks: dict[str, Track] = {}
        self._cameras: Calibration | None = None
        self._endoscope: Calibration | None = None
        self._parent: CalibrationRecord | None = None
        self._progress = Progress(board=self._board.spec)

    async def _film(self, step: Step, operator: str) -> None:
        streams = (stream for take in self._store.takes.values() for stream in take.streams)
        if any(stream.state == "pending" and stream.role == "camera" and not stream.card for stream in streams):
            raise RefusedError("A take's clip has not been found on its card yet. Collect it first.")
        if step in ("origin", "save") and self._progress.draft is None:
            raise RefusedError("Nothing has been fitted yet. Record the board, and fit it first.")
        root = self._store.root
        with dry_run(work_folder(root) / "dry-run", self._station, self._workers, is_open_to_group(root)) as self._dry:
            if step == "save":
                await self._save(operator)
            else:
                await {"record": self._record, "origin": self._set_origin, "refit": self._refit}[step]()

    async def _clips(self, seconds: float) -> dict[str, Path]:
        """Several cameras that film a moving board must be in sync."""
        assert self._dry
        needs_sync = bool(seconds) and len(self._names) > 1
        if needs_sync and not self._station.box:
            raise RefusedError("This needs the trigger box, and a protocol with sync. Or use `rig calibrate solve`.")
        take = await self._dry.record(seconds, needs_sync, [ENDOSCOPE] if self._names else [])
        for stream in take.streams:
            if stream.role == "camera" and (stream.state != "saved" or stream.sync.verdict == "fail"):
                raise DeviceError(f"{stream.name}: {stream.complaint} Then try again.")
        return {stream.name: self._dry.video_of(take, stream) for stream in take.streams if stream.file}

    async def _compute(self, job: Callable[..., Result], *arguments: object) -> Result:
        return await self._workers.run(partial(job, *arguments), _DEADLINE_S)

    async def _boards_in(self, clips: dict[str, Path], names: list[str]) -> list[Track]:
        started_s = time.monotonic()
        jobs = (
            self._compute(footage.moving_board, clips[name], self._board, name == ENDOSCOPE, started_s)
            for name in names
        )
        return await asyncio.gather(*jobs)

    async def _record(self) -> None:
        if self._progress.rounds >= MOST_ROUNDS:
            raise RefusedError(f"{MOST_ROUNDS} rounds are the most. Fit them, or discard them.")
        clips = await self._clips(self._seconds)
        new = await self._boards_in(clips, [name for name in (*self._names, ENDOSCOPE) if name in clips])
        if changed := [one.name for one in new if self._tracks.get(one.name, one).size != one.size]:
            raise RefusedError(f"The picture size of {changed[0]} has changed. Set it back, or discard the rounds.")
        self._tracks |= {
            one.name: self._tracks[one.name].followed_by(one) if one.name in self._tracks else one for one in new
        }
        self._cameras = self._endoscope = self._parent = None
        self._progress = await self._compute(_surveyed, self._tracks, self._board, self._progress.rounds + 1)

    async def _fit(self) -> None:
        if not self._tracks:
            raise RefusedError("No round has been recorded yet. Record the board first.")
        notes, self._parent = [], None
        if self._names:
            self._cameras = await self._compute(calibrate, [self._tracks[name] for name in self._names], self._board)
        if ENDOSCOPE in self._tracks:
            try:
                self._endoscope = await self._compute(calibrate, [self._tracks[ENDOSCOPE]], self._board)
            except CalibrationError as error:
                if not self._names:
                    raise
                notes.append(f"The endoscope is left out. {error}")
        self._show_draft(notes, has_origin=False, refitted=[])

    def _show_draft(self, notes: list[str], has_origin: bool, refitted: list[str]) -> None:
        fits = [fit for fit in (self._cameras, self._endoscope) if fit]
        draft = Draft(
            held_out_px=fits[0].held_out_px,
            held_out_mm=fits[0].held_out_mm,
            warnings=[*(warning for fit in fits for warning in fit.warnings), *notes],
            has_origin=has_origin,
            refitted=refitted,
        )
        needs_origin = self._cameras and not has_origin and not refitted
        self._progress = self._progress.changed(draft=draft, next_step="origin" if needs_origin else "save")

    async def _set_origin(self) -> None:
        if not self._cameras or not self._progress.draft:
            raise RefusedError("An endoscope alone has no origin. Save the calibration.")
        clips = await self._clips(0)
        stills = await asyncio.gather(*(self._compute(footage.lying_board, clips[n], self._board) for n in self._names))
        self._cameras = await self._compute(with_origin, self._cameras, stills)
        self._progress = self._progress.changed(draft=self._progress.draft.changed(has_origin=True), next_step="save")

    async def _refit(self) -> None:
        store, old = self._store, self._store.calibration
        found = (
            baseline_for(store, self._station.learnt, old.id if old else None, name, "movie") for name in self._names
        )
        baselines = [baseline for baseline in found if baseline]
        configs = [camera.driver.config for camera in self._station.cameras]
        fits = old and not any(old.mismatch(one.name, one.serial, one.zoom_step) for one in configs)
        if not old or not fits or not 1 < len(baselines) == len(self._names):
            raise RefusedError("There is no calibration of these cameras to refit. Calibrate anew.")
        clips = await self._clips(self._seconds)
        movements = await self._compute(footage.least_movements, [clips[name] for name in self._names], baselines)
        if not (moved := [name for name, one in zip(self._names, movements, strict=True) if one.warning]):
            raise RefusedError("No camera has moved since the calibration, so there is nothing to refit.")
        rezoomed = [name for name, one in zip(self._names, movements, strict=True) if one.has_zoomed]
        known = {camera.name: camera for camera in read_cameras(store.root / old.folder / ANIPOSE_FILE)}
        tracks = await self._boards_in(clips, self._names)
        fitted = await self._compute(refit, tracks, self._board, [known[name] for name in self._names], moved, rezoomed)
        self._discard()
        self._cameras, self._parent = fitted, old
        self._show_draft([], old.has_origin, moved)

    async def _save(self, operator: str) -> None:
        draft, parent, files, views = self._progress.draft, self._parent, {}, []
        assert draft
        if self._cameras:
            files = await self._compute(files_of_result, self._cameras) | await self._references()
            for camera, device in zip(self._cameras.cameras, self._station.cameras, strict=True):
                settings = device.driver.config.model_dump(include={"serial", "zoom_step"})
                views.append(_view_of(camera.name, camera.size, camera.lens[0]).changed(**settings))
        if self._endoscope:
            (lens,) = self._endoscope.cameras
            own = await self._compute(files_of_result, self._endoscope)
            files |= {f"{ENDOSCOPE}/{name}": data for name, data in own.items()}
            views.append(_view_of(ENDOSCOPE, lens.size, lens.lens[0]))
        elif parent and (view := parent.view(ENDOSCOPE)):
            own = files_of(self._store.root / parent.folder, parent)
            files |= {name: data for name, data in own.items() if name.startswith(f"{ENDOSCOPE}/")}
            views.append(view)
        facts = draft.model_dump(exclude={"refitted"}) | {"board": self._board.spec, "refit_of": parent and parent.id}
        keep_calibration(self._store, files, operator, views=views, **facts)
        self._discard()

    async def _references(self) -> dict[str, bytes]:
        clips = await self._clips(0)
        files = {
            reference_name(name, "movie"): await self._compute(footage.bare_bench, clips[name], self._board)
            for name in self._names
        }
        live = await live_views(self._station)
        for name in self._names:
            with suppress(KeyError):  # Without live view, it is still checked in every take.
                grey = np.asarray(cv2.cvtColor(live[name], cv2.COLOR_RGB2GRAY), np.uint8)
                files[reference_name(name, "live")] = footage.png_of(grey)
        return files


def _view_of(name: str, size: tuple[int, int], focal_px: float) -> CalibratedView:
    return CalibratedView(name=name, width=size[0], height=size[1], focal_px=focal_px)


def _surveyed(tracks: dict[str, Track], board: Board, rounds: int) -> Progress:
    cameras = [track for name, track in tracks.items() if name != ENDOSCOPE]
    groups = [group for group in (cameras, [tracks[ENDOSCOPE]] if ENDOSCOPE in tracks else []) if group]
    advice = [list(coverage.advice(group, board)) for group in groups]
    rows = [
        Coverage(
            name=track.name,
            views=coverage.shared_views(track, track),
            share=coverage.share_covered(track),
            cells=["".join({0: ".", 1: "#"}.get(cell, " ") for cell in row) for row in coverage.covered_cells(track)],
            shared_views={other.name: coverage.shared_views(track, other) for other in group if other is not track},
        )
        for group in groups
        for track in group
    ]
    # Beside cameras the endoscope is a bonus, and does not hold them up.
    next_step: Step = "record" if advice[0] else "fit"
    lines = [line for group in advice for line in group]
    return Progress(board=board.spec, rounds=rounds, coverage=rows, advice=lines, next_step=next_step)
