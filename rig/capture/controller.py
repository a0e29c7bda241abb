"""The one owner of the rig's state. It runs one job at a time, and starts those that fall due by themselves."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from rig.capture.concurrency import run_together
from rig.capture.next_step import NextStep, next_step
from rig.capture.offload.clear_cards import Clearing, finish_erasures
from rig.capture.offload.collect import Collection
from rig.capture.offload.import_card import Imported
from rig.capture.offload.remove_sound import has_sound_to_remove, remove_unconsented_sound
from rig.capture.preflight.checks import THOROUGH_SUBJECTS, full_checks, quick_checks
from rig.capture.states import Phase, Tally, busy_error, check_transition
from rig.capture.station import SourceDevice, Station
from rig.capture.take import planning
from rig.capture.take.recording import RollingTake
from rig.capture.workers import Workers
from rig.checks import Check, failures
from rig.errors import RefusedError, RigError
from rig.study import decisions, visits
from rig.study.home import PROTOCOL_FILE
from rig.study.manifest import Manifest
from rig.study.protocol import Trial
from rig.study.store import Store

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
AUTOMATIC = "daemon"
# A foot that comes down twice must not act twice.
_PEDAL_REST_S = 1.5
# A clip that never arrives whole must not hold up every later take. `take collect` always tries again.
_AUTOMATIC_TRIES = 3

Job = Callable[[], Awaitable[None]]


class Controller:
    """Jobs are begun by its methods, and carried out by `run`."""

    def __init__(self, store: Store, station: Station, workers: Workers) -> None:
        self.store, self.station, self.workers = store, station, workers
        self.phase = Phase.IDLE
        # Rises whenever what a key press would mean changes.
        self.step = 0
        # Why the last job that someone asked for failed.
        self.failure: RigError | None = None
        self.automatic_jobs, self.is_job_automatic = 0, False
        self.take: RollingTake | None = None
        self.last_take_id: str | None = None
        self.collection: Collection | None = None
        self.tally = Tally()
        self.imported: list[Imported] = []
        self.on_change: Callable[[], None] = lambda: None
        self._checks: tuple[object, list[Check]] = (None, [])
        self._chosen_trial: tuple[object, Trial | None] = (None, None)
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()
        self._stepped_s = 0.0
        self._may_have_work = False
        self._automatic_tries: Counter[tuple[str, str]] = Counter()
        self._is_shutting_down = False
        self._protocol_edited_ns = 0
        self.protocol_problem: str | None = None

    @property
    def checks(self) -> list[Check]:
        """The last preflight of the open session."""
        return self._checks[1] if self._checks[0] == self._session_key else []

    @property
    def chosen_trial(self) -> Trial | None:
        """One that the operator wants to record again, or out of turn."""
        return self._chosen_trial[1] if self._chosen_trial[0] == self._session_key else None

    @property
    def next_trial(self) -> Trial | None:
        session = self.store.open_session
        return self.chosen_trial or visits.next_trial(self.store, session.participant) if session else None

    @property
    def next_step(self) -> NextStep | None:
        """None outside a session."""
        session = self.store.open_session
        if session is None or session.participant not in self.store.participants:
            return None
        return next_step(self.store, session, self.phase, self.checks, self.next_trial)

    async def run(self) -> None:
        while True:
            await self._carry_out(await self._jobs.get())
            self._jobs.task_done()

    async def wait_until_idle(self) -> None:
        await self._jobs.join()

    def advance_step(self) -> None:
        self.step, self._stepped_s = self.step + 1, time.monotonic()
        self.on_change()

    def require_idle(self) -> None:
        if self.phase != Phase.IDLE:
            raise busy_error(self.phase)

    def choose_trial(self, trial: Trial | None) -> None:
        self._chosen_trial = self._session_key, trial

    def run_preflight(self) -> None:
        async def job() -> None:
            self._checks = self._session_key, await full_checks(self.station, self.store)

        self._begin(Phase.CHECKING, job)

    def adjust_cameras(self, job: Job) -> None:
        """What the last preflight found no longer holds."""
        self._begin(Phase.CHECKING, job)
        self._checks = self._session_key, []

    def start_take(self, task: str | None, run: int | None, is_practice: bool, operator: str) -> None:
        self.require_idle()
        if self._interrupted():
            raise RefusedError("The last take could not be closed. Make room on the disk, and collect it first.")
        if task is None and run is None and (chosen := self.chosen_trial):
            task, run = chosen.task.id, chosen.run
        trial = planning.choose_trial(self.store, self.station.config.simulated, task, run, is_practice)
        self._begin(Phase.STARTING, lambda: self._record(trial, operator))

    def rolling_take(self) -> RollingTake:
        if self.phase == Phase.IDLE:
            raise RefusedError("No take is being recorded. Start one first.")
        if self.take is None or self.phase != Phase.RECORDING:
            raise busy_error(self.phase)
        return self.take

    def stop_take(self, collect_later: bool) -> None:
        self.rolling_take().ask_to_stop(collect_later)
        self._enter(Phase.CLOSING)

    def collect(self, operator: str) -> None:
        phase = Phase.RECOVERING if self._interrupted() else Phase.COLLECTING
        self._begin(phase, lambda: self._recover_and_collect(self._unfinished(), operator))

    def clear_cards(self, operator: str, without_backup: bool) -> None:
        self._begin(
            Phase.CLEARING,
            lambda: Clearing(self.store, self.station, self.workers, operator, self.tally, without_backup).run(),
        )

    def run_import(self, work: Callable[[Tally], Awaitable[list[Imported]]]) -> None:
        async def job() -> None:
            self.imported = []
            self.imported = await work(self.tally)

        self._begin(Phase.IMPORTING, job)

    def calibrate(self, step: Job) -> None:
        async def job() -> None:
            calibration = self.store.calibration
            await step()
            if self.store.calibration != calibration:
                self._checks = None, []

        self._begin(Phase.CALIBRATING, job)

    def follow_protocol(self) -> None:
        """An edited protocol applies between sessions, so that no participant's visit changes under them."""
        if self.phase != Phase.IDLE or self.store.open_session or not self.store.is_in_place:
            return
        try:
            if (edited_ns := (self.store.root / PROTOCOL_FILE).stat().st_mtime_ns) != self._protocol_edited_ns:
                self._protocol_edited_ns, self.protocol_problem = edited_ns, None
                self.store.reload_protocol()
        except (RigError, OSError) as error:
            self.protocol_problem = f"The edited protocol is not in use. {error}"

    def press_pedal(self) -> None:
        """Takes the next step, where that needs no judgement."""
        session = self.store.open_session
        if session is None or time.monotonic() - self._stepped_s < _PEDAL_REST_S:
            return
        try:
            match self.phase, self.next_step:
                case Phase.RECORDING, _:
                    self.stop_take(collect_later=False)
                case Phase.IDLE, "record":
                    self.start_take(None, None, False, session.operator)
                case Phase.IDLE, "review":
                    take = visits.take_to_review(self.store, session.participant)
                    if take and not take.complaints and not decisions.accepted_rivals(self.store, take):
                        decisions.accept(self.store, take, None, session.operator)
                        self.advance_step()
        except RigError as error:
            self.failure = error
            self.on_change()

    def start_automatic_job(self) -> None:
        """Recovers, collects or erases whatever can be now. No automatic job ever starts a take."""
        self._may_have_work = True
        if self.phase != Phase.IDLE or self._is_shutting_down or not self.store.is_in_place:
            return
        self._may_have_work = False
        takes = [take for take in self._unfinished() if self._claim_another_try(take)]
        left_filming = [source for source in self.station.sources if source.driver.status.is_filming_for_rig]
        erased_clips = (clip for erasure in self.store.erasures.values() for clip in erasure.clips_on_cards)
        must_erase = any(_is_at_hand(self.station.card_holder(clip.serial)) for clip in erased_clips)

        async def job() -> None:
            try:
                if takes:
                    await self._recover_and_collect(takes, AUTOMATIC)
            finally:
                await run_together(one.attempt(lambda source: source.stop(time.monotonic())) for one in left_filming)
                await finish_erasures(self.store, self.station, AUTOMATIC)
                await remove_unconsented_sound(self.store, self.workers, AUTOMATIC)

        if takes or left_filming or must_erase or has_sound_to_remove(self.store):
            self.station.is_take_open = bool(self._interrupted())  # Before the first camera is looked for.
            phase = Phase.RECOVERING if self._interrupted() else Phase.COLLECTING if takes else Phase.CLEARING
            self._begin(phase, job, is_automatic=True)

    async def shut_down(self) -> None:
        """A take in progress gets its closing burst, and is collected."""
        self._is_shutting_down = True
        if self.take:
            self.take.ask_to_stop()
        await self.wait_until_idle()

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
            if take.status in ("recording", "uncollected") or any(stream.state == "pending" for stream in take.streams)
        )
        return sorted(pending, key=lambda take: take.order)

    def _claim_another_try(self, take: Manifest) -> bool:
        if take.status == "uncollected":
            return not take.collect_later
        pending = (stream for stream in take.streams if stream.state == "pending")
        at_hand = [(take.take_id, stream.name) for stream in pending if _is_at_hand(self.station.source_of(stream))]
        self._automatic_tries.update(at_hand)
        return take.status == "recording" or any(self._automatic_tries[clip] <= _AUTOMATIC_TRIES for clip in at_hand)

    def _enter(self, phase: Phase) -> None:
        if phase != self.phase:
            check_transition(self.phase, phase)
            log.info("%s", phase)
            self.phase = phase
            self.advance_step()

    def _begin(self, phase: Phase, job: Job, is_automatic: bool = False) -> None:
        self.require_idle()
        if self._is_shutting_down:
            raise RefusedError("The daemon is shutting down. Start it again.")
        self.failure = self.failure if is_automatic else None
        self.automatic_jobs, self.is_job_automatic = self.automatic_jobs + is_automatic, is_automatic
        self._enter(phase)
        self._jobs.put_nowait(job)

    async def _carry_out(self, job: Job) -> None:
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
        self.take = self.collection = None
        self.tally, self.is_job_automatic = Tally(), False
        self._enter(Phase.IDLE)
        if self._may_have_work:
            self.start_automatic_job()

    async def _record(self, trial: Trial, operator: str) -> None:
        # What only a full preflight can see, such as a hidden LED, stands until the next one.
        checks = await quick_checks(self.station, self.store)
        checks += [check for check in self.checks if check.subject in THOROUGH_SUBJECTS and check not in checks]
        if self.checks or failures(checks):
            self._checks = self._session_key, checks
        planning.refuse_on_failures(checks, visits.current_session(self.store))
        if self._is_shutting_down:
            return
        self.last_take_id = planning.announce_take(self.store, self.station, trial, operator).take_id
        take = self.take = RollingTake(self.store, self.station, self.last_take_id)
        false_start = await take.record(self._enter)
        if not false_start and not take.manifest.is_practice:
            self.choose_trial(None)
        if not take.manifest.collect_later:
            await self._collect(self.last_take_id, operator)
        if false_start:
            raise false_start

    async def _recover_and_collect(self, takes: list[Manifest], operator: str) -> None:
        for take in self._interrupted():
            self.take = RollingTake(self.store, self.station, take.take_id)
            await self.take.end_interrupted()
        await self.station.wait_until_tried()
        for take in takes:
            await self._collect(take.take_id, operator)

    async def _collect(self, take_id: str, operator: str) -> None:
        self._enter(Phase.COLLECTING)
        self.collection = Collection(self.store, self.station, self.workers, take_id)
        take = await self.collection.run(operator)
        if take.cue_s is None and take.status == "incomplete":  # Nobody began, so there is nothing to decide.
            decisions.reject(self.store, take, "It ended before the cue.", AUTOMATIC)


def _is_at_hand(source: SourceDevice | None) -> bool:
    return source is not None and source.driver.status.is_at_hand
