"""The one place that decides what comes next in a session. The TUI, the pedal and scripts all follow it."""

from typing import Literal

from rig.capture.states import TAKE_PHASES, Phase
from rig.checks import Check, failures
from rig.study import consent, visits
from rig.study.protocol import PRIVACY_STEP, Trial
from rig.study.records import Session
from rig.study.store import Store

NextStep = Literal["consent", "briefing", "preflight", "record", "review", "collect", "close"]


def next_step(store: Store, session: Session, phase: Phase, checks: list[Check], trial: Trial | None) -> NextStep:
    """`trial` is the one that would be recorded next, if any."""
    if phase in TAKE_PHASES:
        return "record"
    participant = store.participant(session.participant)
    if phase in (Phase.COLLECTING, Phase.RECOVERING) or visits.take_to_review(store, participant.id):
        return "review"
    if trial is None and any(take.status == "uncollected" for take in store.takes_of(participant.id)):
        return "collect"
    if trial is None or participant.state == "stopped":
        return "close"
    if consent.standing(store, participant) not in ("given", "waived"):
        return "consent"
    unconfirmed = set(visits.unconfirmed_steps(store, session))
    if unconfirmed - {PRIVACY_STEP}:
        return "briefing"
    return "preflight" if unconfirmed or failures(checks, session.overrides) else "record"
