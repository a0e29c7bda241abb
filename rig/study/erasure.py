"""Erasing a participant: everything but a tombstone, their consent events and a receipt."""

from rig.errors import RefusedError
from rig.study import journal
from rig.study.audit import Act, steps_to_forget
from rig.study.base import now_utc
from rig.study.decisions import with_current_status
from rig.study.derived import derived_lock, exports_with, labels_folder
from rig.study.manifest import IMPORTED_FROM, Manifest, Stream, participant_folder
from rig.study.protocol import choose
from rig.study.records import CardClip, Erasure, Participant
from rig.study.store import Store


def preview(store: Store, participant: Participant, operator: str) -> Erasure:
    """What would go. For an erasure that has begun, where it stands."""
    if begun := store.erasures.get(participant.id):
        return begun
    takes = store.takes_of(participant.id)
    files = [path for path in (store.root / participant_folder(participant.id)).rglob("*") if path.is_file()]
    clips = [
        (_card_clip(take.take_id, stream), stream)
        for take in takes
        for stream in take.streams
        if stream.card or stream.is_on_card
    ]
    return Erasure(
        participant=participant.id,
        requested_utc=now_utc(),
        requested_by=operator,
        take_ids=[take.take_id for take in takes],
        files=len(files),
        size_bytes=sum(path.stat().st_size for path in files),
        clips_on_cards=[clip for clip, stream in clips if stream.is_on_card],
        clips=[clip for clip, _ in clips],
        imported_sha256=[
            str(one) for take in takes for stream in take.streams if (one := stream.settings.get(IMPORTED_FROM))
        ],
        exports_to_recall=exports_with(store.root, participant.id, [take.take_id for take in takes]),
    )


def erase(store: Store, participant: Participant, typed_pseudonym: str, operator: str) -> Erasure:
    """Deletes all that is in the study at once. Clips on cards stay listed until a camera has deleted them."""
    if typed_pseudonym.strip().upper() != participant.id:
        raise RefusedError(f"Nothing was erased. To erase {participant.id}, type that pseudonym to confirm.")
    if participant.id in store.erasures:
        return store.erasures[participant.id]
    with derived_lock(store.root):
        erasure = _settled(preview(store, participant, operator))
        folders = [*map(labels_folder, erasure.take_ids), participant_folder(participant.id)]
        store.commit(
            erasure,
            participant.changed(state="erased", covariates={}, skips=[]),
            first=[*steps_to_forget(store.root, erasure.take_ids), *map(journal.remove, folders)],
            act=Act("erase", operator, participant.id, {"takes": len(erasure.take_ids)}),
        )
    store.forget_recordings(participant.id)
    return erasure


def note_gone_from_card(store: Store, participant: str, clip: CardClip, deleted: int, operator: str) -> None:
    erasure = store.erasures[participant]
    erasure = erasure.changed(
        clips_on_cards=[other for other in erasure.clips_on_cards if other != clip],
        deleted_from_cards=erasure.deleted_from_cards + deleted,
    )
    act = Act("erase-from-card", operator, participant, {"camera": clip.camera, "deleted": deleted})
    store.commit(_settled(erasure), act=act)


def forget_cards(store: Store, camera: str, operator: str) -> None:
    """Someone vouches that this camera's cards were formatted or destroyed.

    Footage that awaited import from them is then missing. A clip that the rig has yet to fetch stays pending.
    """
    streams = [stream for take in store.takes.values() for stream in take.streams if stream.delivery != "live"]
    erased = [(one.participant, clip) for one in store.erasures.values() for clip in one.clips_on_cards]
    camera = choose("camera", camera, sorted({stream.view for stream in streams} | {clip.camera for _, clip in erased}))
    takes = [changed for take in store.takes.values() if (changed := _without_card(take, camera)) != take]
    store.commit(*takes, act=Act("forget-cards", operator, details={"camera": camera}))
    for participant, clip in erased:
        if clip.camera == camera:
            note_gone_from_card(store, participant, clip, 0, operator)


def _without_card(take: Manifest, view: str) -> Manifest:
    for stream in take.streams:
        if stream.view == view and stream.state == "saved":
            take = take.with_stream(stream.cleared_from_card())
        elif stream.view == view and stream.state == "awaited":
            take = with_current_status(take.with_stream(stream.as_missing("Its card was formatted before the import.")))
    return take


def _card_clip(take_id: str, stream: Stream) -> CardClip:
    path, size_bytes = (stream.card.path, stream.card.size_bytes) if stream.card else (None, None)
    return CardClip(camera=stream.view, serial=stream.serial or "", take_id=take_id, path=path, size_bytes=size_bytes)


def _settled(erasure: Erasure) -> Erasure:
    return erasure if erasure.clips_on_cards else erasure.changed(completed_utc=now_utc())
