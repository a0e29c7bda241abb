"""The one owner of the rig's state. It runs one job at a time, and starts those that fall due by themselves."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from rig.capture import planning, preflight
from rig.capture.cards import Clearing, finish_erasures
from rig.capture.checks import Check, failures
from rig.capture.collect import Collection
from rig.capture.importing import Imported
from rig.capture.rolling import stop_cameras
from rig.capture.states import Phase, busy_error, check_transition
from rig.capture.station import Station
from rig.capture.take import Take
from rig.capture.workers import Workers
from rig.devices.camera.driver import DOWNLOAD_LIMIT_BYTES
from rig.errors import RefusedError, RigError
from rig.study import decisions, visits
from rig.study.manifest import Manifest
from rig.study.protocol import Trial
from rig.study.store import Store

log = logging.getLogger(__name__)
AUTOMATIC = "daemon"
# A foot that comes down twice must not act twice.
_PEDAL_REST_S = 1.5
# A clip that never arrives whole must not hold up every later take. `take collect` always tries again.
_AUTOMATIC_TRIES = 3


class Controller:
    def __init__(self, store: Store, station: Station, workers: Workers) -> None:
        self.store, self.station, self.workers = store, station, workers
        self.phase = Phase.IDLE
        # Rises whenever what a key press would mean changes.
        self.step = 0
        # Why the last job that someone asked for failed.
        self.failure: RigError | None = None
        self.chores, self.is_doing_chores = 0, False
        self.take: Take | None = None
        self.last_take_id: str | None = None
        self.collection: Collection | None = None
        self.clearing: Clearing | None = None
        self.imported: list[Imported] = []
        self.on_change: Callable[[], None] = lambda: None
        self._checks: tuple[object, list[Check]] = (None, [])
        self._job: asyncio.Task[None] | None = None
        self._stepped_s = 0.0
        self._has_chores = False
        self._automatic_tries: Counter[tuple[str, str]] = Counter()
        self._is_shutting_down = False
        station.on_camera_back = self.chores_may_be_due

    @property
    def checks(self) -> list[Check]:
        """The last preflight of the open session."""
        return self._checks[1] if self._checks[0] == self._session_key else []

    def advance_step(self) -> None:
        self.step, self._stepped_s = self.step + 1, time.monotonic()
        self.on_change()

    def require_idle(self) -> None:
        if self.phase != Phase.IDLE:
            raise busy_error(self.phase)

    def run_preflight(self) -> None:
        async def job() -> None:
            self._checks = self._session_key, await preflight.full_checks(self.station, self.store)

        self._begin(Phase.CHECKING, job)

    def start_take(self, task: str | None, run: int | None, is_practice: bool, operator: str) -> None:
        self.require_idle()
        if self._interrupted():
            raise RefusedError("The last take could not be closed. Make room on the disk, and collect it first.")
        trial = planning.choose_trial(self.store, self.station.config.simulated, task, run, is_practice)
        self._begin(Phase.STARTING, lambda: self._record(trial, operator))

    def rolling_take(self) -> Take:
        if self.take is None or self.phase != Phase.RECORDING:
            raise (
                RefusedError("No take is being recorded. Start one first.")
                if self.phase == Phase.IDLE
                else busy_error(self.phase)
            )
        return self.take

    def stop_take(self, collect_later: bool) -> None:
        take = self.rolling_take()
        take.collect_later = collect_later
        take.stop_asked.set()
        self._enter(Phase.CLOSING)

    def collect(self, operator: str) -> None:
        phase = Phase.RECOVERING if self._interrupted() else Phase.COLLECTING
        self._begin(phase, lambda: self._recover_and_collect(self._unfinished(), operator))

    def clear_cards(self, operator: str) -> None:
        async def job() -> None:
            self.clearing = Clearing(self.store, self.station, self.workers, operator)
            await self.clearing.run()

        self._begin(Phase.CLEARING, job)

    def run_import(self, work: Callable[[], Awaitable[list[Imported]]]) -> None:
        async def job() -> None:
            self.imported = []
            self.imported = await work()

        self._begin(Phase.COLLECTING, job)

    def calibrate(self, step: Callable[[], Awaitable[None]]) -> None:
        async def job() -> None:
            calibration = self.store.calibration
            await step()
            if self.store.calibration != calibration:
                self._checks = None, []

        self._begin(Phase.CALIBRATING, job)

    def press_pedal(self) -> None:
        """The obvious next step, where that needs no judgement."""
        session = self.store.open_session
        if session is None or time.monotonic() - self._stepped_s < _PEDAL_REST_S:
            return
        try:
            if self.phase == Phase.RECORDING:
                self.stop_take(collect_later=False)
            elif self.phase != Phase.IDLE:
                return
            elif waiting := visits.take_to_review(self.store, session.participant):
                if not waiting.complaints:
                    decisions.accept(self.store, waiting, None, session.operator)
                    self.advance_step()
            elif not visits.unconfirmed_steps(self.store, session) and visits.next_trial(
                self.store, session.participant
            ):
                self.start_take(None, None, False, session.operator)
        except RigError as error:
            self.failure = error
            self.on_change()

    def chores_may_be_due(self) -> None:
        """At start, when a camera is back, and after an erasure. No chore ever starts a take."""
        self._has_chores = True
        if self.phase != Phase.IDLE or self._is_shutting_down:
            return
        self._has_chores = False
        takes = [take for take in self._unfinished() if self._claim_another_try(take)]
        # A token says that we started it, and so that it is ours to stop.
        strays = [one for one in self.station.cameras if one.status and one.status.is_filming and one.status.has_token]
        erasures = (clip for erasure in self.store.erasures.values() for clip in erasure.clips_on_cards)
        must_erase = any(self._is_at_hand(clip.serial) for clip in erasures)

        async def job() -> None:
            try:
                if takes:
                    await self._recover_and_collect(takes, AUTOMATIC)
            finally:
                await stop_cameras(self.station, strays, is_wired=False)
                await finish_erasures(self.store, self.station, AUTOMATIC)

        if takes or strays or must_erase:
            phase = Phase.RECOVERING if self._interrupted() else Phase.COLLECTING if takes else Phase.CLEARING
            self._begin(phase, job, is_chore=True)

    async def shut_down(self) -> None:
        """A take in progress gets its closing burst, and is collected."""
        self._is_shutting_down = True
        if self.take:
            self.take.stop_asked.set()
        if self._job:
            await self._job

    @property
    def _session_key(self) -> object:
        session = self.store.open_session
        return session and (session.participant, session.number)

    def _interrupted(self) -> list[Manifest]:
        return [take for take in self.store.takes.values() if take.status == "recording"]

    def _unfinished(self) -> list[Manifest]:
        pending = (
            take
            for take in self.store.takes.values()
            if take.status in ("recording", "uncollected") or any(one.state == "pending" for one in take.streams)
        )
        return sorted(pending, key=lambda take: take.date)

    def _is_at_hand(self, serial: str | None) -> bool:
        camera = self.station.camera_with(serial)
        return bool(camera and camera.status)

    def _claim_another_try(self, take: Manifest) -> bool:
        if take.status == "uncollected":
            return not take.collect_later
        pending = [stream for stream in take.streams if stream.state == "pending"]
        fetchable = (one for one in pending if not (one.card and one.card.size_bytes >= DOWNLOAD_LIMIT_BYTES))
        at_hand = [(take.take_id, stream.name) for stream in fetchable if self._is_at_hand(stream.serial)]
        self._automatic_tries.update(at_hand)
        return take.status == "recording" or any(self._automatic_tries[clip] <= _AUTOMATIC_TRIES for clip in at_hand)

    def _enter(self, phase: Phase) -> None:
        if phase != self.phase:
            check_transition(self.phase, phase)
            log.info("%s", phase)
            self.phase = phase
            self.advance_step()

    def _begin(self, phase: Phase, job: Callable[[], Awaitable[None]], is_chore: bool = False) -> None:
        self.require_idle()
        if self._is_shutting_down:
            raise RefusedError("The daemon is shutting down. Start it again.")
        self.failure = self.failure if is_chore else None
        self.chores, self.is_doing_chores = self.chores + is_chore, is_chore
        self._enter(phase)
        self._job = asyncio.create_task(self._run(job))

    async def _run(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except RigError as error:
            log.warning("%s", error)
            self.failure = error
        except OSError as error:
            log.exception("a disk failed")
            self.failure = RigError(
                f"{error.filename or self.store.root}: {error.strerror}. Check the disk, then collect."
            )
        except Exception as error:  # A bug must not take the daemon, and the next take, down with it.
            log.exception("the job failed")
            self.failure = RigError(
                f"Something unforeseen went wrong ({error!r}). Collect again; `rig doctor --bundle` helps to report it."
            )
        self.take = self.collection = self.clearing = None
        self.is_doing_chores = False
        self._enter(Phase.IDLE)
        if self._has_chores:
            self.chores_may_be_due()

    async def _record(self, trial: Trial, operator: str) -> None:
        # What only a full preflight can see, such as a hidden LED, stands until the next one.
        checks = await preflight.quick_checks(self.station, self.store)
        checks += [check for check in self.checks if check.subject in ("LED", "signal", "pose")]
        if self.checks or failures(checks):
            self._checks = self._session_key, checks
        planning.refuse_on_failures(checks, visits.current_session(self.store))
        take = self.take = Take(
            self.store, self.station, planning.new_manifest(self.store, self.station, trial, checks, operator)
        )
        self.last_take_id = take.manifest.take_id
        if self._is_shutting_down:
            return
        false_start = await take.record(self._enter)
        if not take.collect_later:
            await self._collect(take.manifest, operator)
        if false_start:
            raise false_start

    async def _recover_and_collect(self, takes: list[Manifest], operator: str) -> None:
        for take in self._interrupted():
            self.take = Take(self.store, self.station, take)
            await self.take.end_interrupted()
        await self.station.wait_until_tried()
        for take in takes:
            await self._collect(self.store.takes[take.take_id], operator)

    async def _collect(self, take: Manifest, operator: str) -> None:
        self._enter(Phase.COLLECTING)
        self.collection = Collection(self.store, self.station, self.workers, take)
        take = await self.collection.run(operator)
        if take.cue_s is None and take.status == "incomplete":  # Nobody began, so there is nothing to decide.
            decisions.reject(self.store, take, "It ended before the cue.", AUTOMATIC)
