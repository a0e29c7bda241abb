"""The hand-over: takes in their own folders, as they were recorded, less what must stay in the lab."""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rig.dataset import Study, Take
from rig.dataset.labels import labels_file, versions_of
from rig.dataset.take import calibration_files
from rig.dataset.view import Segment, segment_of
from rig.errors import MediaError
from rig.export.folder import Outcome
from rig.export.jobs import Job, Paths, document, recipe_of
from rig.export.render import BLACK, Quality, Shot, appearance_of, even_size
from rig.export.run import Order, carry_out
from rig.export.scrubbing import shareable_protocol, without_consent_record, without_details
from rig.export.splits import SPLITS_FOLDER, stored_splits
from rig.media.clip import Clip
from rig.media.remux import CONTAINERS, add_sound, check_same_timestamps, copy_video_only
from rig.media.user_data import FILTERED_CODECS
from rig.media.writer import Encoding, VideoWriter, delivery_encoding
from rig.study.disk import check_unchanged, checksum_lines, sha256_of
from rig.study.home import PROTOCOL_FILE
from rig.study.manifest import (
    CHECKSUMS_FILE,
    EVENT_COLUMNS,
    EVENTS_FILE,
    FLASHES_FILE,
    IMPORTED_FROM,
    MANIFEST_FILE,
    Manifest,
    Stream,
)
from rig.study.masks import MASKS_FILE, Masks
from rig.study.protocol import AUDIO_SCOPE
from rig.study.store import read_checksums
from rig.tables import format_table

_MILLISECOND = Fraction(1, 1000)
_ABOUT = """
Each `sub-*/ses-*/task-*` folder is one take: its views as they were recorded, and in `*_frames.csv` the time of every
frame. A view with a mask, a cut, a trim or an unusual codec was encoded again. With multicam-rig installed, every
command for researchers takes this folder as `--study`, and `rig.dataset.open_study` reads it.
"""


@dataclass(frozen=True)
class Extras:
    # Only where the participant has consented to that.
    audio: bool = False
    # Dates, serial numbers, operators' names and notes.
    details: bool = False


def export_sessions(order: Order, extras: Extras, quality: Quality) -> Outcome:
    study, takes, jobs = order.study, [], []
    for take in order.sound_takes:
        streams = [one for one in take.manifest.streams if _is_handed_over(take, one, study.masks)]
        for stream in take.manifest.streams:
            if stream not in streams:
                order.tell(f"Left out {stream.name} of {take.name}: {take.left_out[stream.name]}.")
        if streams:
            takes.append(take)
            jobs.append(_take_job(study, take, streams, extras, quality))
    return carry_out(order, "sessions", takes, [*jobs, *_beside_takes(study, takes)], _ABOUT, has_audio=extras.audio)


def _is_handed_over(take: Take, stream: Stream, masks: Masks) -> bool:
    """A take without sync claims no alignment here, so all its views go."""
    is_unsynced = stream.state == "saved" and stream.sync.verdict == "unchecked"
    return stream.name not in take.left_out or (is_unsynced and masks.for_stream(stream) is not None)


def _beside_takes(study: Study, takes: list[Take]) -> Iterator[Job]:
    people = {take.participant for take in takes}
    names = [
        labels_file(take.manifest.take_id, one)
        for take in takes
        for one in versions_of(study.root, take.manifest.take_id)
    ]
    for calibration in sorted({take.manifest.calibration_id for take in takes if take.manifest.calibration_id}):
        files = calibration_files(study.root / "calibration" / calibration)
        names += [path.relative_to(study.root).as_posix() for path in files]
    yield from (document(name, (study.root / name).read_bytes()) for name in names)
    yield document(PROTOCOL_FILE, shareable_protocol(study.protocol))
    yield document(
        MASKS_FILE,
        study.masks.changed(cuts={take.manifest.take_id: take.cuts for take in takes if take.cuts}).to_json(),
    )
    for name, split in stored_splits(study.root).items():
        parts = {one: part for one, part in split.parts.items() if one in people}
        yield document(f"{SPLITS_FOLDER}/{name}.json", split.changed(parts=parts).to_json())


def _take_job(study: Study, take: Take, streams: list[Stream], extras: Extras, quality: Quality) -> Job:
    scopes = study.people[take.participant].scopes
    extras = replace(extras, audio=extras.audio and AUDIO_SCOPE in scopes and not take.cuts)
    # A hand-over is never judged again.
    streams = [stream.changed(measurement_file=None, source_fingerprints=[]) for stream in streams]
    manifest = without_consent_record(take.manifest.changed(streams=streams, keep_audio=extras.audio), scopes)
    segments = [_segment(take, stream, study.masks) for stream in streams]
    names = set(map(_video_name, segments)) | {str(one.frames_file) for one in streams}
    names |= {MANIFEST_FILE, FLASHES_FILE, EVENTS_FILE, CHECKSUMS_FILE}
    masked = sum(
        (one.frames or 0) * (one.width or 0) * (one.height or 0)
        for one in (segment.stream for segment in segments if _needs_new_pictures(segment))
    )
    return Job(
        names=tuple(f"{manifest.folder}/{name}" for name in sorted(names)),
        recipe=recipe_of(manifest, [segment.mask for segment in segments], extras, quality, *take.cuts),
        write=partial(_write_take, take.folder, manifest, segments, extras, quality),
        weight=masked + sum(stream.size_bytes or 0 for stream in streams),
        take=take.name,
    )


def _segment(take: Take, stream: Stream, masks: Masks) -> Segment:
    mask = masks.for_stream(stream)
    assert mask, "a stream whose shape nobody has checked is not handed over"
    return segment_of(take.folder, take.manifest, stream, mask, masks)


def _video_name(segment: Segment) -> str:
    return segment.video.with_suffix(".mkv").name if _needs_new_pictures(segment) else segment.video.name


def _needs_new_pictures(segment: Segment) -> bool:
    """Text can hide in the stream of any codec, and can be taken out of only some."""
    return not segment.mask.is_empty or bool(segment.cuts_s) or segment.stream.codec not in FILTERED_CODECS


def _write_take(
    source: Path, take: Manifest, segments: list[Segment], extras: Extras, quality: Quality, paths: Paths, threads: int
) -> None:
    targets, sums = {Path(name).name: path for name, path in paths.items()}, read_checksums(source / CHECKSUMS_FILE)
    for name in (FLASHES_FILE, EVENTS_FILE, *(str(stream.frames_file) for stream in take.streams)):
        shutil.copyfile(check_unchanged(source / name, sums.get(name)), targets[name])
    if not extras.details:
        with (source / EVENTS_FILE).open(encoding="utf-8", newline="") as lines:
            rows = [[row["time_s"], row["event"], ""] for row in csv.DictReader(lines)]
        targets[EVENTS_FILE].write_bytes(format_table(EVENT_COLUMNS, rows))
    for segment in segments:
        name, video = _video_name(segment), check_unchanged(segment.video, segment.stream.sha256)
        stream = segment.stream.changed(audio=segment.stream.audio and extras.audio)
        if _needs_new_pictures(segment) or _has_trimmed_frames(stream, video):
            _encode_again(replace(segment, stream=stream), quality, targets[name], Path(name).suffix, threads)
            width, height = even_size((stream.width or 0, stream.height or 0))
            stream = stream.changed(codec="h264", width=width, height=height)
        else:  # Tags and the stream itself can hold dates, serials and names.
            copy_video_only(video, targets[name], video.suffix, keep_audio=stream.audio)
        check_same_timestamps(video, targets[name])
        take = take.with_stream(
            stream.changed(file=name, sha256=sha256_of(targets[name]), size_bytes=targets[name].stat().st_size)
        )
    targets[MANIFEST_FILE].write_bytes((take if extras.details else without_details(take)).to_json())
    known = {str(stream.file): str(stream.sha256) for stream in take.streams}
    hashes = {name: known.get(name) or sha256_of(path) for name, path in targets.items() if name != CHECKSUMS_FILE}
    targets[CHECKSUMS_FILE].write_bytes(checksum_lines(hashes))


def _has_trimmed_frames(stream: Stream, video: Path) -> bool:
    """What someone cut off before importing a recording may still be in its file, where nobody here can see it."""
    return IMPORTED_FROM in stream.settings and video.suffix in (".mp4", ".mov") and Clip.open(video).has_hidden_frames


def _encode_again(segment: Segment, quality: Quality, target: Path, suffix: str, threads: int) -> None:
    """Size and timestamps stay, so that the frame table and the calibration still hold."""
    stream, clip = segment.stream, Clip.open(segment.video)
    encoding = delivery_encoding(appearance_of(stream, clip, clip.picture(0)), quality.crf, quality.speed, threads)
    encoding = replace(encoding, container=CONTAINERS[suffix], container_options={}, time_base=_MILLISECOND)
    if not stream.audio:
        _write_masked(clip, segment, encoding, target)
        return
    with tempfile.TemporaryFile(dir=target.parent) as pictures:
        _write_masked(clip, segment, encoding, pictures)
        pictures.seek(0)
        add_sound(pictures, clip.path, target, suffix)


def _write_masked(clip: Clip, segment: Segment, encoding: Encoding, target: Path | BinaryIO) -> None:
    size, pts_s, written, last_ms = even_size((clip.width, clip.height)), clip.pts_s, 0, -(2**62)
    is_cut = segment.cut_frames
    with VideoWriter(target, *size, clip.rate or Fraction(25), encoding) as writer:
        for number, picture in clip.pictures():
            planes = [segment.mask.blacked_out(*pair) for pair in zip(picture.limited_planes(), BLACK, strict=True)]
            last_ms, written = max(round(pts_s[number] * 1000), last_ms + 1), written + 1
            writer.write((Shot.black(size) if is_cut[number] else Shot(planes).scaled(size)).i420, last_ms / 1000)
    if written != len(clip):
        raise MediaError(f"{clip.path}: only {written} of {len(clip)} frames are readable. Run `rig verify`.")
