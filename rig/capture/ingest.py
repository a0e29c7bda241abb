"""Turning a recorded or downloaded file into a stream that can be kept. Runs in a worker process."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rig.arrays import Flags
from rig.capture.steadiness import Baseline
from rig.devices.endoscope.frame_log import FrameLog
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.media.remux import copy_video_only
from rig.study.disk import Disk, sha256_of
from rig.study.manifest import Stream
from rig.sync.evidence import Evidence
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip

# Cameras begin this long after the take does, give or take a second.
_USUAL_START_S = 0.9
_LARGEST_FRAME_BYTES = 2**20


@dataclass(frozen=True)
class Ingested:
    """`video` is final and flushed, but not yet in the take's folder."""

    stream: Stream
    video: Path
    evidence: Evidence
    log: FrameLog | None = None


def ingest_clip(
    stream: Stream,
    received: Path,
    keep_audio: bool,
    flashes: FlashLog | None,
    started_s: float,
    baseline: Baseline | None = None,
) -> Ingested:
    assert stream.card
    clip, sha256 = Clip.open(received), stream.card.received_sha256
    if clip.is_cut_short:
        stream = stream.changed(
            problem="The clip is cut short: the camera could not finish writing it. Check its card."
        )
    if clip.is_cut_short or (clip.has_audio and not keep_audio):
        clip, sha256 = _copy(clip), None
    if baseline:
        with suppress(MediaError):  # Sync says so, if the clip is unreadable.
            stream = stream.changed(movement=baseline.movements_in(clip)[-1])
    return describe_clip(stream, clip, sha256, flashes, started_s + _USUAL_START_S, None)


def ingest_recording(stream: Stream, video: Path, flashes: FlashLog | None) -> Ingested | None:
    """None for a recording that was cut off within its first frame."""
    try:
        clip = Clip.open(video)
    except MediaError:
        if video.stat().st_size > _LARGEST_FRAME_BYTES:
            raise
        return None
    if clip.is_cut_short:  # A copy gets the duration and the index that the recorder never wrote.
        clip = _copy(clip)
    log = FrameLog.read(video.with_suffix(".csv"), len(clip))
    stream = stream.changed(drops=log.drops, repeats=sum(log.repeats), picture_faults=log.picture_faults)
    if blank := sum(fault.stop - fault.start for fault in log.picture_faults if fault.kind == "no_signal"):
        stream = stream.changed(problem=f"No signal in {blank} of {len(clip)} frames. Check the HDMI cable.")
    ingested = replace(describe_clip(stream, clip, None, flashes, log.lag_s, np.array(log.repeats)), log=log)
    is_frozen = any(fault.kind == "frozen" for fault in log.picture_faults)
    if is_frozen and not blank and (ingested.evidence.failure or ingested.evidence.doubts):
        problem = "The picture froze, so sync is not certain. Check that the tower is not paused."
        return replace(ingested, stream=ingested.stream.changed(problem=problem))
    return ingested


def _copy(clip: Clip) -> Clip:
    target = clip.path.with_name(f"copy-of-{clip.path.name}")
    copy_video_only(clip.path, target, clip.path.suffix.lower())
    if len(copy := Clip.open(target)) != len(clip):
        raise MediaError(f"{clip.path.name} has {len(clip)} frames, but only {len(copy)} could be copied.")
    return copy


def describe_clip(
    stream: Stream,
    clip: Clip,
    sha256: str | None,
    flashes: FlashLog | None,
    lag_hint_s: float | None,
    repeats: Flags | None,
) -> Ingested:
    evidence = measure_clip(clip.path, flashes, lag_hint_s, repeats) if flashes else Evidence(clip.path)
    Disk().flush(clip.path)
    stream = stream.changed(
        state="saved",
        size_bytes=clip.path.stat().st_size,
        sha256=sha256 or sha256_of(clip.path),
        codec=clip.codec,
        width=clip.width,
        height=clip.height,
        rate=f"{clip.rate.numerator}/{clip.rate.denominator}",
        frames=len(clip),
        audio=clip.has_audio,
    )
    return Ingested(stream, clip.path, replace(evidence, pts_s=clip.pts_s))
