"""Which clip on a card is a take's. Names jump and wrap, so only a comparison of listings can tell."""

import asyncio
from pathlib import Path

from rig.capture.planning import missing
from rig.capture.station import CameraDevice, Station
from rig.devices.camera.driver import Camera
from rig.errors import DeviceError
from rig.study.base import read_json
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.records import CardListing
from rig.study.store import Store


def save_listing(store: Store, take: Manifest, clips: dict[str, list[str]]) -> None:
    listing = CardListing(started_utc=take.started_utc, clips=clips)
    try:
        store.disk.write(_listing_file(store, take.take_id), listing.to_json())
    except OSError as error:
        raise DeviceError(f"The card listing cannot be saved: {error.strerror}. Check the disk.") from error


async def clips_added_by(store: Store, camera: CameraDevice, take_id: str, is_newest: bool) -> list[str]:
    """Those on the card that were not there before the take, nor made after the camera's next take began."""
    serial, path = camera.driver.config.serial, _listing_file(store, take_id)
    before = read_json(CardListing, path) if path.exists() else None
    if before is None or serial not in before.clips:
        return []  # Listings are saved before any camera is started.
    added = set(await camera.call(Camera.clips)) - set(before.clips[serial])
    if not is_newest:
        listings = (read_json(CardListing, other) for other in path.parent.glob("*.json"))
        later = [one for one in listings if one.started_utc > before.started_utc and serial in one.clips]
        if later:
            added &= set(min(later, key=lambda one: one.started_utc).clips[serial])
    return sorted(added)


async def locate_clips(store: Store, station: Station, take: Manifest) -> Manifest:
    """Notes each camera's clip where there is no doubt about it. The rest is left to collection."""

    async def locate(stream: Stream) -> Stream:
        camera = station.camera_with(stream.serial)
        if stream.state != "pending" or camera is None or not (camera.status and camera.status.is_idle):
            return stream
        try:
            match await clips_added_by(store, camera, take.take_id, is_newest=True):
                case [clip]:
                    size_bytes = await camera.call(lambda driver: driver.size_of(clip))
                    return stream.changed(card=CardCopy(path=clip, size_bytes=size_bytes))
                case []:
                    return no_clip(stream)
        except DeviceError:
            pass
        return stream

    return take.changed(streams=await asyncio.gather(*map(locate, take.streams)))


def is_the_same_card(store: Store, camera: CameraDevice, take_id: str, on_card: set[str]) -> bool:
    """Cards have no identity that a script can read, so this goes by the clips that were there before the take.

    It is another card if none of those is left, although we did not delete them all.
    """
    serial, path = camera.driver.config.serial, _listing_file(store, take_id)
    before = set(read_json(CardListing, path).clips.get(serial, [])) if path.exists() else set()
    streams = (stream for take in store.takes.values() for stream in take.streams if stream.serial == serial)
    deleted = {stream.card.path for stream in streams if stream.card and stream.card.cleared}
    deleted.update(path for erasure in store.erasures.values() for path in erasure.deleted_from_cards.get(serial, []))
    return bool(before & on_card) or before <= deleted


def no_clip(stream: Stream) -> Stream:
    return missing(stream, "There is no new clip on its card. Check the card; if it was changed, use `rig import`.")


def _listing_file(store: Store, take_id: str) -> Path:
    return store.root / "cards" / f"{take_id}.json"
