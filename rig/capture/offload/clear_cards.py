"""Deleting clips from cards: our own once they are safe, and an erased participant's."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from rig.capture.concurrency import run_together
from rig.capture.offload.listings import listings_around
from rig.capture.states import Tally
from rig.capture.station import SourceDevice, Station
from rig.capture.workers import Workers, deadline_for
from rig.devices.source import Card, Source, Transfer
from rig.errors import DeviceError, RigError
from rig.media.damage import decodes_without_fault
from rig.study.copies import known_backups, takes_in_no_backup
from rig.study.decisions import act_on, with_current_status
from rig.study.disk import sha256_of
from rig.study.erasure import note_gone_from_card
from rig.study.manifest import CardCopy, Manifest, Stream, further_stream_name
from rig.study.records import CardClip
from rig.study.store import Store

_DAMAGED_PICTURES = "Some of its pictures are damaged. Its clip stays on the card: try another cable, and clear again."


class Clearing:
    """A download has no checksum, so a clip goes only after a second read agrees with the first.

    By default it also waits for a backup, since until then its card holds the only other copy.
    """

    def __init__(
        self, store: Store, station: Station, workers: Workers, operator: str, tally: Tally, without_backup: bool
    ) -> None:
        self._store, self._station, self._workers, self._operator = store, station, workers, operator
        waiting = set() if without_backup else takes_in_no_backup(store, known_backups(store.root))
        takes = (take for take in store.takes.values() if take.take_id not in waiting)
        self._clips = [(take, stream) for take in takes for stream in take.streams if stream.is_clearable]
        self._tally, tally.total = tally, len(self._clips)

    async def run(self) -> None:
        problems = [problem for own in await run_together(map(self._clear, self._station.sources)) for problem in own]
        for view in sorted({stream.view for _, stream in self._clips if self._station.source_of(stream) is None}):
            problems.append(
                f"The camera that was {view} is no longer in the rig file. "
                f"Format its card by hand, and then run `rig cards forget {view}`."
            )
        if problems:
            raise RigError(f"Some clips stay on their cards. {' '.join(list(dict.fromkeys(problems))[:5])}")

    async def _clear(self, source: SourceDevice) -> list[str]:
        problems = []
        for take, stream in self._clips:
            if stream.card and source.driver.recorded(stream):
                try:
                    if clip := await _find(self._store, source, take.take_id, stream.card):
                        await self._check(source, take, stream, clip)
                        await _remove(source, clip)
                    cleared = self._store.takes[take.take_id].with_stream(stream.cleared_from_card())
                    self._store.commit(cleared, act=act_on(take, f"clear-card-{stream.name}", self._operator))
                except RigError as error:
                    problems.append(f"{source.name}: {error}")
                self._tally.done += 1
        return problems

    async def _check(self, source: SourceDevice, take: Manifest, stream: Stream, clip: CardCopy) -> None:
        if (second := await read_again(source, clip)) != clip.received_sha256:
            if await read_again(source, clip) != second:
                raise DeviceError(f"each read of {clip.path} differs. Check its cable and card.")
            raise self._fetch_again(take, stream, clip)
        video, deadline_s = self._store.folder_of(take) / str(stream.file), deadline_for(clip.size_bytes)
        if not await self._workers.run(partial(_is_unchanged, video, stream.sha256), deadline_s):
            raise RigError(f"{stream.file} is damaged or missing. Keep the card: it has the clip.")
        if not await self._workers.run(partial(decodes_without_fault, video), deadline_s):
            raise self._flag_as_damaged(take, stream)

    def _flag_as_damaged(self, take: Manifest, stream: Stream) -> RigError:
        """Every read agrees, so either the card holds the damage, or the link repeats it."""
        take = self._store.takes[take.take_id]
        if (flagged := with_current_status(take.with_stream(stream.changed(problem=_DAMAGED_PICTURES)))) != take:
            self._store.commit(flagged, act=act_on(take, f"damaged-pictures-{stream.name}", self._operator))
        return RigError(f"{take.folder}: {_DAMAGED_PICTURES}")

    def _fetch_again(self, take: Manifest, stream: Stream, clip: CardCopy) -> RigError:
        """A saved video is never replaced, so the good copy becomes a stream beside it."""
        take = self._store.takes[take.take_id]
        again = Stream(
            name=further_stream_name(stream.view, (other.name for other in take.streams), is_replacement=True),
            replaces=stream.name,
            card=clip.changed(received_sha256=None),
            **stream.model_dump(include={"view", "role", "delivery", "model", "serial", "settings"}),
        )
        problem = f"Later reads of {clip.path} differ from this copy, so it was damaged in transfer. Use {again.name}."
        take = take.with_stream(stream.changed(problem=problem, card=None))
        take = take.changed(streams=[*take.streams, again], flagged=take.status == "accepted")
        self._store.commit(take, act=act_on(take, f"damaged-transfer-{stream.name}", self._operator))
        return RigError(f"{take.folder}: {problem} Collect again to fetch that.")


async def read_again(source: SourceDevice, clip: CardCopy) -> str:
    """The SHA-256 of the clip as the card gives it now."""
    transfer = Transfer()
    return await source.call(lambda driver: _card_of(driver).sha256_of(clip, transfer), transfer)


async def finish_erasures(store: Store, station: Station, operator: str) -> None:
    """A clip stays pending while its camera or card is away, or if it cannot be told from someone else's."""
    for erasure in list(store.erasures.values()):
        for erased in erasure.clips_on_cards:
            source = station.card_holder(erased.serial)
            if source and source.driver.status.is_at_hand:
                with suppress(DeviceError):
                    if len(clips := await _candidates(store, source, erased)) <= 1:
                        for clip in clips:
                            await _remove(source, clip)
                        note_gone_from_card(store, erasure.participant, erased, len(clips), operator)


async def _candidates(store: Store, source: SourceDevice, erased: CardClip) -> list[CardCopy]:
    if erased.path is None or erased.size_bytes is None:
        listings = listings_around(store, erased.take_id, str(source.driver.serial))
        return await source.call(lambda driver: _card_of(driver).added_clips(listings))
    clip = await _find(store, source, erased.take_id, CardCopy(path=erased.path, size_bytes=erased.size_bytes))
    return [clip] if clip else []


async def _find(store: Store, source: SourceDevice, take_id: str, clip: CardCopy) -> CardCopy | None:
    listings = listings_around(store, take_id, str(source.driver.serial), is_newest=True)
    return await source.call(lambda driver: _card_of(driver).find(clip, listings))


async def _remove(source: SourceDevice, clip: CardCopy) -> None:
    await source.call(lambda driver: _card_of(driver).remove(clip))


def _card_of(source: Source) -> Card:
    assert source.card, "only a source with a card has clips on one"
    return source.card


def _is_unchanged(video: Path, sha256: str | None) -> bool:
    return video.exists() and sha256_of(video) == sha256
