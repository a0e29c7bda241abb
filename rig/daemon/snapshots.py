"""The rig's state as one whole snapshot."""

from collections.abc import Iterator
from dataclasses import asdict

from rig.calibration_workflow.progress import Progress
from rig.capture.controller import Controller
from rig.capture.states import Phase
from rig.capture.station import SourceDevice
from rig.checks import Level
from rig.daemon.overviews import trial_views
from rig.daemon.session_forms import form_views
from rig.daemon.views import DeviceView, SessionView, Snapshot, TakeView, TransferView
from rig.study import visits
from rig.study.consent import protocol_for
from rig.study.decisions import accepted_rivals
from rig.study.manifest import Manifest
from rig.study.protocol import Task, Trial


def snapshot_of(controller: Controller, calibration: Progress, step: str) -> Snapshot:
    store = controller.store
    take = controller.take
    collection = controller.collection
    return Snapshot(
        step=step,
        revision=store.revision,
        study=store.info.name,
        simulated=controller.station.config.simulated,
        light=controller.station.config.light,
        protocol_sha256=store.protocol_sha256,
        protocol_problem=controller.protocol_problem,
        phase=controller.phase,
        automatic_jobs=controller.automatic_jobs,
        is_job_automatic=controller.is_job_automatic,
        failure=str(controller.failure) if controller.failure else None,
        failure_kind=type(controller.failure).__name__ if controller.failure else None,
        devices=list(_devices(controller)),
        checks=controller.checks,
        alerts=take.alerts if take and controller.phase in (Phase.RECORDING, Phase.CLOSING) else [],
        session=_session(controller),
        take=_take(controller),
        last_take_id=controller.last_take_id,
        transfers=[TransferView(name=name, **asdict(one)) for name, one in collection.transfers.items()]
        if collection
        else [],
        tally=(controller.tally.done, controller.tally.total) if controller.tally.total else None,
        calibration=calibration,
        imported=[asdict(one) for one in controller.imported],
    )


def _session(controller: Controller) -> SessionView | None:
    store, session, next_step = controller.store, controller.store.open_session, controller.next_step
    if session is None or next_step is None:
        return None
    participant, due = store.participant(session.participant), controller.next_trial
    trials, review = trial_views(store, participant.id), visits.take_to_review(store, participant.id)
    briefing = protocol_for(store, participant.id).briefing_for(participant.group)
    return SessionView(
        participant=participant.id,
        group=participant.group,
        number=session.number,
        next_step=next_step,
        briefing=[step.changed(video=step.video and str(store.root / step.video)) for step in briefing],
        confirmed=list(session.confirmed),
        overrides=session.overrides,
        trials=trials,
        review=review,
        review_title=_trial_of(controller, review).title if review else "",
        review_rival=next((rival.take for rival in accepted_rivals(store, review)), None) if review else None,
        uncollected_takes=sum(take.status == "uncollected" for take in store.takes_of(participant.id)),
        next_trial=next((row for row in trials if due and (row.task, row.run) == (due.task.id, due.run)), None),
        forms=list(form_views(store, session, is_ending=due is None)),
        is_trial_chosen=controller.chosen_trial is not None,
    )


def _take(controller: Controller) -> TakeView | None:
    take = controller.take
    manifest = controller.collection.take if controller.collection else take.manifest if take else None
    if manifest is None:
        return None
    trial = _trial_of(controller, manifest)
    return TakeView(
        take_id=manifest.take_id,
        title=trial.title,
        instructions=trial.task.instructions,
        number=manifest.take,
        elapsed_s=int(take.elapsed_s) if take else 0,
        marks=take.marks if take else 0,
    )


def _trial_of(controller: Controller, take: Manifest) -> Trial:
    """Its task may have left the protocol since."""
    tasks = {task.id: task for task in protocol_for(controller.store, take.participant).tasks}
    return Trial(tasks.get(take.task) or Task(id=take.task, label=take.task, repetitions=max(1, take.run)), take.run)


def _devices(controller: Controller) -> Iterator[DeviceView]:
    for source in controller.station.sources:
        yield _source(controller, source)
    if box := controller.station.box:
        state = "away" if box.problem else "ready" if box.was_tried.is_set() else "connecting"
        yield DeviceView(name=box.name, level="failure" if box.problem else "ok", state=state, detail=box.problem or "")


def _source(controller: Controller, source: SourceDevice) -> DeviceView:
    take, status = controller.take, source.driver.status
    should_film = take and controller.phase in (Phase.OPENING, Phase.RECORDING) and take.should_film(source)
    level: Level = "failure" if status.state == "away" else "warning" if status.needs_attention else "ok"
    state, detail = str(status.state), status.detail
    if should_film and not status.is_at_hand and source.driver.delivery == "download":
        level, state, detail = "warning", "unknown", "no answer"  # It films onto its card, with or without us.
    elif should_film and status.is_at_hand and status.state != "recording":
        level, state = "failure", "stopped"
    return DeviceView(
        name=source.name,
        level=level,
        state=state,
        detail=detail,
        delivery=source.driver.delivery,
        previews_in_takes=controller.station.may_preview_in_take(source.driver),
        free_memory_bytes=status.free_memory_bytes,
        lens=controller.station.source_configs[source.name].lens,
    )
