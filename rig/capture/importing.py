"""Taking clips from a mounted card, for when USB cannot deliver them. The flash code says whose each is."""

import asyncio
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig.capture.collect import deadline_for, may_keep_audio
from rig.capture.filing import file_streams, flashes_of
from rig.capture.ingest import ingest_clip
from rig.capture.workers import Workers
from rig.errors import InputError, MediaError, RigError
from rig.media.remux import VIDEO_SUFFIXES
from rig.study.disk import sha256_of
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.protocol import choose
from rig.study.store import Store
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip

MAX_CLIPS = 5000


@dataclass(frozen=True)
class Imported:
    clip: str
    # "imported", "already saved", "refused" or "no match".
    outcome: str
    detail: str


async def import_card(
    store: Store, workers: Workers, source: Path, camera: str | None, operator: str
) -> list[Imported]:
    """Reads `source` and never changes it."""
    found = [source] if source.is_file() else sorted(source.rglob("*"))
    clips = [path for path in found if path.suffix.lower() in VIDEO_SUFFIXES and path.name[0] != "." and path.is_file()]
    if not 0 < len(clips) <= MAX_CLIPS:
        raise InputError(
            f"{source} holds {len(clips)} clips. Give a mounted card, or a folder of 1 to {MAX_CLIPS} clips."
        )
    if camera is not None:
        names = {stream.name for take in store.takes.values() for stream in take.streams if stream.role == "camera"}
        camera = choose("camera", camera, sorted(names))
    results = []
    for path in clips:
        try:
            results.append(Imported(str(path), *await _import_clip(store, workers, path, camera, operator)))
        except MediaError as error:
            results.append(Imported(str(path), "no match", str(error)))
        except OSError as error:
            raise RigError(f"{path} could not be copied: {error.strerror}. Check the card and the disk.") from error
    return results


async def _import_clip(
    store: Store, workers: Workers, path: Path, camera: str | None, operator: str
) -> tuple[str, str]:
    size_bytes, card_path = path.stat().st_size, f"{path.parent.name}/{path.name}"
    # An erased take's flash code is gone too, so a clip that this misses matches nothing below.
    for erasure in store.erasures.values():
        if any(clip.size_bytes == size_bytes and clip.path == card_path for clip in erasure.clips):
            return "refused", f"It belongs to {erasure.participant}, who was erased. Delete it from the card."
    streams = [(take, stream) for take in store.takes.values() for stream in take.streams if stream.role == "camera"]
    saved = [
        (take, one.card)
        for take, one in streams
        if one.state == "saved" and one.card and one.card.size_bytes == size_bytes
    ]
    if saved:
        sha256 = await asyncio.to_thread(sha256_of, path)
        if same := [take for take, card in saved if card.received_sha256 == sha256]:
            return "already saved", str(same[0].folder)

    wanting: dict[str, list[Stream]] = {}
    for take, stream in streams:
        if stream.state != "saved" and take.status != "recording" and camera in (None, stream.name):
            wanting.setdefault(take.take_id, []).append(stream)

    def names_this_clip(take_id: str) -> list[Stream]:
        return [
            one
            for one in wanting[take_id]
            if one.card and one.card.path == card_path and one.card.size_bytes % 2**31 == size_bytes % 2**31
        ]

    for take_id in sorted(wanting, key=lambda take_id: not names_this_clip(take_id)):
        take, named = store.takes[take_id], names_this_clip(take_id)
        shows_code = partial(_shows_code, path, flashes_of(store, take))
        if not named and not await workers.run(shows_code, deadline_for(size_bytes)):
            continue
        if len(candidates := named or wanting[take_id]) > 1:
            options = ", ".join(stream.name for stream in candidates)
            return (
                "refused",
                f"It is of {take.folder}, which lacks {options}. Say whose card this is with --camera.",
            )
        await _copy_in(store, workers, path, take, candidates[0], operator)
        return "imported", f"{take.folder}, {candidates[0].name}"
    return "no match", "Its flashes match no take that lacks a clip."


def _shows_code(path: Path, flashes: FlashLog | None) -> bool:
    return flashes is not None and bool(measure_clip(path, flashes).anchors)


async def _copy_in(store: Store, workers: Workers, path: Path, take: Manifest, stream: Stream, operator: str) -> None:
    received = store.root / take.incoming_folder / f"{stream.name}-imported{path.suffix.lower()}"
    store.disk.make_folder(received.parent)
    try:
        await asyncio.to_thread(shutil.copyfile, path, received)
        sha256, again = await asyncio.gather(*(asyncio.to_thread(sha256_of, one) for one in (received, path)))
        if sha256 != again:
            raise RigError(f"Two reads of {path} differ. Try another card reader.")
        card = CardCopy(
            path=f"{path.parent.name}/{path.name}", size_bytes=received.stat().st_size, received_sha256=sha256
        )
        stream, flashes = stream.changed(card=card, problem=None), flashes_of(store, take)
        job = partial(ingest_clip, stream, received, may_keep_audio(store, take), flashes, take.started_s)
        file_streams(store, take, [await workers.run(job, deadline_for(card.size_bytes))], "import", operator)
    finally:
        received.unlink(missing_ok=True)
