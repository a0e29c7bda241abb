"""Turning a file that a source delivered into a stream that can be kept. Runs in a worker process."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from rig.capture.camera_movement import Baseline
from rig.devices.frame_log import LoggedFrame, dropped_before, spans_by_picture
from rig.devices.source import Footage
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.media.remux import copy_retimed, copy_video_only
from rig.study.disk import Disk, sha256_of
from rig.study.manifest import PictureFault, Stream
from rig.sync.evidence import Evidence
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip
from rig.sync.timing.frame_clock import without_delays

_LARGEST_FRAME_BYTES = 2**20


@dataclass(frozen=True)
class IngestOrder:
    # Where the final file is left.
    folder: Path
    keep_audio: bool = False
    flashes: FlashLog | None = None
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Ingested:
    """`video` is final and flushed, but not yet in the take's folder."""

    stream: Stream
    video: Path
    evidence: Evidence
    # For a live recording, a row per frame.
    logged: list[LoggedFrame | None] = field(default_factory=list)

    @property
    def arrivals_s(self) -> list[float]:
        return [frame.arrival_s for frame in self.logged if frame]


def ingest(stream: Stream, footage: Footage, order: IngestOrder) -> Ingested | None:
    """None for a live recording that was cut off within its first frame."""
    try:
        clip = Clip.open(footage.video)
    except MediaError:
        if footage.log and footage.video.stat().st_size <= _LARGEST_FRAME_BYTES:
            return None
        raise
    stream = stream.changed(card=footage.card, problem=None, settings=stream.settings | footage.settings)
    if clip.is_cut_short and footage.card:
        problem = "The clip is cut short: the camera could not finish writing it. Check its card."
        stream = stream.changed(problem=problem)
    sha256 = footage.card.received_sha256 if footage.card else None
    # A copy also gets the duration and the index that a recorder which was killed never wrote.
    if clip.is_cut_short or footage.is_stamped_on_arrival or (clip.has_audio and not order.keep_audio):
        clip, sha256 = _copy(clip, order.folder, footage.is_stamped_on_arrival), None
    elif clip.path.parent != order.folder:
        clip = replace(clip, path=clip.path.replace(order.folder / clip.path.name))
    if order.baseline:
        with suppress(MediaError):  # Sync says so, if the clip is unreadable.
            stream = stream.changed(movement=order.baseline.movements_in(clip)[-1])
    logged = footage.log.in_display_order(len(clip)) if footage.log else []
    repeats = np.array([bool(frame and frame.repeat) for frame in logged]) if logged else None
    evidence = None
    if order.flashes:
        is_own_file = stream.delivery == "download"
        evidence = measure_clip(clip.path, order.flashes, footage.lag_hint_s, repeats, may_be_captured=not is_own_file)
    ingested = describe_clip(stream, clip, sha256, evidence)
    return _with_log(ingested, clip, logged) if logged else ingested


def describe_clip(stream: Stream, clip: Clip, sha256: str | None = None, evidence: Evidence | None = None) -> Ingested:
    Disk().flush(clip.path)
    stream = stream.changed(
        state="saved",
        size_bytes=clip.path.stat().st_size,
        sha256=sha256 or sha256_of(clip.path),
        codec=clip.codec,
        width=clip.width,
        height=clip.height,
        rate=_as_text(clip.true_rate if stream.delivery == "import" else clip.rate),
        frames=len(clip),
        audio=clip.has_audio,
    )
    return Ingested(stream, clip.path, replace(evidence or Evidence(clip.path), pts_s=clip.pts_s))


def _copy(clip: Clip, folder: Path, is_stamped_on_arrival: bool) -> Clip:
    target = folder / f"copy-of-{clip.path.stem}{clip.path.suffix.lower()}"
    if is_stamped_on_arrival:
        pts_s = without_delays(clip.pts_s)
        copy_retimed(clip.path, target, pts_s - pts_s[0])
    else:
        copy_video_only(clip.path, target, target.suffix)
    if len(copy := Clip.open(target)) != len(clip):
        raise MediaError(f"{clip.path.name} has {len(clip)} frames, but only {len(copy)} could be copied.")
    return copy


def _with_log(ingested: Ingested, clip: Clip, logged: list[LoggedFrame | None]) -> Ingested:
    faults = [
        PictureFault.model_validate({"kind": state, "start": start, "stop": stop})
        for state, start, stop in spans_by_picture(logged)
    ]
    problem = None
    if blank := sum(fault.stop - fault.start for fault in faults if fault.kind == "no_signal"):
        problem = f"No signal in {blank} of {len(clip)} frames. Check its video cable."
    elif faults and (ingested.evidence.failure or ingested.evidence.doubts):
        problem = "The picture froze, so sync is not certain. Check that it is not paused."
    stream = ingested.stream.changed(
        problem=problem,
        rate=_as_text(clip.true_rate),
        drops=int(dropped_before(clip.pts_s).sum()),
        repeats=sum(frame.repeat for frame in logged if frame),
        picture_faults=faults,
    )
    return replace(ingested, stream=stream, logged=logged)


def _as_text(rate: Fraction) -> str:
    return f"{rate.numerator}/{rate.denominator}"
