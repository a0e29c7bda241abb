"""Commands that need the study and no device. They work with or without a daemon."""

from pathlib import Path

from rig.daemon import messages as m
from rig.daemon.overviews import participant_view, study_view
from rig.daemon.session_forms import answer_form
from rig.errors import InputError, RefusedError
from rig.study import consent, decisions, erasure, visits
from rig.study.base import Model
from rig.study.calibrations import adopt_calibration
from rig.study.manifest import PRACTICE_RUN, Manifest
from rig.study.protocol import Trial
from rig.study.store import Store
from rig.study.verify_records import accept_records


def only_reads(command: m.StudyCommand) -> bool:
    is_preview = isinstance(command, m.Erase) and command.confirm is None
    is_preview |= isinstance(command, m.AnswerForm) and command.answers is None
    return is_preview or isinstance(command, m.Overview | m.GetProtocol | m.GetParticipant | m.GetTake)


def handle(store: Store, command: m.StudyCommand, operator: str) -> Model | list[str] | None:
    match command:
        case m.Overview():
            return study_view(store)
        case m.GetProtocol():
            return store.protocol
        case m.GetParticipant():
            return participant_view(store, store.participant(command.participant))
        case m.GetTake():
            return _take_to_decide(store, command.take)
        case m.Enrol():
            return visits.enrol(store, command.group, command.covariates, operator, command.external_id)
        case m.Consent():
            participant = store.participant(command.participant)
            return consent.record_consent(store, participant, command.grant, command.method, operator, command.signing)
        case m.Withdraw() if command.scopes:
            return consent.withdraw_scopes(store, store.participant(command.participant), command.scopes, operator)
        case m.Withdraw():
            consent.stop_recording(store, store.participant(command.participant), operator)
        case m.Erase(confirm=None):
            return erasure.preview(store, store.participant(command.participant), operator)
        case m.Erase():
            return erasure.erase(store, store.participant(command.participant), command.confirm or "", operator)
        case m.StartSession():
            return visits.start_session(store, store.participant(command.participant), operator)
        case m.EndSession():
            visits.end_session(store, operator)
        case m.Confirm():
            visits.confirm_step(store, command.step, operator)
        case m.AnswerForm():
            return answer_form(store, command.form, command.take, command.answers)
        case m.Override(undo=True):
            visits.end_override(store, command.device, operator)
        case m.Override():
            visits.override(store, command.device, command.reason, operator)
        case m.SkipTrial():
            participant = store.participant(visits.current_session(store).participant)
            visits.skip_trial(
                store, participant, _trial_to_skip(store, participant.id, command), command.reason, operator
            )
        case m.Decide():
            decide = decisions.accept if command.name == "accept" else decisions.reject
            return decide(store, _take_to_decide(store, command.take), command.reason, operator)
        case m.Move():
            take = decisions.find_take(store, command.take)
            task, run = command.task or take.task, take.run if command.run is None else command.run
            is_practice = take.is_practice and run == PRACTICE_RUN
            trial = Trial(store.protocol.task(task), run) if is_practice else store.protocol.trial(task, run)
            participant = store.participant(command.participant or take.participant)
            return decisions.move(store, take, participant, trial, command.reason, operator)
        case m.ForgetCards():
            erasure.forget_cards(store, command.camera, operator)
        case m.AcceptRecords():
            return accept_records(store, operator)
        case m.UseCalibration():
            return adopt_calibration(store, Path(command.source), operator)
    return None


def _trial_to_skip(store: Store, participant: str, command: m.SkipTrial) -> Trial:
    if command.task is not None and command.run is not None:
        return store.protocol.trial(command.task, command.run)
    if command.task is not None or command.run is not None:
        raise InputError("A trial is a task and a repetition. Name both, or neither for the one that is due.")
    if trial := visits.next_trial(store, participant):
        return trial
    raise RefusedError(f"{participant} has no trial left to skip. End the session.")


def _take_to_decide(store: Store, name: str | None) -> Manifest:
    if name is not None:
        return decisions.find_take(store, name)
    if take := visits.take_to_review(store, visits.current_session(store).participant):
        return take
    raise RefusedError("No take awaits a decision. Stop or collect one first, or name an earlier one.")
