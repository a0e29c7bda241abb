"""Cutting one take out of a hand-started camera's files. Runs in a worker process."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rig.capture.offload.ingest import Ingested, IngestOrder, ingest
from rig.devices.source import Footage
from rig.media.clip import Clip
from rig.media.excerpt import Chapters
from rig.study.manifest import CardCopy, Stream

# In GX020078, 02 is the chapter and 0078 the recording. Older models name a first chapter GOPR0078.
_GOPRO_NAME = re.compile(r"(?:G[HXLSP](?P<chapter>\d\d)|GOPR)(?P<recording>\d{4})", re.IGNORECASE)
_SAMPLE_BYTES = 2**20
# Two files follow one another if their flashes say so to within this, and the drift of a crystal.
_SEAMLESS_S, _DRIFT = 0.25, 150e-6
# An excerpt begins on a keyframe between this long before the take's start and this long after its first flash.
_EARLIEST_S, _LATEST_S = 1.0, 0.5
# Dark frames around a burst.
_MARGIN_S = 0.3


@dataclass(frozen=True)
class TakeSpan:
    """On the take clock."""

    started_s: float
    first_flash_s: float
    ended_s: float


def recording_order(path: Path) -> tuple[object, ...]:
    """A key that sorts files as they were filmed. By name alone, a GoPro's recordings would interleave."""
    if gopro := _GOPRO_NAME.fullmatch(path.stem):
        return path.parent, [(int(gopro["recording"]), "")], int(gopro["chapter"] or 0)
    words = re.split(r"(\d+)", path.stem.casefold())
    return path.parent, [(int(word), "") if word.isdecimal() else (-1, word) for word in words], 0


def is_next_chapter(earlier: Path, later: Path) -> bool:
    """By their names. Other makes number chapters like any other clip, and only the flashes can tell."""
    first, second = _GOPRO_NAME.fullmatch(earlier.stem), _GOPRO_NAME.fullmatch(later.stem)
    if not first or not second or first["recording"] != second["recording"]:
        return False
    return int(second["chapter"] or 0) == int(first["chapter"] or 0) + 1


def fingerprint_of(path: Path) -> str:
    """Of its size and both its ends. Hashing all of a card would take as long as copying it."""
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(0, size_bytes - _SAMPLE_BYTES))
        return hashlib.sha256(b"%d %b%b" % (size_bytes, head, file.read())).hexdigest()


def cut_take(
    stream: Stream, files: Sequence[Path], lags_s: Sequence[tuple[int, float]], span: TakeSpan, order: IngestOrder
) -> list[tuple[Ingested, list[Path]]]:
    """One part, unless the camera was restarted in mid-take; each with the files that it was cut from.

    `files` are a card's, in the order of filming. For each burst of the take that was found in them, `lags_s` has
    the file's place there, and the take clock minus the file's timestamps.
    """
    runs = [[lags_s[0]]]
    for found in lags_s[1:]:
        if _is_seamless(files, runs[-1][-1], found):
            runs[-1].append(found)
        else:
            runs.append([found])
    parts = (_cut(stream, files, run, span, order, f"{stream.name}-part-{number}") for number, run in enumerate(runs))
    return [(part, sources) for part, sources in parts if part and part.evidence.anchors]


def _is_seamless(files: Sequence[Path], earlier: tuple[int, float], later: tuple[int, float]) -> bool:
    clips = [Clip.open(path) for path in files[earlier[0] : later[0] + 1]]
    if len({(clip.codec, clip.width, clip.height, clip.time_base) for clip in clips}) > 1:
        return False
    slip_s = later[1] - Chapters(clips).shifts_s[-1] - earlier[1]
    return len(clips) == 1 or abs(slip_s) < _SEAMLESS_S + _DRIFT * sum(clip.duration_s for clip in clips)


def _cut(
    stream: Stream, files: Sequence[Path], run: list[tuple[int, float]], span: TakeSpan, order: IngestOrder, name: str
) -> tuple[Ingested | None, list[Path]]:
    (first, first_lag_s), (last, last_lag_s) = run[0], run[-1]
    clips = [Clip.open(path) for path in files[first : last + 1]]
    last_lag_s -= float(Chapters(clips).shifts_s[-1])  # From here on, lags are against the joined files' timeline.
    # Where a burst was hidden, the take may run on into chapters that only their names reveal.
    while first and is_next_chapter(files[first - 1], files[first]):
        if clips[0].pts_s[0] + first_lag_s <= span.first_flash_s:
            break
        first -= 1
        clips.insert(0, Clip.open(files[first]))
        shift_s = float(Chapters(clips).shifts_s[1])
        first_lag_s, last_lag_s = first_lag_s - shift_s, last_lag_s - shift_s
    while last + 1 < len(files) and is_next_chapter(files[last], files[last + 1]):
        if Chapters(clips).end_s + last_lag_s >= span.ended_s:
            break
        last += 1
        clips.append(Clip.open(files[last]))

    chapters, end_s = Chapters(clips), span.ended_s + _MARGIN_S - last_lag_s
    wanted_s = max(span.first_flash_s - _MARGIN_S - first_lag_s, float(clips[0].pts_s[0]))
    earliest_s, latest_s = span.started_s - _EARLIEST_S - first_lag_s, wanted_s + _MARGIN_S + _LATEST_S
    keyframes_s = [time_s for time_s in chapters.keyframes_s.tolist() if earliest_s <= time_s <= latest_s]
    if keyframes_s:
        start_s = max((time_s for time_s in keyframes_s if time_s <= wanted_s), default=keyframes_s[0])
        chapters.copy(start_s, end_s, video := order.folder / f"{name}{chapters.suffix}")
    else:  # An earlier keyframe would bring footage from before the take with it.
        chapters.encode(start_s := wanted_s, end_s, video := order.folder / f"{name}.mp4")
    card = CardCopy(path=clips[0].path.name, size_bytes=clips[0].path.stat().st_size)
    sources = [clip.path for clip in clips]
    stream = stream.changed(source_fingerprints=list(map(fingerprint_of, sources)))
    return ingest(stream, Footage(video, first_lag_s + start_s, card), order), sources
