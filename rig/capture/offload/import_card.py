"""Taking video from a mounted card or a folder. The flash code in each file says which takes it shows."""

import asyncio
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from rig.capture.offload.chapters import TakeSpan, cut_take, fingerprint_of, recording_order
from rig.capture.offload.collect import chained, ingest_order, scratch_for_downloads
from rig.capture.offload.ingest import ingest
from rig.capture.offload.judging import flashes_of
from rig.capture.offload.saving import save_streams
from rig.capture.selftest_results import SelfTestResults
from rig.capture.states import Tally
from rig.capture.workers import Workers, deadline_for
from rig.devices.source import Footage
from rig.errors import InputError, MediaError, RigError
from rig.litter import files_below
from rig.media.remux import VIDEO_SUFFIXES
from rig.study.consent import granted_scopes
from rig.study.disk import sha256_of
from rig.study.manifest import CardCopy, Manifest, Stream
from rig.study.protocol import RECORD_SCOPE, choose
from rig.study.store import Store
from rig.sync.flashes import FlashLog
from rig.sync.identify import find_takes

Outcome = Literal["imported", "already saved", "refused", "no match"]

MAX_CLIPS = 5000
# A GoPro's .LRV previews and .THM thumbnails are left out.
_CARD_SUFFIXES = (*VIDEO_SUFFIXES, ".m4v", ".mts", ".m2ts", ".ts", ".webm")
_NO_MATCH = "Its flashes match no take that lacks a clip."


@dataclass(frozen=True)
class Imported:
    clip: str
    outcome: Outcome
    detail: str


async def import_card(
    store: Store, workers: Workers, sources: Sequence[Path], camera: str | None, operator: str, tally: Tally
) -> list[Imported]:
    """Reads the sources and never changes them."""
    clips = {
        path: source
        for source in sources
        for path in (files_below(source) if source.is_dir() else [source])
        if path == source or path.suffix.lower() in _CARD_SUFFIXES
    }
    source = sources[0]
    if not 0 < len(clips) <= MAX_CLIPS:
        raise InputError(
            f"{source} holds {len(clips)} clips. Give a mounted card, or a folder of 1 to {MAX_CLIPS} clips."
        )
    views = sorted({one.view for take in store.takes.values() for one in take.streams if one.delivery != "live"})
    cards: dict[tuple[Path, str | None], list[Path]] = defaultdict(list)
    for path in sorted(clips, key=recording_order):
        view = (
            choose("camera", camera, views) if camera else _view_named_in(path.relative_to(clips[path].parent), views)
        )
        cards[path.parent.parent if _is_on_a_card(path) else path.parent, view].append(path)
    tally.total, results = len(clips), []
    for (_, view), files in cards.items():
        try:
            results += await _CardImport(store, workers, files, view, operator).run(tally)
        except OSError as error:
            place = error.filename or source
            raise RigError(f"{place} could not be copied: {error.strerror}. Check the card and the disk.") from error
    return results


def _view_named_in(path: Path, views: list[str]) -> str | None:
    """Two cameras' cards hold the same file names, so people copy each into a folder with the camera's name."""
    words = set(re.findall(r"[a-z0-9]+", str(path.with_suffix("")).lower()))
    named = [view for view in views if view.lower() in words]
    return named[0] if len(named) == 1 else None


def _is_on_a_card(path: Path) -> bool:
    return path.parent.parent.name.upper() == "DCIM"


class _CardImport:
    """The files of one camera, in the order of filming. `view` is None where nobody has said whose they are."""

    def __init__(self, store: Store, workers: Workers, files: list[Path], view: str | None, operator: str) -> None:
        self._store, self._workers, self._files, self._view, self._operator = store, workers, files, view, operator
        self._results: dict[Path, Imported] = {}
        self._logs = {take.take_id: log for take in store.takes.values() if (log := self._log_if_wanted(take))}
        # By take: for each of its bursts that was found, the file's place and the take clock minus its timestamps.
        self._lags_s: dict[str, list[tuple[int, float]]] = defaultdict(list)

    async def run(self, tally: Tally) -> list[Imported]:
        starts_at_s = None
        for place, path in enumerate(self._files):
            try:
                starts_at_s = None if await self._is_known(path) else await self._search(place, starts_at_s)
            except MediaError as error:
                self._note(path, "no match", str(error))
            tally.done += 1
        for take_id, lags_s in self._lags_s.items():
            try:
                await self._give_to(self._store.takes[take_id], lags_s)
            except MediaError as error:
                self._note(self._files[lags_s[0][0]], "refused", str(error))
        return [self._results.get(path, Imported(str(path), "no match", _NO_MATCH)) for path in self._files]

    def _note(self, path: Path, outcome: Outcome, detail: str) -> None:
        """A file can show several takes. A refusal matters more than an import, and that more than the rest."""
        earlier = self._results.get(path)
        if earlier and earlier.outcome in (outcome, "refused", "imported"):
            outcome = "refused" if "refused" in (outcome, earlier.outcome) else outcome
            detail = f"{earlier.detail}; {detail}"
        self._results[path] = Imported(str(path), outcome, detail)

    def _lacking(self, take: Manifest) -> list[Stream]:
        if take.status == "recording" or RECORD_SCOPE not in granted_scopes(self._store, take.participant):
            return []
        on_cards = (stream for stream in take.streams if stream.delivery != "live")
        return [stream for stream in on_cards if stream.state != "saved" and self._view in (None, stream.view)]

    def _log_if_wanted(self, take: Manifest) -> FlashLog | None:
        return flashes_of(self._store, take) if self._lacking(take) else None

    async def _is_known(self, path: Path) -> bool:
        """Deals with a whole clip that the study knows by its name or its hash."""
        size_bytes, takes = path.stat().st_size, list(self._store.takes.values())

        def is_this_clip(card_path: str | None, known_bytes: int | None) -> bool:
            """A camera's own report of a size is unsure from 2 GiB on."""
            return PurePosixPath(card_path or "").name == path.name and (known_bytes or 0) % 2**31 == size_bytes % 2**31

        # An erased take's flash code is gone too, so a clip that this misses matches nothing later.
        for erasure in self._store.erasures.values():
            if any(clip.serial and is_this_clip(clip.path, clip.size_bytes) for clip in erasure.clips):
                self._note(
                    path, "refused", f"It belongs to {erasure.participant}, who was erased. Delete it from the card."
                )
                return True
        saved = [(take, stream) for take in takes for stream in take.streams if stream.state == "saved"]
        hashes = {stream.sha256: (take, stream) for take, stream in saved if stream.size_bytes == size_bytes}
        for take, stream in saved:
            if stream.card and stream.card.received_sha256 and stream.card.size_bytes == size_bytes:
                hashes[stream.card.received_sha256] = take, stream
        if hashes and (same := hashes.get(await asyncio.to_thread(sha256_of, path))):
            self._note(path, "already saved", f"{same[0].folder}, {same[1].name}")
            return True
        for take in takes:
            for stream in self._lacking(take):
                if stream.card and is_this_clip(stream.card.path, stream.card.size_bytes):
                    await self._copy_whole(path, take, stream)
                    return True
        return False

    async def _search(self, place: int, starts_at_s: float | None) -> float | None:
        """Gives the take clock at the file's end, where that is known. The next file may begin there."""
        path, logs = self._files[place], dict(self._logs)
        fingerprint = await asyncio.to_thread(fingerprint_of, path)
        for take in self._store.takes.values():
            for stream in (stream for stream in take.streams if fingerprint in stream.source_fingerprints):
                self._note(path, "already saved", f"{take.folder}, {stream.name}")
                logs.pop(take.take_id, None)
        if not logs:
            return None
        search = partial(find_takes, path, logs, starts_at_s)
        bursts, ends_at_s = await self._workers.run(search, deadline_for(10 * path.stat().st_size))
        for found in sorted(bursts, key=lambda found: found.burst):
            self._lags_s[found.take_id].append((place, found.lag_s))
            if found.burst and found.burst == len(logs[found.take_id].bursts) - 1 and not found.is_cut_off:
                del self._logs[found.take_id]  # The rest of the card need not be searched for it.
        return ends_at_s

    async def _give_to(self, take: Manifest, lags_s: list[tuple[int, float]]) -> None:
        path, lacking = self._files[lags_s[0][0]], self._lacking(take)
        # Every view shows the same code, so only the manifest, the folder or the operator can say whose this is.
        candidates = lacking if self._view else [stream for stream in lacking if not stream.card]
        is_certain = len(candidates) == 1 and (
            self._view or candidates[0].delivery == "import" or (len(lacking) == 1 and _is_on_a_card(path))
        )
        if not is_certain and lacking:
            views = ", ".join(stream.view for stream in lacking)
            self._note(path, "refused", f"It is of {take.folder}, which lacks {views}. Say whose it is with --camera.")
        elif is_certain and candidates[0].delivery == "import":
            await self._cut_out(take, candidates[0], lags_s)
        elif is_certain:
            await self._copy_whole(path, take, candidates[0])

    async def _cut_out(self, take: Manifest, stream: Stream, lags_s: list[tuple[int, float]]) -> None:
        order = replace(ingest_order(self._store, SelfTestResults(), take, stream.view), keep_audio=False)
        assert order.flashes
        span = TakeSpan(take.started_s, order.flashes.start_s, max(order.flashes.end_s, _last_moment_s(take)))
        self._store.disk.make_folder(order.folder)
        job = partial(cut_take, stream, self._files, lags_s, span, order)
        size_bytes = sum(path.stat().st_size for path in self._files[lags_s[0][0] : lags_s[-1][0] + 1])
        try:
            if not (parts := await self._workers.run(job, deadline_for(10 * size_bytes))):
                raise MediaError(f"It shows {take.folder}, but cannot be timed. Check that the file plays.")
            streams = chained([part for part, _ in parts], [other.name for other in take.streams])
            save_streams(self._store, take.take_id, streams, "import", self._operator)
        except MediaError:
            for leftover in order.folder.glob(f"{stream.name}-part-*"):
                leftover.unlink()
            raise
        for saved, (_, sources) in zip(streams, parts, strict=True):
            for path in sources:
                self._note_import(path, take.take_id, saved.stream.name)

    async def _copy_whole(self, path: Path, take: Manifest, stream: Stream) -> None:
        order = ingest_order(self._store, SelfTestResults(), take, stream.view)
        self._store.disk.make_folder(order.folder)
        with scratch_for_downloads(self._store) as downloads:
            received = downloads / f"{stream.name}-imported{path.suffix.lower()}"
            await asyncio.to_thread(shutil.copyfile, path, received)
            if (sha256 := await asyncio.to_thread(sha256_of, received)) != await asyncio.to_thread(sha256_of, path):
                raise RigError(f"Two reads of {path} differ. Try another card reader.")
            card = CardCopy(
                path=stream.card.path if stream.card else f"{path.parent.name}/{path.name}",
                size_bytes=received.stat().st_size,
                received_sha256=sha256,
            )
            job = partial(ingest, stream, Footage(received, take.started_s + 1, card), order)
            ingested = await self._workers.run(job, deadline_for(card.size_bytes))
        assert ingested
        save_streams(self._store, take.take_id, [ingested], "import", self._operator)
        self._note_import(path, take.take_id, stream.name)

    def _note_import(self, path: Path, take_id: str, name: str) -> None:
        take = self._store.takes[take_id]
        stream = next(stream for stream in take.streams if stream.name == name)
        verdict = f"{stream.sync.verdict}. {stream.complaint}" if stream.complaint else stream.sync.verdict
        self._note(path, "imported", f"{take.folder}, {name}: {verdict}")


def _last_moment_s(take: Manifest) -> float:
    """A take that was interrupted has no stop, and lasted as long as its other views did."""
    ends_s = (
        stream.sync.offset_s + stream.frames / Fraction(stream.rate)
        for stream in take.streams
        if stream.sync.offset_s is not None and stream.frames and stream.rate and Fraction(stream.rate)
    )
    return take.stop_s or max(ends_s, default=take.started_s)
