"""Consent: recording it, withdrawing it, and what it allows now."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import Literal

from rig.dates import date_in
from rig.errors import InputError, RefusedError
from rig.study.audit import Act
from rig.study.base import MAX_DOCUMENT_BYTES, Model, Sha256, Text, now_utc
from rig.study.contents import Contents
from rig.study.copies import exports_to_recall, known_backups
from rig.study.home import PROTOCOL_FILE
from rig.study.ledger import RESTORE_OR_ACCEPT
from rig.study.manifest import ConsentBasis
from rig.study.protocol import AUDIO_SCOPE, RECORD_SCOPE, Protocol, choose, is_template
from rig.study.records import ConsentEvent, ConsentHistory, Participant, Withdrawal, form_file
from rig.study.store import Store
from rig.tables import read_text

Standing = Literal["given", "waived", "not asked", "outdated", "declined", "stopped", "erased"]

_WHY_NOT: dict[Standing, str] = {
    "not asked": "has not given consent. Take consent first",
    "outdated": "consented on a form that is no longer valid. Take consent again",
    "declined": "has not agreed to be recorded. Only new consent can change that",
    "stopped": "has withdrawn from recording. Only new consent can change that",
    "erased": "was erased. If they wish to take part again, enrol them anew",
}


class Signing(Model):
    """How a form was signed, where that is not today and in the protocol's own language."""

    language: Text | None = None
    # Of the text that was shown.
    form_sha256: Sha256 | None = None
    signed_on: Text | None = None
    form_number: Text | None = None
    witness: Text | None = None


def protocol_for(store: Contents, participant: str) -> Protocol:
    """In the language in which they last consented."""
    event = latest_event(store, participant)
    return store.protocol.in_language(event.language if event else None)


def latest_event(store: Contents, participant: str) -> ConsentEvent | None:
    history = store.consents.get(participant)
    return history.events[-1] if history and history.events else None


def standing(store: Contents, participant: Participant) -> Standing:
    form, event = store.protocol.consent, latest_event(store, participant.id)
    if participant.state != "active":
        return participant.state
    if event and not event.scopes.get(RECORD_SCOPE):
        return "declined"
    if event is None or not _has_signed(store, participant.id):
        return "waived" if RECORD_SCOPE in _waived_scopes(store, participant.id) else "not asked"
    return "given" if event.form_id == form.form_id and event.form_version >= form.oldest_valid_version else "outdated"


def granted_scopes(store: Contents, participant: str) -> list[str]:
    """Someone who never signed has what the waiver gives now, less what they have withdrawn."""
    waived, event = _waived_scopes(store, participant), latest_event(store, participant)
    if event is None:
        return waived
    has_signed = _has_signed(store, participant)
    return [scope for scope, granted in event.scopes.items() if granted and (has_signed or scope in waived)]


def usable_scopes(store: Contents, participant: Participant) -> list[str]:
    """What may be done with their recordings now. Stopping further recording leaves that as it was."""
    if participant.state == "stopped":
        participant = participant.model_copy(update={"state": "active"})
    return granted_scopes(store, participant.id) if standing(store, participant) in ("given", "waived") else []


def basis_for_recording(store: Store, participant: Participant) -> ConsentBasis:
    """Refuses unless this participant may be recorded now."""
    if why_not := _WHY_NOT.get(standing(store, participant)):
        raise RefusedError(f"{participant.id} {why_not}.")
    scopes = granted_scopes(store, participant.id)
    events, waiver = _history(store, participant.id).events, store.protocol.consent.waiver
    if _has_signed(store, participant.id):
        return ConsentBasis(kind="consent", reference=events[-1].id, form_sha256=events[-1].form_sha256, scopes=scopes)
    assert waiver
    return ConsentBasis(kind="waiver", reference=waiver.reference, scopes=scopes)


def refuse_template_consent(store: Store, participant: str) -> None:
    """Nobody real may be recorded on the example form, unless an ethics committee has waived consent."""
    form, event = store.protocol.consent, latest_event(store, participant)
    if form.waives_recording:
        return
    if is_template(form.text):
        raise RefusedError(
            f"The consent form in {store.root / PROTOCOL_FILE} is still the template. Replace its text with your "
            "approved form, or add your ethics committee's [consent.waiver]. Then end any session that is open."
        )
    if event and is_template(read_text(store.root / form_file(event.form_sha256), MAX_DOCUMENT_BYTES)):
        raise RefusedError(f"{participant} consented only on the template. Take consent again, on the approved form.")


def record_consent(
    store: Store,
    participant: Participant,
    granted: Iterable[str],
    method: Literal["paper", "electronic"],
    operator: str,
    signing: Signing = Signing(),  # noqa: B008  It is frozen.
) -> ConsentEvent:
    """The whole answer to the current form: a scope that is not granted is declined."""
    refuse_if_erased(participant)
    language = choose("language", signing.language or store.protocol.consent.language, store.protocol.languages)
    form = store.protocol.in_language(language).consent
    if signing.form_sha256 not in (None, form.sha256):
        raise RefusedError("The consent form was changed while it was on the screen. Take consent again.")
    event = _event(store, participant, "consent", _known_scopes(store, granted), operator).changed(
        method=method,
        language=language,
        form_sha256=form.sha256,
        signed_on=_date_of_signing(store, participant, signing.signed_on) if signing.signed_on else None,
        form_number=signing.form_number or None,
        witness=signing.witness or None,
    )
    if event.scopes.get(AUDIO_SCOPE) is False and _has_sound(store, participant.id):
        raise RefusedError(
            f"Nothing was recorded: this answer leaves out {AUDIO_SCOPE}, so {participant.id}'s stored sound would be "
            f"deleted for good. If that is their wish, withdraw the scope {AUDIO_SCOPE} first."
        )
    _append(store, participant.changed(state="active"), event, operator)
    return event


def withdraw_scopes(store: Store, participant: Participant, scopes: Iterable[str], operator: str) -> Withdrawal:
    refuse_if_erased(participant)
    withdrawn = _known_scopes(store, scopes)
    kept = set(granted_scopes(store, participant.id)) - withdrawn
    event = _event(store, participant, "withdrawal", kept, operator)
    if signed := latest_event(store, participant.id):  # Withdrawing is not signing the newest form.
        event = event.changed(**signed.model_dump(include={"form_id", "form_version", "form_sha256", "language"}))
    _append(store, participant, event, operator)
    return consequences_of_withdrawing(store, participant.id, withdrawn)


def consequences_of_withdrawing(store: Store, participant: str, scopes: Collection[str]) -> Withdrawal:
    takes = store.takes_of(participant)
    try:
        exports = exports_to_recall(store.root, participant, [take.take_id for take in takes], scopes)
    except InputError as error:
        raise InputError(f"The withdrawal is recorded, but the exports to recall are not known. {error}") from error
    return Withdrawal(
        exports_to_recall=exports,
        backups=[backup.path for backup in known_backups(store.root)],
        removes_sound=AUDIO_SCOPE in scopes and _has_sound(store, participant),
    )


def _has_sound(store: Store, participant: str) -> bool:
    return any(stream.audio for take in store.takes_of(participant) for stream in take.streams)


def stop_recording(store: Store, participant: Participant, operator: str) -> None:
    refuse_if_erased(participant)
    store.commit(participant.changed(state="stopped"), act=Act("withdraw-from-recording", operator, participant.id))


def refuse_if_erased(participant: Participant) -> None:
    if participant.state == "erased":
        raise RefusedError(f"{participant.id} {_WHY_NOT['erased']}.")


def _date_of_signing(store: Store, participant: Participant, text: str) -> date:
    signed_on, latest = date_in(text), latest_event(store, participant.id)
    if signed_on > date.today():
        raise InputError(f"{signed_on} is in the future. Copy the date from the paper form.")
    if latest and signed_on < (latest_on := latest.signed_on or latest.entered_utc.astimezone().date()):
        raise RefusedError(
            f"That form is older than {participant.id}'s {latest.kind} of {latest_on}, so it cannot overrule it. "
            "Take consent anew."
        )
    return signed_on


def _waived_scopes(store: Contents, participant: str) -> list[str]:
    waiver = store.protocol.consent.waiver
    return waiver.scopes if waiver and participant not in store.beyond_waiver else []


def _has_signed(store: Contents, participant: str) -> bool:
    history = store.consents.get(participant)
    return history is not None and any(event.kind == "consent" for event in history.events)


def _known_scopes(store: Store, names: Iterable[str]) -> set[str]:
    return {choose("consent scope", name, store.protocol.consent.scope_ids) for name in names}


def _history(store: Store, participant: str) -> ConsentHistory:
    path = store.root / "consent" / f"{participant}.json"
    if participant not in store.consents and path.exists():
        raise RefusedError(f"{path} is damaged, and a new event would overwrite it. {RESTORE_OR_ACCEPT}")
    return store.consents.get(participant, ConsentHistory(participant=participant))


def _event(
    store: Store, participant: Participant, kind: Literal["consent", "withdrawal"], granted: set[str], operator: str
) -> ConsentEvent:
    form = store.protocol.consent
    return ConsentEvent(
        id=f"{participant.id}-{len(_history(store, participant.id).events) + 1}",
        kind=kind,
        form_id=form.form_id,
        form_version=form.version,
        form_sha256=form.sha256,
        language=form.language,
        ethics_reference=form.ethics_reference,
        scopes={scope: scope in granted for scope in form.scope_ids},
        method="paper",
        taken_by=operator,
        entered_utc=now_utc(),
    )


def _append(store: Store, participant: Participant, event: ConsentEvent, operator: str) -> None:
    history = _history(store, participant.id)
    act = Act(event.kind, operator, participant.id, {"event": event.id})
    store.commit(participant, history.changed(events=[*history.events, event]), act=act)
