"""Enrolment, sessions, and where each participant has got to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rig.errors import InputError, RefusedError
from rig.study.audit import Act
from rig.study.base import now_utc
from rig.study.consent import basis_for_recording, refuse_if_erased
from rig.study.manifest import UNDECIDED, Manifest, participant_folder, session_folder
from rig.study.protocol import PRIVACY_STEP, Protocol, Trial, choose
from rig.study.records import Participant, Session, Skip
from rig.study.store import Store

TrialState = Literal["to do", "uncollected", "to review", "accepted", "skipped"]


@dataclass(frozen=True)
class TrialProgress:
    trial: Trial
    state: TrialState
    takes: list[Manifest]


def checked_enrolment(
    protocol: Protocol, group: str | None, covariates: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    """The group and the answers, spelt as the protocol spells them. A group may be given by its label."""
    groups = {group.label.casefold(): group.id for group in protocol.groups}
    if group is None and len(protocol.groups) > 1:
        raise InputError(f"Say which group: {', '.join(groups.values())}.")
    group = group or protocol.groups[0].id
    asked, answers = {covariate.id: covariate for covariate in protocol.covariates}, {}
    for name, answer in covariates.items():
        covariate = asked[choose("covariate", name, list(asked))]
        answers[covariate.id] = (
            choose(covariate.label.lower(), answer, covariate.choices) if covariate.choices else answer
        )
    ids = [known.id for known in protocol.groups]
    return choose("group", group if group in ids else groups.get(group.casefold(), group), ids), answers


def enrol(
    store: Store, group: str | None, covariates: Mapping[str, str], operator: str, external_id: str | None = None
) -> Participant:
    """Someone whose external id is known has been here before, and keeps their pseudonym and their record."""
    for known in store.participants.values() if external_id else ():
        if (known.external_id or "").casefold() == str(external_id).casefold():
            return known
    group, answers = checked_enrolment(store.protocol, group, covariates)
    number = store.info.enrolled + 1
    while (store.root / participant_folder(f"P{number:03}")).exists():
        number += 1
    participant = Participant(
        id=f"P{number:03}",
        group=group,
        covariates=answers,
        external_id=external_id or None,
        enrolled_utc=now_utc(),
        task_order=store.protocol.task_order(sum(other.group == group for other in store.participants.values())),
    )
    store.commit(store.info.changed(enrolled=number), participant, act=Act("enrol", operator, participant.id))
    return participant


def start_session(store: Store, participant: Participant, operator: str) -> Session:
    """Carries on with the participant's open session if there is one."""
    basis_for_recording(store, participant)
    if session := store.open_session:
        if session.participant == participant.id:
            return session
        if store.participants.get(session.participant) and next_trial(store, session.participant):
            raise RefusedError(f"{session.participant}'s session is still open. End it first.")
        end_session(store, operator)
    number = next_session_number(store, participant.id)
    session = Session(participant=participant.id, number=number, operator=operator, started_utc=now_utc())
    store.commit(session, act=Act("start-session", operator, participant.id, {"session": number}))
    return session


def next_session_number(store: Store, participant: str) -> int:
    """Goes by folders, so that a session whose record is damaged is never overwritten."""
    number = 1 + max((one.number for one in store.sessions.values() if one.participant == participant), default=0)
    while any(not one.match("incoming-*") for one in (store.root / session_folder(participant, number)).glob("*")):
        number += 1
    return number


def current_session(store: Store) -> Session:
    if session := store.open_session:
        return session
    raise RefusedError("No session is open. Start one for the participant first.")


def end_session(store: Store, operator: str) -> None:
    session = current_session(store)
    act = Act("end-session", operator, session.participant, {"session": session.number})
    store.commit(session.changed(ended_utc=now_utc()), act=act)


def checklist(store: Store, session: Session) -> list[str]:
    briefing = store.protocol.briefing_for(store.participant(session.participant).group)
    return [*(step.id for step in briefing), PRIVACY_STEP]


def unconfirmed_steps(store: Store, session: Session) -> list[str]:
    return [step for step in checklist(store, session) if step not in session.confirmed]


def confirm_step(store: Store, step: str, operator: str) -> None:
    session = current_session(store)
    step = choose("checklist step", step, checklist(store, session))
    act = Act("confirm", operator, session.participant, {"step": step})
    store.commit(session.changed(confirmed=session.confirmed | {step: operator}), act=act)


def override(store: Store, check: str, reason: str, operator: str) -> None:
    session = current_session(store)
    act = Act("override", operator, session.participant, {"check": check}, need_reason(reason, "An override"))
    store.commit(session.changed(overrides=session.overrides | {check: reason}), act=act)


def end_override(store: Store, check: str, operator: str) -> None:
    session = current_session(store)
    check = choose("overridden device", check, list(session.overrides))
    kept = {name: reason for name, reason in session.overrides.items() if name != check}
    store.commit(
        session.changed(overrides=kept), act=Act("end-override", operator, session.participant, {"check": check})
    )


def skip_trial(store: Store, participant: Participant, trial: Trial, reason: str, operator: str) -> None:
    """A skipped trial can still be recorded later, by naming it."""
    refuse_if_erased(participant)
    skip = Skip(task=trial.task.id, run=trial.run, reason=need_reason(reason, "Skipping a trial"))
    act = Act("skip", operator, participant.id, {"task": skip.task, "run": skip.run}, reason)
    store.commit(participant.changed(skips=[*participant.skips, skip]), act=act)


def need_reason(reason: str | None, what: str) -> str:
    if not reason or not reason.strip():
        raise RefusedError(f"{what} needs a reason. Give one in a few words.")
    return reason


def progress(store: Store, participant_id: str) -> list[TrialProgress]:
    participant, takes = store.participant(participant_id), store.takes_of(participant_id)
    place = {task: number for number, task in enumerate(participant.task_order)}
    skipped = {(skip.task, skip.run) for skip in participant.skips}
    rows = []
    for task in sorted(store.protocol.tasks, key=lambda task: place.get(task.id, len(place))):
        for run in range(1, task.repetitions + 1):
            own = [take for take in takes if (take.task, take.run) == (task.id, run)]
            rows.append(TrialProgress(Trial(task, run), _state(own, (task.id, run) in skipped), own))
    return rows


def _state(takes: list[Manifest], skipped: bool) -> TrialState:
    statuses = {take.status for take in takes}
    if "accepted" in statuses:
        return "accepted"
    if statuses.intersection(UNDECIDED):
        return "to review"
    if "uncollected" in statuses:
        return "uncollected"
    return "skipped" if skipped else "to do"


def next_trial(store: Store, participant: str) -> Trial | None:
    return next((row.trial for row in progress(store, participant) if row.state == "to do"), None)


def take_to_review(store: Store, participant: str) -> Manifest | None:
    return next((take for take in store.takes_of(participant) if take.status in UNDECIDED), None)
