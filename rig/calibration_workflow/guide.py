"""Calibrating with the rig itself: rounds of filming a board, a fit, the origin, and reference pictures.

Live view may harm a clip, so coverage is measured on each round's clips, not while they are filmed.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from calibration import CalibrationError, coverage
from calibration.boards import DEFAULT_SPEC, Board
from calibration.cameras import Camera
from calibration.formats import ANIPOSE_FILE, read_cameras
from calibration.solve import Calibration, calibrate, refit, with_origin
from calibration.views import Track
from rig.calibration_workflow import footage
from rig.calibration_workflow.from_files import files_of_result, parse_board
from rig.calibration_workflow.progress import Coverage, Draft, Progress, Step
from rig.capture.camera_movement import baseline_for, reference_name
from rig.capture.concurrency import run_together
from rig.capture.dry_run import DryRun, dry_run
from rig.capture.states import TAKE_PHASES, Phase
from rig.capture.station import Station, previews
from rig.capture.workers import Workers
from rig.errors import DeviceError, RefusedError, RigError
from rig.study.calibrations import files_of, keep_calibration
from rig.study.home import is_open_to_group, work_folder
from rig.study.manifest import Stream
from rig.study.records import CalibratedView, CalibrationRecord
from rig.study.store import Store

MOST_ROUNDS = 20
_DEADLINE_S = 300.0


class Guide:
    def __init__(self, store: Store, station: Station, workers: Workers) -> None:
        self._store, self._station, self._workers = store, station, workers
        # A hand-started camera's clips are not to be had while the technician waits.
        self._names = [source.name for source in station.sources_with_preview if source.driver.role == "camera"]
        self._scope_names = [source.name for source in station.sources_with_preview if source.name not in self._names]
        self._board = Board.parse(store.calibration.board if store.calibration else DEFAULT_SPEC)
        self._running: Step | None = None
        self._dry: DryRun | None = None
        self._seconds = 0.0
        self._progress: Progress
        self._discard()

    @property
    def progress(self) -> Progress:
        phase = self._dry.controller.phase if self._dry else Phase.IDLE
        take = self._dry.controller.take if self._dry and phase == Phase.RECORDING else None
        is_moving = take and self._running in ("record", "refit")
        return self._progress.changed(
            running=self._running,
            cue="move" if is_moving else "wait" if phase in TAKE_PHASES else "working",
            seconds_left=round(self._seconds - take.elapsed_s) if take else 0,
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
        self._scopes: dict[str, Calibration] = {}
        self._parent: CalibrationRecord | None = None
        self._progress = Progress(board=self._board.spec)

    async def _film(self, step: Step, operator: str) -> None:
        streams = (stream for take in self._store.takes.values() for stream in take.streams)
        if any(stream.state == "pending" and stream.delivery == "download" and not stream.card for stream in streams):
            raise RefusedError("A take's clip has not been found on its card yet. Collect it first.")
        if step in ("origin", "save") and self._progress.draft is None:
            raise RefusedError("Nothing has been fitted yet. Record the board, and fit it first.")
        folder, is_shared = work_folder(self._store.root) / "dry-run", is_open_to_group(self._store.root)
        async with dry_run(folder, self._station, self._workers, is_shared) as self._dry:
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
        needed = self._names or self._scope_names
        dispensable = [source.name for source in self._station.sources if source.name not in needed]
        take = await self._dry.record(seconds, needs_sync, dispensable)
        for stream in take.streams:
            if stream.view in self._names and (stream.state != "saved" or stream.sync.verdict == "fail"):
                raise DeviceError(f"{stream.name}: {stream.complaint} Then try again.")
        return {one.view: self._dry.video_of(take, one) for one in take.streams if one.file and not one.continues}

    async def _compute[Result](self, job: Callable[..., Result], *arguments: object) -> Result:
        return await self._workers.run(partial(job, *arguments), _DEADLINE_S)

    async def _boards_in(self, clips: dict[str, Path], names: list[str]) -> list[Track]:
        started_s = time.monotonic()
        jobs = (
            self._compute(footage.moving_board, clips[name], self._board, name in self._scope_names, started_s)
            for name in names
        )
        return await run_together(jobs)

    async def _record(self) -> None:
        if self._progress.rounds >= MOST_ROUNDS:
            raise RefusedError(f"{MOST_ROUNDS} rounds are the most. Fit them, or discard them.")
        clips = await self._clips(self._seconds)
        new = await self._boards_in(clips, [name for name in (*self._names, *self._scope_names) if name in clips])
        if changed := [one.name for one in new if self._tracks.get(one.name, one).size != one.size]:
            raise RefusedError(f"The picture size of {changed[0]} has changed. Set it back, or discard the rounds.")
        self._tracks |= {
            one.name: self._tracks[one.name].followed_by(one) if one.name in self._tracks else one for one in new
        }
        self._cameras, self._scopes, self._parent = None, {}, None
        self._progress = await self._compute(_surveyed, self._tracks, self._board, self._progress.rounds + 1)

    async def _fit(self) -> None:
        if not self._tracks:
            raise RefusedError("No round has been recorded yet. Record the board first.")
        notes, self._parent = [], None
        if self._names:
            self._cameras = await self._compute(calibrate, [self._tracks[name] for name in self._names], self._board)
        for name in (name for name in self._scope_names if name in self._tracks):
            try:
                self._scopes[name] = await self._compute(calibrate, [self._tracks[name]], self._board)
            except CalibrationError as error:
                if not self._names:
                    raise
                notes.append(f"{name} is left out. {error}")
        self._show_draft(notes, has_origin=False, refitted=[])

    def _show_draft(self, notes: list[str], has_origin: bool, refitted: list[str]) -> None:
        fits = [fit for fit in (self._cameras, *self._scopes.values()) if fit]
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
        stills = await run_together(
            self._compute(footage.lying_board, clips[name], self._board) for name in self._names
        )
        self._cameras = await self._compute(with_origin, self._cameras, stills)
        self._progress = self._progress.changed(draft=self._progress.draft.changed(has_origin=True), next_step="save")

    async def _refit(self) -> None:
        """Fits the cameras that have moved, zoomed, been swapped or been added, in the world of the others."""
        store, old, streams = self._store, self._store.calibration, self._streams
        baselines = {
            name: baseline
            for name in self._names
            if old and not old.mismatch(streams[name])
            if (baseline := baseline_for(store, self._station.selftest, old.id, name, "movie"))
        }
        if old is None or not baselines or len(self._names) < 2:
            raise RefusedError("There is no calibration of these cameras to refit. Calibrate anew.")
        clips = await self._clips(self._seconds)
        found = await self._compute(footage.least_movements, [clips[name] for name in baselines], [*baselines.values()])
        movements, tracks = dict(zip(baselines, found, strict=True)), await self._boards_in(clips, self._names)
        cameras, sizes = read_cameras(store.root / old.folder / ANIPOSE_FILE), {one.name: one.size for one in tracks}
        known = [camera for camera in cameras if camera.name in baselines and camera.size == sizes[camera.name]]
        steady = {camera.name for camera in known if not movements[camera.name].warning}
        moved = [name for name in self._names if name not in steady]
        if not moved and len(known) == len(cameras):
            raise RefusedError("No camera has moved since the calibration, so there is nothing to refit.")
        rezoomed = [name for name, movement in movements.items() if movement.has_zoomed]
        fitted = await self._compute(refit, tracks, self._board, known, moved, rezoomed)
        self._discard()
        self._cameras, self._parent = fitted, old
        self._show_draft([], old.has_origin, moved)

    @property
    def _streams(self) -> dict[str, Stream]:
        return {source.name: source.driver.stream() for source in self._station.sources}

    async def _save(self, operator: str) -> None:
        draft, parent, files = self._progress.draft, self._parent, {}
        assert draft
        if self._cameras:
            files = await self._compute(files_of_result, self._cameras) | await self._references()
        for name, scope in self._scopes.items():
            files |= {f"{name}/{file}": data for file, data in (await self._compute(files_of_result, scope)).items()}
        fits = filter(None, [self._cameras, *self._scopes.values()])
        views = [_view_of(camera, self._streams[camera.name]) for fit in fits for camera in fit.cameras]
        if parent:  # A refit leaves the endoscopes' lenses as they were.
            scopes = {view.name: view for view in parent.views if view.name in self._scope_names}
            stored = files_of(self._store.root / parent.folder, parent)
            files |= {file: data for file, data in stored.items() if file.partition("/")[0] in scopes}
            views += scopes.values()
        facts = draft.model_dump(exclude={"refitted"}) | {"board": self._board.spec, "refit_of": parent and parent.id}
        keep_calibration(self._store, files, operator, views=views, **facts)
        self._discard()

    async def _references(self) -> dict[str, bytes]:
        clips = await self._clips(0)
        files = {
            reference_name(name, "movie"): await self._compute(footage.bare_bench, clips[name], self._board)
            for name in self._names
        }
        # A camera that gives no preview is still checked in every take.
        for name, rgb in (await previews(one for one in self._station.sources if one.name in self._names)).items():
            grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
            files[reference_name(name, "live")] = footage.png_of(grey)
        return files


def _view_of(camera: Camera, stream: Stream) -> CalibratedView:
    return CalibratedView.model_validate(
        {
            "name": camera.name,
            "role": stream.role,
            "serial": stream.serial,
            "zoom_step": stream.settings.get("zoom_step"),
            "width": camera.size[0],
            "height": camera.size[1],
            "focal_px": camera.lens[0],
        }
    )


def _surveyed(tracks: dict[str, Track], board: Board, rounds: int) -> Progress:
    cameras = [track for track in tracks.values() if not track.is_wide]
    groups = [group for group in (cameras, *([track] for track in tracks.values() if track.is_wide)) if group]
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
    # Beside cameras an endoscope is a bonus, and does not hold them up.
    next_step: Step = "record" if advice[0] else "fit"
    lines = [line for group in advice for line in group]
    return Progress(board=board.spec, rounds=rounds, coverage=rows, advice=lines, next_step=next_step)
