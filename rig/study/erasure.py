"""Erasing a participant: everything but a tombstone, their consent events and a receipt."""

from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from rig.errors import InputError, RefusedError
from rig.study import journal
from rig.study.answers import answers_folder
from rig.study.audit import Act, logged_takes, steps_to_forget
from rig.study.base import now_utc, read_json
from rig.study.copies import exports_to_recall, known_backups
from rig.study.decisions import with_current_status
from rig.study.derived import derived_lock, labels_folder
from rig.study.manifest import IMPORTED_FROM, MANIFEST_FILE, Manifest, Stream, participant_folder
from rig.study.protocol import choose
from rig.study.records import CardClip, CardListing, Erasure, Participant, listing_file
from rig.study.store import Store

_UNKNOWN_CAMERA = "unknown"


def preview(store: Store, participant: Participant, operator: str) -> Erasure:
    """What would go. For an erasure that has begun, where it stands."""
    if begun := store.erasures.get(participant.id):
        return begun
    takes, unreadable = store.takes_of(participant.id), _takes_without_manifest(store, participant.id)
    take_ids = [*(take.take_id for take in takes), *unreadable]
    doomed = (store.root / path for path in _paths_to_delete(store, participant.id, take_ids))
    files = [file for path in doomed for file in (path, *path.rglob("*")) if file.is_file()]
    clips = [
        (_card_clip(take.take_id, stream), stream.is_on_card)
        for take in takes
        for stream in take.streams
        if stream.card or stream.is_on_card
    ]
    clips += [(clip, True) for take_id in unreadable for clip in _possible_clips(store, take_id)]
    return Erasure(
        participant=participant.id,
        requested_utc=now_utc(),
        requested_by=operator,
        take_ids=take_ids,
        files=len(files),
        size_bytes=sum(path.stat().st_size for path in files),
        clips_on_cards=[clip for clip, is_on_card in clips if is_on_card],
        clips=[clip for clip, _ in clips],
        imported_sha256=[
            digest
            for take in takes
            for stream in take.streams
            for digest in str(stream.settings.get(IMPORTED_FROM, "")).split()
        ],
        exports_to_recall=exports_to_recall(store.root, participant.id, take_ids),
        backups=[backup.path for backup in known_backups(store.root)],
    )


def erase(store: Store, participant: Participant, typed_pseudonym: str, operator: str) -> Erasure:
    """Deletes all that is in the study at once. Clips on cards stay listed until a camera has deleted them."""
    if typed_pseudonym.strip().upper() != participant.id:
        raise RefusedError(f"Nothing was erased. To erase {participant.id}, type that pseudonym to confirm.")
    if participant.id in store.erasures:
        return store.erasures[participant.id]
    with derived_lock(store.root):
        erasure = _settled(preview(store, participant, operator))
        doomed = _paths_to_delete(store, participant.id, erasure.take_ids)
        store.commit(
            erasure,
            participant.changed(state="erased", covariates={}, external_id=None, skips=[]),
            first=[*steps_to_forget(store.root, erasure.take_ids), *map(journal.remove, doomed)],
            act=Act("erase", operator, participant.id, {"takes": len(erasure.take_ids)}),
        )
    store.forget_recordings(participant.id)
    return erasure


def paths_of_takes(root: Path, take_ids: Collection[str]) -> Iterator[Path]:
    """All that belongs to these takes, under whichever participant it is filed in a study or a backup."""
    yield from (root / folder_of(take_id) for take_id in take_ids for folder_of in (labels_folder, answers_folder))
    for path in root.glob("sub-*/ses-*/*"):
        manifest = path / MANIFEST_FILE  # Searched as text, since it may be damaged.
        text = manifest.read_text("utf-8", "replace") if manifest.is_file() else path.name
        if any(take_id in text for take_id in take_ids):
            yield path


def _paths_to_delete(store: Store, participant: str, take_ids: Collection[str]) -> list[PurePosixPath]:
    own = participant_folder(participant)
    paths = (PurePosixPath(path.relative_to(store.root).as_posix()) for path in paths_of_takes(store.root, take_ids))
    return [*(path for path in paths if not path.is_relative_to(own)), answers_folder(participant), own]


def _takes_without_manifest(store: Store, participant: str) -> list[str]:
    """The audit log knows of a take whose manifest is damaged or gone."""
    own = f"{participant_folder(participant)}/"
    logged = logged_takes(store.root).items()
    return [take_id for take_id, folder in logged if folder.startswith(own) and take_id not in store.takes]


def _possible_clips(store: Store, take_id: str) -> Iterator[CardClip]:
    """Without a manifest, any camera that the study has used may have filmed the take.

    The take's listing tells which clip it added to a card. Without one, someone must vouch for the card.
    """
    try:
        serials = set(read_json(CardListing, store.root / listing_file(take_id)).cards)
    except InputError:
        serials = set()
    streams = (stream for take in store.takes.values() for stream in take.streams)
    used = {
        (one.view, one.serial or "") for one in streams if one.delivery != "live" and IMPORTED_FROM not in one.settings
    }
    names = {serial: view for view, serial in used}
    cameras = {(names.get(serial, _UNKNOWN_CAMERA), serial) for serial in serials}
    cameras |= {(view, "") for view, serial in used if not serial or not serials}
    for camera, serial in sorted(cameras):
        yield CardClip(camera=camera, serial=serial, take_id=take_id, path=None, size_bytes=None)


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
