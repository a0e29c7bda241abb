"""Taking clips from a mounted card, for when USB cannot deliver them. The flash code says whose each is."""

import asyncio
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from rig.capture.collect import deadline_for, may_keep_audio
from rig.capture.filing import file_streams, flashes_of
from rig.capture.ingest import ingest_clip
from rig.capture.learnt import Learnt
from rig.capture.steadiness import baseline_for
from rig.capture.workers import Workers
from rig.errors import InputError, MediaError, RigError
from rig.media.remux import VIDEO_SUFFIXES
from rig.study.disk import sha256_of
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.protocol import choose
from rig.study.store import Store
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip

Outcome = Literal["imported", "already saved", "refused", "no match"]

MAX_CLIPS = 5000


@dataclass(frozen=True)
class Imported:
    clip: str
    outcome: Outcome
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
) -> tuple[Outcome, str]:
    size_bytes = path.stat().st_size

    def is_this_clip(card_path: str | None, known_bytes: int | None) -> bool:
        """CHDK's sizes are unsure from 2 GiB on."""
        return PurePosixPath(card_path or "").name == path.name and (known_bytes or 0) % 2**31 == size_bytes % 2**31

    # An erased take's flash code is gone too, so a clip that this misses matches nothing below.
    for erasure in store.erasures.values():
        if any(is_this_clip(clip.path, clip.size_bytes) for clip in erasure.clips):
            return "refused", f"It belongs to {erasure.participant}, who was erased. Delete it from the card."
    streams = [(take, stream) for take in store.takes.values() for stream in take.streams]
    if alike := [
        pair for pair in streams if size_bytes in (pair[1].size_bytes, pair[1].card and pair[1].card.size_bytes)
    ]:
        sha256 = await asyncio.to_thread(sha256_of, path)
        for take, stream in alike:
            if stream.state == "saved" and sha256 in (stream.sha256, stream.card and stream.card.received_sha256):
                return "already saved", f"{take.folder}, {stream.name}"

    wanted = [
        (take, stream)
        for take, stream in streams
        if stream.role == "camera"
        and stream.state != "saved"
        and take.status != "recording"
        and camera in (None, stream.name)
    ]
    found = [(take, one) for take, one in wanted if one.card and is_this_clip(one.card.path, one.card.size_bytes)]
    for take in {take.take_id: take for take, _ in wanted if not found}.values():
        if await workers.run(partial(_shows_code, path, flashes_of(store, take)), deadline_for(size_bytes)):
            found = [(other, stream) for other, stream in wanted if other is take]
            # Every view shows the same code, so only the card or the operator can say whose this is.
            is_on_a_card = path.parent.parent.name == "DCIM" and not alike
            if camera is None and (len(found) > 1 or found[0][1].card or not is_on_a_card):
                lacking = ", ".join(stream.name for _, stream in found)
                return "refused", f"It is of {take.folder}, which lacks {lacking}. Say whose it is with --camera."
            break
    if not found:
        return "no match", "Its flashes match no take that lacks a clip."
    take, stream = found[0]
    await _copy_in(store, workers, path, take, stream, operator)
    return "imported", f"{take.folder}, {stream.name}"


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
            path=stream.card.path if stream.card else f"{path.parent.name}/{path.name}",
            size_bytes=received.stat().st_size,
            received_sha256=sha256,
        )
        stream, flashes = stream.changed(card=card, problem=None), flashes_of(store, take)
        baseline = baseline_for(store, Learnt(), take.calibration_id, stream.name, "movie")
        job = partial(ingest_clip, stream, received, may_keep_audio(store, take), flashes, take.started_s, baseline)
        file_streams(store, take, [await workers.run(job, deadline_for(card.size_bytes))], "import", operator)
    finally:
        received.unlink(missing_ok=True)
