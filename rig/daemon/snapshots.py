"""The rig's state as one whole snapshot."""

import time
from collections.abc import Iterator
from dataclasses import asdict

from rig.calibrate.progress import Progress
from rig.capture.checks import failures
from rig.capture.controller import Controller
from rig.capture.states import Phase
from rig.capture.station import CameraDevice
from rig.capture.supplies import supplies_of
from rig.daemon.overviews import trial_views
from rig.daemon.views import DeviceView, SessionView, Snapshot, TakeView, TransferView
from rig.study import consent, visits
from rig.study.manifest import Manifest
from rig.study.protocol import PRIVACY_STEP, Task, Trial
from rig.study.records import Session


def snapshot_of(controller: Controller, calibration: Progress, step: str) -> Snapshot:
    store = controller.store
    take = controller.take
    collection = controller.collection
    clearing = controller.clearing
    session = store.open_session
    return Snapshot(
        step=step,
        revision=store.revision,
        study=store.info.name,
        simulated=controller.station.config.simulated,
        phase=controller.phase,
        chores=controller.chores,
        is_doing_chores=controller.is_doing_chores,
        failure=str(controller.failure) if controller.failure else None,
        failure_status=controller.failure.exit_status if controller.failure else 0,
        devices=list(_devices(controller)),
        checks=controller.checks,
        alerts=take.alerts if take and controller.phase == Phase.RECORDING else [],
        session=_session(controller, session) if session and session.participant in store.participants else None,
        take=_take(controller),
        last_take_id=controller.last_take_id,
        transfers=[TransferView(name=name, **asdict(one)) for name, one in collection.transfers.items()]
        if collection
        else [],
        cards_cleared=(clearing.done, clearing.total) if clearing else None,
        calibration=calibration,
        imported=[asdict(one) for one in controller.imported],
    )


def _session(controller: Controller, session: Session) -> SessionView:
    store = controller.store
    participant = store.participant(session.participant)
    trials, review = trial_views(store, participant.id), visits.take_to_review(store, participant.id)
    unconfirmed = set(visits.unconfirmed_steps(store, session))
    uncollected = sum(take.status == "uncollected" for take in store.takes_of(participant.id))
    has_trials_left = any(trial.state == "to do" for trial in trials)
    towards_recording = {
        "consent": consent.standing(store, participant) not in ("given", "waived"),
        "briefing": unconfirmed - {PRIVACY_STEP},
        "preflight": unconfirmed or failures(controller.checks, session.overrides),
        "record": True,
    }
    due = {
        "review": review is not None,
        "collect": uncollected and not has_trials_left,
        "close": not has_trials_left or participant.state == "stopped",
        **towards_recording,
    }
    return SessionView.model_validate(
        {
            "participant": participant.id,
            "group": participant.group,
            "number": session.number,
            "next_step": next(step for step, is_due in due.items() if is_due),
            "step_towards_recording": next(step for step, is_due in towards_recording.items() if is_due),
            "briefing": [
                step.changed(video=step.video and str(store.root / step.video))
                for step in store.protocol.briefing_for(participant.group)
            ],
            "confirmed": list(session.confirmed),
            "overrides": session.overrides,
            "trials": trials,
            "review": review,
            "review_title": _trial_of(controller, review).title if review else "",
            "uncollected_takes": uncollected,
        }
    )


def _take(controller: Controller) -> TakeView | None:
    take = controller.take
    manifest = controller.collection.take if controller.collection else take.manifest if take else None
    if manifest is None:
        return None
    trial = _trial_of(controller, manifest)
    until_s = (take and (take.timeline.time_of("stop") if take.stop_asked.is_set() else None)) or time.monotonic()
    return TakeView(
        take_id=manifest.take_id,
        title=trial.title,
        instructions=trial.task.instructions,
        number=manifest.take,
        elapsed_s=int(until_s - take.cue_s) if take and take.cue_s else 0,
        marks=take.marks if take else 0,
    )


def _trial_of(controller: Controller, take: Manifest) -> Trial:
    """Its task may have left the protocol since."""
    tasks = {task.id: task for task in controller.store.protocol.tasks}
    return Trial(tasks.get(take.task) or Task(id=take.task, label=take.task, repetitions=max(1, take.run)), take.run)


def _devices(controller: Controller) -> Iterator[DeviceView]:
    station, take = controller.station, controller.take
    is_rolling = take is not None and controller.phase in (Phase.OPENING, Phase.RECORDING)
    for camera in station.cameras:
        yield _camera(camera, bool(take and is_rolling and camera in take.cameras))
    if scope := station.endoscope:
        if is_rolling and take and (status := take.endoscope_status):
            detail = f"{status.measured_fps or 0:.1f} fps, {status.size_bytes / 1e6:.0f} MB, {status.drops} dropped"
            is_fine = status.picture == "ok"
            state = "recording" if is_fine else status.picture.replace("_", " ")
            yield DeviceView(name=scope.name, level="ok" if is_fine else "warning", state=state, detail=detail)
        else:
            yield _plain(scope.name, scope.problem, "idle")
    if box := station.box:
        yield _plain(box.name, box.problem, "ready" if box.was_tried.is_set() else "connecting")


def _camera(camera: CameraDevice, should_film: bool) -> DeviceView:
    if camera.status is None:
        if should_film:
            return DeviceView(name=camera.name, level="warning", state="unknown", detail="no answer")
        return _plain(camera.name, camera.problem, "connecting")
    detail = ", ".join(check.text.partition(" left")[0] for check in supplies_of(camera))
    if should_film and not camera.status.is_filming:
        return DeviceView(name=camera.name, level="failure", state="stopped", detail=detail)
    return DeviceView(
        name=camera.name,
        level="warning" if any(check.level != "ok" for check in supplies_of(camera)) else "ok",
        state="ready" if camera.status.is_idle else camera.status.phase,
        detail=detail,
    )


def _plain(name: str, problem: str | None, state: str) -> DeviceView:
    if problem:
        return DeviceView(name=name, level="failure", state="away", detail=problem.removeprefix(f"{name}: "))
    return DeviceView(name=name, level="ok", state=state)
