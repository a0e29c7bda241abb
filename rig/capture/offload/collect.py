"""Collecting a take's video from all its sources at once. What cannot be fetched stays where it is, and pending."""

import asyncio
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rig.capture.camera_movement import baseline_for
from rig.capture.concurrency import run_together
from rig.capture.offload.ingest import Ingested, IngestOrder, ingest
from rig.capture.offload.judging import flashes_of
from rig.capture.offload.listings import NO_CLIP, listings_around
from rig.capture.offload.saving import save_streams
from rig.capture.selftest_results import SelfTestResults
from rig.capture.station import SourceDevice, Station
from rig.capture.workers import Workers, deadline_for
from rig.devices.source import CollectOrder, Footage, Transfer
from rig.errors import DeviceError, MediaError, RigError, writing_to
from rig.study.consent import granted_scopes
from rig.study.disk import RESERVED_DISK_BYTES
from rig.study.home import downloads_folder
from rig.study.manifest import Manifest, Stream, further_stream_name
from rig.study.protocol import AUDIO_SCOPE
from rig.study.store import Store


def ingest_order(store: Store, selftest: SelfTestResults, take: Manifest, view: str) -> IngestOrder:
    return IngestOrder(
        folder=store.root / take.incoming_folder,
        keep_audio=take.keep_audio and AUDIO_SCOPE in granted_scopes(store, take.participant),  # It may be withdrawn.
        flashes=flashes_of(store, take),
        baseline=baseline_for(store, selftest, take.calibration_id, view, "movie"),
    )


@contextmanager
def scratch_for_downloads(store: Store) -> Iterator[Path]:
    """Whatever is left in it is deleted, since it may hold voices."""
    downloads_folder(store.root).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads_folder(store.root), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


class Collection:
    def __init__(self, store: Store, station: Station, workers: Workers, take_id: str) -> None:
        self._store, self._station, self._workers, self._take_id = store, station, workers, take_id
        self._pending = [stream for stream in self.take.streams if stream.state == "pending"]
        self.transfers = {stream.name: Transfer() for stream in self._pending}
        self._folder = store.root / self.take.incoming_folder
        self._stream_names = [stream.name for stream in self.take.streams]

    @property
    def take(self) -> Manifest:
        return self._store.takes[self._take_id]

    async def run(self, operator: str) -> Manifest:
        self._store.check_in_place()
        with writing_to(self._folder, "Free space, then collect again", RigError):
            self._store.disk.make_folder(self._folder)
            outcomes = [outcome for own in await run_together(map(self._collect, self._pending)) for outcome in own]
            return save_streams(self._store, self._take_id, outcomes, "collect", operator)

    async def _collect(self, stream: Stream) -> list[Ingested | Stream]:
        try:
            if (source := self._station.source_of(stream)) is None:
                raise RigError("It is no longer in the rig file. Put it back and collect, or use `rig import`.")
            try:
                outcomes = await self._fetch(source, stream)
            except DeviceError, MediaError:
                outcomes = await self._fetch(source, stream)
        except (RigError, OSError) as error:
            self.transfers[stream.name].stage = "failed"
            cause = str(error) if isinstance(error, RigError) else f"It cannot be saved: {error.strerror}. Free space."
            kept = "The recording is kept." if stream.delivery == "live" else "The clip stays on the card."
            return [stream.changed(problem=f"{cause} {kept}")]
        self.transfers[stream.name].stage = "done"
        return outcomes

    async def _fetch(self, source: SourceDevice, stream: Stream) -> list[Ingested | Stream]:
        store, take, transfer = self._store, self.take, self.transfers[stream.name]
        listings = listings_around(store, take.take_id, source.driver.serial or "", is_newest=bool(stream.card))
        with scratch_for_downloads(store) as downloads:
            order = CollectOrder(
                stream, take.started_s, self._folder, downloads, listings, transfer, partial(self._check_room, transfer)
            )
            delivered = await source.call(lambda driver: driver.collect(order), transfer)
            transfer.stage = "measuring"
            unreadable: list[str] = []
            parts = [part for footage in delivered if (part := await self._ingest(stream, footage, unreadable))]
        if any(footage.may_be_foreign for footage in delivered):
            parts = _the_takes_own(parts)
        kept = f"Part of the recording is unreadable. It is kept beside the take, as {', '.join(unreadable)}."
        if not parts:
            nothing = "Nothing was recorded. Check its cables." if stream.delivery == "live" else NO_CLIP
            return [stream.as_missing(kept if unreadable else nothing)]
        if unreadable:
            parts[0] = _with_problem(parts[0], kept)
        parts = chained(parts, self._stream_names)
        return [*parts[:-1], self._checked_for_length(parts[-1])]

    async def _ingest(self, stream: Stream, footage: Footage, unreadable: list[str]) -> Ingested | None:
        """An unreadable file of which there is no other copy is set aside, and its name added to `unreadable`."""
        order = ingest_order(self._store, self._station.selftest, self.take, stream.view)
        size_bytes = footage.video.stat().st_size
        try:
            return await self._workers.run(partial(ingest, stream, footage, order), deadline_for(size_bytes))
        except MediaError:
            # Repair needs room for a copy, and can be tried again when there is.
            if footage.card or shutil.disk_usage(self._folder).free < size_bytes + RESERVED_DISK_BYTES:
                raise
        unreadable.append(self.take.unreadable_name(footage.video.name))
        await asyncio.to_thread(self._store.disk.rename, footage.video, self._folder.with_name(unreadable[-1]))
        return None

    def _check_room(self, transfer: Transfer) -> None:
        """A clip is on the disk twice while its sound is dropped."""
        under_way = (
            other for other in self.transfers.values() if other.stage == "downloading" and other is not transfer
        )
        needed_bytes = sum(other.size_bytes - other.done_bytes for other in under_way) + 2 * transfer.size_bytes
        if shutil.disk_usage(self._folder).free < needed_bytes + RESERVED_DISK_BYTES:
            raise RigError("The disk is too full. Free space, then collect again.")

    def _checked_for_length(self, last: Ingested) -> Ingested:
        cue_s, stop_s = self.take.cue_s, self.take.stop_s
        if stop_s and last.arrivals_s and (early_s := stop_s - self.take.suspended_s - max(last.arrivals_s)) > 1:
            return _with_problem(last, f"The recording ends {early_s:.0f} s early. Check its cables and the disk.")
        # With no flashes and no log to show it, only its length tells that a camera stopped early.
        is_untimed = not self.take.sync_required and not last.logged
        if is_untimed and cue_s and stop_s and np.ptp(last.evidence.pts_s) < stop_s - cue_s - 1:
            return _with_problem(last, "The clip ends early. Check battery and card.")
        return last


def chained(parts: list[Ingested], stream_names: list[str]) -> list[Ingested]:
    """Each part after the first becomes a stream that continues the one before. Its name is added to `stream_names`."""
    chain = parts[:1]
    for part in parts[1:]:
        earlier, gap_s = chain[-1], None
        problem = "The camera was stopped and started again during the take. Keep it running."
        if earlier.arrivals_s and part.arrivals_s:
            gap_s = max(0.0, min(part.arrivals_s) - max(earlier.arrivals_s))
            problem = f"The recording was reopened after a gap of {gap_s:.1f} s. Check its cables."
        stream_names.append(further_stream_name(part.stream.view, stream_names))
        stream = part.stream.changed(name=stream_names[-1], continues=earlier.stream.name, gap_s=gap_s, problem=problem)
        chain.append(replace(part, stream=stream))
    return chain


def _the_takes_own(candidates: list[Ingested]) -> list[Ingested]:
    """If someone also filmed by hand, the flash code says which clip is the take's."""
    plausible = (clip for clip in candidates if not clip.evidence.shows_another_code)
    return sorted(plausible, key=lambda clip: (len(clip.evidence.anchors), clip.stream.frames))[-1:]


def _with_problem(part: Ingested, problem: str) -> Ingested:
    return replace(part, stream=part.stream.changed(problem=problem))
