"""Which clip on which card is a take's. Names jump and wrap, so only a comparison of listings can tell."""

import asyncio
from contextlib import suppress
from pathlib import Path

from rig.capture.planning import missing
from rig.capture.station import CameraDevice, Station
from rig.devices.camera.driver import Camera
from rig.errors import DeviceError
from rig.study.base import read_json
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.records import CardContents, CardListing
from rig.study.store import Store


def list_card(camera: Camera) -> CardContents:
    return CardContents(card_id=camera.card_id(), clips=camera.clips())


def save_listing(store: Store, take: Manifest, cards: dict[str, CardContents]) -> None:
    store.disk.write(_listing_file(store, take.take_id), CardListing(started_utc=take.date, cards=cards).to_json())


async def clips_on_card_of(store: Store, camera: CameraDevice, take_id: str) -> list[str]:
    """Raises unless the camera holds the very card that it held for the take."""
    now, before = await camera.call(list_card), _listing(store, take_id).get(camera.driver.config.serial)
    if before and before.card_id != now.card_id:
        raise DeviceError(f"{camera.name}: it holds another card than it did for the take. Put that one back.")
    return now.clips


async def clips_added_by(store: Store, camera: CameraDevice, take_id: str, is_newest: bool = False) -> list[str]:
    """Those that were not on the card before the take, and were there before its next one."""
    serial = camera.driver.config.serial
    if (before := _listing(store, take_id).get(serial)) is None:
        return []  # Listings are saved before any camera is started.
    added = set(await clips_on_card_of(store, camera, take_id)) - set(before.clips)
    if not is_newest:
        path = _listing_file(store, take_id)
        started_utc = read_json(CardListing, path).started_utc
        listings = (read_json(CardListing, other) for other in path.parent.glob("*.json"))
        on_this_card = (one for one in listings if serial in one.cards and one.cards[serial].card_id == before.card_id)
        if later := [one for one in on_this_card if one.started_utc > started_utc]:
            added &= set(min(later, key=lambda one: one.started_utc).cards[serial].clips)
    return sorted(added)


async def locate_clips(store: Store, station: Station, take: Manifest) -> Manifest:
    """Notes each camera's clip where there is no doubt about it. The rest is left to collection."""

    async def locate(stream: Stream) -> Stream:
        camera = station.camera_with(stream.serial)
        if stream.state == "pending" and camera and camera.status and camera.status.is_idle:
            with suppress(DeviceError):
                match await clips_added_by(store, camera, take.take_id, is_newest=True):
                    case [clip]:
                        size_bytes = await camera.call(lambda driver: driver.size_of(clip))
                        return stream.changed(card=CardCopy(path=clip, size_bytes=size_bytes))
                    case []:
                        return no_clip(stream)
        return stream

    return take.changed(streams=await asyncio.gather(*map(locate, take.streams)))


def no_clip(stream: Stream) -> Stream:
    return missing(stream, "There is no new clip on its card. Check the card and the camera's screen.")


def _listing(store: Store, take_id: str) -> dict[str, CardContents]:
    path = _listing_file(store, take_id)
    return read_json(CardListing, path).cards if path.exists() else {}


def _listing_file(store: Store, take_id: str) -> Path:
    return store.root / "cards" / f"{take_id}.json"
