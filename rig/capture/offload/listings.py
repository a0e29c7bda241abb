"""The cards' listings before each take, which tell whose each clip on a card is."""

from contextlib import suppress

from rig.capture.concurrency import run_together
from rig.capture.station import Station
from rig.devices.source import CardListings
from rig.errors import DeviceError
from rig.study import journal
from rig.study.base import read_json
from rig.study.manifest import Manifest, Stream
from rig.study.records import CardContents, CardListing, listing_file
from rig.study.store import Store

NO_CLIP = "There is no new clip on its card. Check the card and the camera's screen."


def save_listing(store: Store, take: Manifest, cards: dict[str, CardContents]) -> None:
    if cards:
        listing = CardListing(sequence=take.sequence, started_utc=take.date, cards=cards)
        store.commit(first=[journal.write(listing_file(take.take_id), listing.to_json())])


def listings_around(store: Store, take_id: str, serial: str, is_newest: bool = False) -> CardListings:
    """Looking for the next take reads every listing, so say when there is none or it does not matter."""
    path = store.root / listing_file(take_id)
    if not path.exists() or (before := (own := read_json(CardListing, path)).cards.get(serial)) is None:
        return CardListings()
    others = () if is_newest else (read_json(CardListing, other) for other in path.parent.glob("[0-9a-f]*.json"))
    on_this_card = (
        other for other in others if serial in other.cards and other.cards[serial].card_id == before.card_id
    )
    later = [other for other in on_this_card if other.order > own.order]
    return CardListings(before, min(later, key=lambda other: other.order).cards[serial] if later else None)


async def locate_clips(store: Store, station: Station, take: Manifest) -> Manifest:
    """Notes each camera's clip where there is no doubt about it. The rest is left to collection."""

    async def locate(stream: Stream) -> Stream:
        source = station.source_of(stream)
        if (
            stream.state == "pending"
            and source
            and (card := source.driver.card)
            and source.driver.status.state == "ready"
        ):
            listings = listings_around(store, take.take_id, str(source.driver.serial), is_newest=True)
            with suppress(DeviceError):
                match await source.call(lambda _: card.added_clips(listings)):
                    case [clip]:
                        return stream.changed(card=clip)
                    case []:
                        return stream.as_missing(NO_CLIP)
        return stream

    return take.changed(streams=await run_together(map(locate, take.streams)))
