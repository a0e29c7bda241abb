"""Whether a take may be recorded now, and the manifest that announces it."""

import time
import uuid
from importlib.metadata import version

from rig.capture.station import Station
from rig.checks import Check, failures, in_words
from rig.errors import InputError, PreflightError, RefusedError
from rig.study import visits
from rig.study.base import now_utc
from rig.study.consent import basis_for_recording, refuse_template_consent
from rig.study.decisions import accepted_rivals, act_on, next_take_number
from rig.study.manifest import ENDOSCOPE, PRACTICE_RUN, Manifest, Role, Stream
from rig.study.protocol import AUDIO_SCOPE, Trial
from rig.study.records import Session
from rig.study.store import Store


def choose_trial(store: Store, simulated: bool, task: str | None, run: int | None, is_practice: bool) -> Trial:
    """The next one that is due, unless one is named. Refuses what the study's rules forbid."""
    session = visits.current_session(store)
    basis_for_recording(store, store.participant(session.participant))
    refuse_to_mix(store, simulated)
    if not simulated:
        refuse_template_consent(store, session.participant)
    if waiting := visits.take_to_review(store, session.participant):
        raise RefusedError(
            f"Take {waiting.take} of {waiting.task} {waiting.run} awaits a decision. Accept or reject it first."
        )
    rows = visits.progress(store, session.participant)
    if task is not None:
        rows = [row for row in rows if row.trial.task == store.protocol.task(task)]
    elif run is not None:
        raise InputError("A repetition needs its task. Name the task too.")
    due = next((row.trial for row in rows if row.state == "to do"), None)
    if is_practice:
        return Trial((due or rows[0].trial).task, PRACTICE_RUN)
    if task is not None and run is not None:
        return store.protocol.trial(task, run)
    if due is None:
        raise RefusedError(f"{session.participant} has no trial left to record. To repeat one, name its task and run.")
    return due


def refuse_to_mix(store: Store, simulated: bool) -> None:
    if store.info.simulated not in (None, simulated):
        holds, this = ("simulated", "real") if store.info.simulated else ("real", "simulated")
        raise RefusedError(f"This study holds {holds} takes, and this one would be {this}. Use another study.")


def refuse_on_failures(checks: list[Check], session: Session) -> None:
    if failed := failures(checks, session.overrides):
        raise PreflightError(f"Preflight failed. {in_words(failed)} Fix this, or override the device with a reason.")


def absent_streams(store: Store, station: Station) -> list[Stream]:
    """For the views that the calibration or the protocol expects, and that the rig file does not have."""
    recording, expected = store.protocol.recording, dict[str, tuple[Role, str]]()
    for view in store.calibration.views if store.calibration else ():
        if recording.uses(view.role):
            expected[view.name] = view.role, "It is in the calibration, but not in the rig file. Run `rig setup`."
    if recording.endoscope == "required" and not any(one.driver.role == "endoscope" for one in station.sources):
        expected[ENDOSCOPE] = (
            "endoscope",
            "The protocol needs an endoscope, and the rig file has none. Run `rig setup`.",
        )
    present = {source.name for source in station.sources}
    return [
        Stream(name=name, view=name, role=role, delivery="live").as_missing(problem)
        for name, (role, problem) in expected.items()
        if name not in present
    ]


def announce_take(store: Store, station: Station, trial: Trial, operator: str) -> Manifest:
    """Saves the manifest of a take that begins now."""
    session, recording = visits.current_session(store), store.protocol.recording
    basis = basis_for_recording(store, store.participant(session.participant))
    streams = [*(source.driver.stream() for source in station.sources), *absent_streams(store, station)]
    if all(stream.state == "missing" for stream in streams):
        raise RefusedError("No device can record. Fix at least one of them.")
    take = Manifest(
        take_id=str(uuid.uuid4()),
        participant=session.participant,
        session=session.number,
        task=trial.task.id,
        run=trial.run,
        take=next_take_number(store, session.participant, trial.task.id, trial.run),
        status="recording",
        simulated=station.config.simulated,
        operator=operator,
        consent=basis,
        protocol_sha256=store.protocol_sha256,
        software_version=version("multicam-rig"),
        calibration_id=_calibration_id(store, streams),
        sequence=store.info.takes_begun + 1,
        started_utc=now_utc(),
        started_s=time.monotonic(),
        light=station.config.light,
        trigger=station.config.trigger if station.box and not station.box.problem else "scheduled",
        sync_required=recording.sync,
        keep_audio=recording.audio and AUDIO_SCOPE in basis.scopes,
        overrides=session.overrides,
        unconfirmed_steps=visits.unconfirmed_steps(store, session),
        streams=streams,
    )
    take = take.changed(is_repeat=bool(accepted_rivals(store, take)))
    info = store.info.changed(simulated=take.simulated, takes_begun=take.sequence)
    store.commit(info, take, act=act_on(take, "start-take", operator))
    return take


def _calibration_id(store: Store, streams: list[Stream]) -> str | None:
    """A mismatch fails preflight. If that was overridden, the take names no calibration."""
    record = store.calibration
    if record is None or any(record.mismatch(stream) for stream in streams if stream.state != "missing"):
        return None
    return record.id
