"""Fetching a take's clips from all cameras at once. What cannot be fetched stays on its card, and pending."""

import asyncio
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from rig.capture.filing import file_streams, flashes_of
from rig.capture.ingest import Ingested, ingest_clip, ingest_recording
from rig.capture.listings import clips_added_by, no_clip
from rig.capture.planning import missing
from rig.capture.rolling import stop_cameras
from rig.capture.station import CameraDevice, Station
from rig.capture.steadiness import baseline_for
from rig.capture.workers import Workers
from rig.devices.camera.driver import Camera
from rig.devices.endoscope.recorder import RESERVED_DISK_BYTES
from rig.errors import DeviceError, MediaError, RigError, writing_to
from rig.study.consent import granted_scopes
from rig.study.manifest import ENDOSCOPE, CardCopy, Manifest, Stream
from rig.study.protocol import AUDIO_SCOPE
from rig.study.store import Store
from rig.sync.measure import ANOTHER_TAKE

# Far below any real link or decoder, so that only a hang runs out of time.
_SLOWEST_BYTES_PER_S = 100e3


@dataclass
class Transfer:
    done_bytes: int = 0
    size_bytes: int = 0
    stage: str = "waiting"


def deadline_for(size_bytes: int) -> float:
    return 120 + size_bytes / _SLOWEST_BYTES_PER_S


def may_keep_audio(store: Store, take: Manifest) -> bool:
    """Consent can have been withdrawn since the take."""
    return take.keep_audio and AUDIO_SCOPE in granted_scopes(store, take.participant)


class Collection:
    def __init__(self, store: Store, station: Station, workers: Workers, take: Manifest) -> None:
        self.take = take
        self._pending = [stream for stream in take.streams if stream.state == "pending"]
        self.transfers = {stream.name: Transfer() for stream in self._pending}
        self._store, self._station, self._workers = store, station, workers
        self._folder = store.root / take.incoming_folder
        self._flashes = flashes_of(store, take)

    async def run(self, operator: str) -> Manifest:
        with writing_to(self._folder, "Free space, then collect again", RigError):
            self._store.disk.make_folder(self._folder)
            fetched = await asyncio.gather(*map(self._fetch, self._pending))
            return file_streams(
                self._store, self.take, [one for group in fetched for one in group], "collect", operator
            )

    async def _fetch(self, stream: Stream) -> list[Ingested | Stream]:
        transfer = self.transfers[stream.name]
        try:
            outcomes = (
                await self._fetch_recordings(stream) if stream.role == "endoscope" else [await self._fetch_clip(stream)]
            )
        except (RigError, OSError) as error:
            problem = (
                str(error) if isinstance(error, RigError) else f"It cannot be saved: {error.strerror}. Free space."
            )
            transfer.stage = "failed"
            kept = "The recording is kept." if stream.role == "endoscope" else "The clip stays on the card."
            return [stream.changed(problem=f"{problem.removeprefix(f'{stream.name}: ')} {kept}")]
        transfer.stage = "done"
        return outcomes

    async def _fetch_clip(self, stream: Stream) -> Ingested | Stream:
        camera = self._station.camera_with(stream.serial)
        if camera is None:
            raise DeviceError("Its camera is no longer in the rig file. Use `rig import` with its card.")
        if not (await camera.call(Camera.status)).is_idle:
            await stop_cameras(self._station, [camera], is_wired=False)  # It was away when the others stopped.
        clips = [stream.card.path] if stream.card else await clips_added_by(self._store, camera, self.take.take_id)
        # If someone also filmed by hand, the flash code says which clip is the take's.
        candidates = [await self._download_twice_if_need_be(camera, stream, clip) for clip in clips]
        candidates = [one for one in candidates if stream.card or one.evidence.failure != ANOTHER_TAKE]
        best = max(candidates, key=lambda one: (len(one.evidence.anchors), one.stream.frames), default=None)
        return self._checked_for_length(best) if best else no_clip(stream)

    def _checked_for_length(self, clip: Ingested) -> Ingested:
        """With no flashes to show it, only its length tells that a camera stopped early."""
        take, length_s = self.take, float(np.ptp(clip.evidence.pts_s))
        if not take.sync_required and take.cue_s and take.stop_s and length_s < take.stop_s - take.cue_s - 1:
            return replace(clip, stream=clip.stream.changed(problem="The clip ends early. Check battery and card."))
        return clip

    async def _download_twice_if_need_be(self, camera: CameraDevice, stream: Stream, clip: str) -> Ingested:
        try:
            return await self._download(camera, stream, clip)
        except (DeviceError, MediaError):
            return await self._download(camera, stream, clip)

    async def _download(self, camera: CameraDevice, stream: Stream, clip: str) -> Ingested:
        transfer = self.transfers[stream.name]
        received = self._folder / f"{stream.name}-{PurePosixPath(clip).name}"
        size_bytes = transfer.size_bytes = await camera.call(lambda driver: driver.size_of(clip))
        if stream.card and stream.card.size_bytes != size_bytes:
            raise DeviceError(f"{clip} is not the file that it was. Put the take's card back.")
        still_to_come = sum(
            other.size_bytes - other.done_bytes for other in self.transfers.values() if other.stage == "downloading"
        )
        if shutil.disk_usage(self._folder).free < still_to_come + 2 * size_bytes + RESERVED_DISK_BYTES:
            raise RigError("The disk is too full. Free space, then collect again.")

        def download(driver: Camera) -> str:
            with received.open("wb") as file:

                def save(piece: bytes) -> None:
                    file.write(piece)
                    transfer.done_bytes = file.tell()

                return driver.download(clip, size_bytes, save)

        ingested = None
        try:
            transfer.stage = "downloading"
            card = CardCopy(
                path=clip, size_bytes=size_bytes, received_sha256=await camera.call(download, deadline_for(size_bytes))
            )
            transfer.stage = "measuring"
            stream = stream.changed(card=card, problem=None)
            keep_audio = may_keep_audio(self._store, self.take)
            baseline = baseline_for(self._store, self._station.learnt, self.take.calibration_id, stream.name, "movie")
            job = partial(ingest_clip, stream, received, keep_audio, self._flashes, self.take.started_s, baseline)
            ingested = await self._workers.run(job, deadline_for(size_bytes))
            return ingested
        finally:
            if ingested is None or ingested.video != received:
                await asyncio.to_thread(received.unlink, missing_ok=True)  # It may hold voices.

    async def _fetch_recordings(self, stream: Stream) -> list[Ingested | Stream]:
        self.transfers[stream.name].stage = "measuring"
        segments: list[Ingested] = []
        unreadable = []
        for video in sorted(self._folder.glob(f"{ENDOSCOPE}-[0-9]*.mkv")):
            name = f"{ENDOSCOPE}{len(segments) + 1}" if segments else ENDOSCOPE
            job = partial(ingest_recording, stream.changed(name=name, problem=None), video, self._flashes)
            try:
                if segment := await self._workers.run(job, deadline_for(video.stat().st_size)):
                    segments.append(_after(segments[-1], segment) if segments else segment)
            except MediaError:
                if shutil.disk_usage(self._folder).free < video.stat().st_size + RESERVED_DISK_BYTES:
                    raise  # Repair needs room for a copy, and can be tried again.
                unreadable.append(f"unreadable-{self.take.take_id}-{video.name}")
                self._store.disk.rename(video, self._folder.with_name(unreadable[-1]))
        kept = f"Part of the recording is unreadable. It is kept beside the take, as {', '.join(unreadable)}."
        if not segments:
            return [missing(stream, kept if unreadable else "Nothing was recorded. Check the endoscope's cables.")]
        if unreadable:
            segments[0] = replace(segments[0], stream=segments[0].stream.changed(problem=kept))
        last = segments[-1]
        if self.take.stop_s and last.log and (early_s := self.take.stop_s - last.log.arrivals_s[1]) > 1:
            problem = f"The recording ends {early_s:.0f} s early. Check the endoscope's cables and the disk."
            segments[-1] = replace(last, stream=last.stream.changed(problem=problem))
        return list(segments)


def _after(earlier: Ingested, later: Ingested) -> Ingested:
    assert earlier.log and later.log
    gap_s = max(0.0, later.log.arrivals_s[0] - earlier.log.arrivals_s[1])
    problem = f"The recording was reopened after a gap of {gap_s:.1f} s. Check the endoscope's cables."
    return replace(later, stream=later.stream.changed(continues=earlier.stream.name, gap_s=gap_s, problem=problem))
