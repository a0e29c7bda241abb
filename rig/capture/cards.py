"""Deleting clips from cards: our own once they are safe, and an erased participant's."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from rig.capture.collect import deadline_for
from rig.capture.listings import clips_added_by, clips_on_card_of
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


class Clearing:
    """CHDK's download has no checksum, so a clip goes only after a second read agrees with the first."""

    def __init__(self, store: Store, station: Station, workers: Workers, operator: str) -> None:
        self._store, self._station, self._workers, self._operator = store, station, workers, operator
        self._clips = [
            (take, stream) for take in store.takes.values() for stream in take.streams if stream.is_clearable
        ]
        self.total, self.done = len(self._clips), 0

    async def run(self) -> None:
        problems = [one for group in await asyncio.gather(*map(self._clear, self._station.cameras)) for one in group]
        if strays := sum(self._station.camera_with(stream.serial) is None for _, stream in self._clips):
            problems.append(f"{strays} clips are on cameras that are no longer in the rig file.")
        if problems:
            raise RigError(f"Some clips stay on their cards. {' '.join(list(dict.fromkeys(problems))[:5])}")

    async def _clear(self, camera: CameraDevice) -> list[str]:
        problems = []
        for take, stream in self._clips:
            if stream.card and self._station.camera_with(stream.serial) is camera:
                try:
                    if path := await _find(self._store, camera, take.take_id, stream.card.path, stream.card.size_bytes):
                        await self._check(camera, take, stream, stream.card.changed(path=path))
                        await camera.call(partial(Camera.remove, clip=path))
                    cleared = self._store.takes[take.take_id].with_stream(stream.cleared_from_card())
                    self._store.commit(cleared, act=act_on(take, f"clear-card-{stream.name}", self._operator))
                except RigError as error:
                    problems.append(str(error))
                self.done += 1
        return problems

    async def _check(self, camera: CameraDevice, take: Manifest, stream: Stream, card: CardCopy) -> None:
        def read(driver: Camera) -> str:
            return driver.download(card.path, card.size_bytes)

        deadline_s = deadline_for(card.size_bytes)
        if (second := await camera.call(read, deadline_s)) != card.received_sha256:
            if await camera.call(read, deadline_s) != second:
                raise DeviceError(f"{camera.name}: each read of {card.path} differs. Check its cable and card.")
            raise self._fetch_again(take, stream, card)
        video = self._store.folder_of(take) / str(stream.file)
        if not await self._workers.run(partial(_is_sound, video, stream.sha256), deadline_s):
            raise RigError(f"{stream.file} is damaged or missing. Keep the card of {camera.name}: it has the clip.")

    def _fetch_again(self, take: Manifest, stream: Stream, card: CardCopy) -> RigError:
        """A saved video is never replaced, so the good copy becomes a stream beside it."""
        again = Stream(
            name=f"{stream.name}b",
            card=card.changed(received_sha256=None),
            **stream.model_dump(include={"role", "model", "serial", "settings"}),
        )
        problem = f"Later reads of {card.path} differ from this copy, so it was damaged in transfer. Use {again.name}."
        take = self._store.takes[take.take_id].with_stream(stream.changed(problem=problem, card=None))
        take = take.changed(streams=[*take.streams, again], flagged=take.status == "accepted")
        self._store.commit(take, act=act_on(take, f"damaged-transfer-{stream.name}", self._operator))
        return RigError(f"{take.folder}, {stream.name}: {problem} Collect again to fetch that.")


async def finish_erasures(store: Store, station: Station, operator: str) -> None:
    """A clip stays pending while its camera or card is away, or if it cannot be told from someone else's."""
    for erasure in list(store.erasures.values()):
        for clip in erasure.clips_on_cards:
            camera = station.camera_with(clip.serial)
            if camera and camera.status:
                with suppress(DeviceError):
                    if len(paths := await _paths_of(store, camera, clip)) <= 1:
                        for path in paths:
                            await camera.call(partial(Camera.remove, clip=path))
                        note_gone_from_card(store, erasure.participant, clip, len(paths), operator)


async def _paths_of(store: Store, camera: CameraDevice, clip: CardClip) -> list[str]:
    if clip.path is None or clip.size_bytes is None:
        return await clips_added_by(store, camera, clip.take_id)
    path = await _find(store, camera, clip.take_id, clip.path, clip.size_bytes)
    return [path] if path else []


async def _find(store: Store, camera: CameraDevice, take_id: str, path: str, size_bytes: int) -> str | None:
    """By name and size, since a clip that was imported from a copy may have come without its folder."""
    for candidate in await clips_on_card_of(store, camera, take_id):
        has_the_name = PurePosixPath(candidate).name == PurePosixPath(path).name
        if has_the_name and await camera.call(partial(Camera.size_of, clip=candidate)) == size_bytes:
            return candidate
    return None


def _is_sound(video: Path, sha256: str | None) -> bool:
    return video.exists() and sha256_of(video) == sha256 and decodes_in_full(video)
