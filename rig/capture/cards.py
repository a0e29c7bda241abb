"""Deleting clips from cards: our own once they are safe, and an erased participant's."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from rig.capture.collect import deadline_for
from rig.capture.listings import clips_added_by, is_the_same_card
from rig.capture.rolling import stop_cameras
from rig.capture.station import CameraDevice, Station
from rig.capture.workers import Workers
from rig.devices.camera.driver import Camera
from rig.errors import DeviceError, RigError
from rig.media.remux import decodes_in_full
from rig.study.decisions import act_on
from rig.study.disk import sha256_of
from rig.study.erasure import note_gone_from_card
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.records import CardClip
from rig.study.store import Store


def clearable(store: Store) -> list[tuple[Manifest, Stream]]:
    return [(take, stream) for take in store.takes.values() for stream in take.streams if stream.is_clearable]


class Clearing:
    """CHDK's download has no checksum, so a clip goes only after a second read agrees with the first."""

    def __init__(self, store: Store, station: Station, workers: Workers, operator: str) -> None:
        self._store, self._station, self._workers, self._operator = store, station, workers, operator
        self._clips = clearable(store)
        self.total, self.done = len(self._clips), 0

    async def run(self) -> None:
        problems = [one for group in await asyncio.gather(*map(self._clear, self._station.cameras)) for one in group]
        if strays := sum(self._station.camera_with(stream.serial) is None for _, stream in self._clips):
            problems.append(f"{strays} clips are on cameras that are no longer in the rig file.")
        if problems:
            raise RigError(f"Some clips stay on their cards. {' '.join(problems[:5])}")

    async def _clear(self, camera: CameraDevice) -> list[str]:
        own = [(take, stream) for take, stream in self._clips if self._station.camera_with(stream.serial) is camera]
        problems = []
        try:
            on_card = set(await camera.call(Camera.clips)) if own else set()
        except DeviceError as error:
            return [str(error)]
        absent = [stream for _, stream in own if stream.card and stream.card.path not in on_card]
        for take, stream in own:
            assert stream.card
            try:
                if stream not in absent:
                    await self._check(camera, take, stream, stream.card)
                    await camera.call(partial(Camera.remove, clip=stream.card.path))
                elif not is_the_same_card(self._store, camera, take.take_id, on_card):
                    raise DeviceError(f"{camera.name}: {stream.card.path} is on another card. Put that one in.")
                current = self._store.takes[take.take_id]
                cleared = current.with_stream(stream.changed(card=stream.card.changed(cleared=True)))
                self._store.commit(cleared, act=act_on(take, f"clear-card-{stream.name}", self._operator))
            except RigError as error:
                problems.append(str(error))
            self.done += 1
        return problems

    async def _check(self, camera: CameraDevice, take: Manifest, stream: Stream, card: CardCopy) -> None:
        if await _hash_on_card(camera, card.path, card.size_bytes) != card.received_sha256:
            raise DeviceError(
                f"{camera.name}: a second read of {card.path} differs from the first, so our copy may be damaged. "
                "Keep the card, and compare the clip through a card reader."
            )
        video = self._store.folder_of(take) / str(stream.file)
        if not await self._workers.run(partial(_is_sound, video, stream.sha256), deadline_for(card.size_bytes)):
            raise RigError(
                f"{stream.file} is damaged or missing. Keep the card of {camera.name}: it has the good copy."
            )


async def finish_erasures(store: Store, station: Station, operator: str) -> None:
    """Whatever a camera that is away holds stays pending."""
    for erasure in list(store.erasures.values()):
        for clip in erasure.clips_on_cards:
            camera = station.camera_with(clip.serial)
            if camera and camera.status:
                if not camera.status.is_idle:  # It was away when their take ended.
                    await stop_cameras(station, [camera], is_wired=False)
                with suppress(DeviceError):
                    if (deleted := await _erase_clip(store, camera, clip)) is not None:
                        note_gone_from_card(store, erasure.participant, clip, deleted, operator)


async def _erase_clip(store: Store, camera: CameraDevice, clip: CardClip) -> list[str] | None:
    """The files that were deleted, or None if this is not the card that held the clip."""
    on_card = set(await camera.call(Camera.clips))
    if clip.path and clip.path in on_card:
        paths = [clip.path]
        # Another card can hold another clip of the same name.
        if await camera.call(partial(Camera.size_of, clip=clip.path)) != clip.size_bytes:
            return None
    elif not is_the_same_card(store, camera, clip.take_id, on_card):
        return None
    else:
        paths = [] if clip.path else await clips_added_by(store, camera, clip.take_id, is_newest=False)
    for path in paths:
        await camera.call(partial(Camera.remove, clip=path))
    return paths


async def _hash_on_card(camera: CameraDevice, path: str, size_bytes: int) -> str:
    return await camera.call(lambda driver: driver.download(path, size_bytes), deadline_for(size_bytes))


def _is_sound(video: Path, sha256: str | None) -> bool:
    return video.exists() and sha256_of(video) == sha256 and decodes_in_full(video)
