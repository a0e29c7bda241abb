"""A CHDK camera's card. Its file names jump and wrap, so only a comparison of listings tells which clip is new."""

from pathlib import Path, PurePosixPath

from rig.devices.chdk.driver import ChdkCamera
from rig.devices.source import CardListings, Transfer
from rig.errors import DeviceError
from rig.study.manifest import CardCopy
from rig.study.records import CardContents


class ChdkCard:
    def __init__(self, camera: ChdkCamera) -> None:
        self._camera = camera

    def contents(self) -> CardContents:
        return CardContents(card_id=self._camera.card_id(), clips=self._camera.clips())

    def added_clips(self, listings: CardListings) -> list[CardCopy]:
        if listings.before is None:
            return []  # Listings are saved before any camera is started.
        added = set(self._clips(listings)) - set(listings.before.clips)
        if listings.after:
            added &= set(listings.after.clips)
        return [CardCopy(path=path, size_bytes=self._camera.size_of(path)) for path in sorted(added)]

    def find(self, clip: CardCopy, listings: CardListings) -> CardCopy | None:
        """In any folder, since a clip that was imported from a copy may have come without its own."""
        for path in self._clips(listings):
            has_the_name = PurePosixPath(path).name == PurePosixPath(clip.path).name
            if has_the_name and self._camera.size_of(path) == clip.size_bytes:
                return clip.changed(path=path)
        return None

    def sha256_of(self, clip: CardCopy, transfer: Transfer) -> str:
        def count(piece: bytes) -> None:
            transfer.done_bytes += len(piece)

        return self._camera.download(clip.path, clip.size_bytes, count)

    def download(self, clip: CardCopy, target: Path, transfer: Transfer) -> CardCopy:
        with target.open("wb") as file:

            def save(piece: bytes) -> None:
                transfer.done_bytes += file.write(piece)

            return clip.changed(received_sha256=self._camera.download(clip.path, clip.size_bytes, save))

    def remove(self, clip: CardCopy) -> None:
        self._camera.remove(clip.path)

    def _clips(self, listings: CardListings) -> list[str]:
        now = self.contents()
        if listings.before and listings.before.card_id != now.card_id:
            raise DeviceError("it holds another card than it did for the take. Put that one back.")
        return now.clips
