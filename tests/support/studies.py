"""Studies whose every picture shows the time of its own exposure, filed by the real store."""

import time
import uuid
from dataclasses import dataclass, replace
from fractions import Fraction

import cv2
import numpy as np

from rig.capture.offload.ingest import Ingested, describe_clip
from rig.capture.offload.saving import save_streams
from rig.capture.take.timeline import Timeline
from rig.media.clip import Clip
from rig.media.writer import Encoding, VideoWriter
from rig.study import consent, decisions, visits
from rig.study.manifest import CardCopy, Stream
from rig.sync.evidence import Anchor, Doubt, Evidence
from rig.sync.timing.frame_clock import FrameClock
from tests.support import records

SERIAL = "0BF970F1023C0F1279B560A5B43B76D2"
NOTE = "the knot slipped"
# Left, top, width and height, in a picture of 160x120.
PATIENT_TEXT = (0, 0, 40, 30)
_BITS, _TICK_S, _EARLIEST_S = 16, 0.001, -8.0
_H264 = {"preset": "ultrafast", "crf": "16"}
CANON = Encoding(pixel_format="yuvj420p", options=_H264 | {"g": "15"}, container="mov", audio_rate_hz=8000)
B_FRAMES = Encoding(
    options={"preset": "veryfast", "crf": "16", "x264-params": "keyint=40:bframes=3:b-adapt=0:open-gop=1"}
)
MJPEG = Encoding("mjpeg", "yuvj420p", {"qmin": "3", "qmax": "3"}, time_base=Fraction(1, 1000))


@dataclass(frozen=True)
class Filming:
    """Times are from the cue. `verdict` is what its sync should come to."""

    name: str
    encoding: Encoding = CANON
    suffix: str = ".mov"
    rate: Fraction = Fraction(30000, 1001)
    size: tuple[int, int] = (160, 120)
    start_s: float = -0.713
    end_s: float | None = None
    verdict: str = "pass"
    continues: str | None = None
    dropped: tuple[int, ...] = ()


VIEWS = (
    Filming("C1"),
    Filming("C4", B_FRAMES, ".mp4", Fraction(50), start_s=-0.291),
    Filming("endo", MJPEG, ".mkv", Fraction(25), start_s=-1.017),
)


def picture_of_time(time_s, size):
    """Bits along the bottom, a tower's text at the top left, and full black and white at the top right."""
    width, height = size
    bits = round((time_s - _EARLIEST_S) / _TICK_S) >> np.arange(_BITS) & 1
    luma = np.full((height, width), 120, np.uint8)
    luma[height // 2 :] = cv2.resize((40 + 170 * bits[None]).astype(np.uint8), (width, height // 2), None, 0, 0, 0)
    luma[: height // 4, : width // 4] = 200
    luma[: height // 4, width // 2 :], luma[: height // 4, 3 * width // 4 :] = 0, 255
    return np.vstack([luma, np.full((height // 2, width), 128, np.uint8)])


def time_shown(image):
    grey = image if image.ndim == 2 else image[..., 1]
    bits = grey[grey.shape[0] * 7 // 8, ((np.arange(_BITS) + 0.5) * grey.shape[1] / _BITS).astype(int)] > 125
    return int(bits @ 2 ** np.arange(_BITS)) * _TICK_S + _EARLIEST_S


def times_shown(video):
    return np.array([time_shown(picture.planes()[0]) for _, picture in Clip.open(video).pictures()])


def seat(store, group="expert", grant=("record", "training")):
    if store.open_session:
        visits.end_session(store, "Operator Name")
    participant = visits.enrol(store, group, {}, "Operator Name")
    consent.record_consent(store, participant, grant, "paper", "Operator Name")
    visits.start_session(store, participant, "Operator Name")
    return participant


def film(store, seconds=3.0, views=VIEWS, paint=picture_of_time, accept=True, flashes_s=(), has_sound=False, **changes):
    """The next trial of the open session."""
    take, cue_s = records.start(store).changed(keep_audio=has_sound), time.monotonic()
    views = [
        view if has_sound else replace(view, encoding=replace(view.encoding, audio_rate_hz=None)) for view in views
    ]
    timeline = Timeline(store, take)
    timeline.add_flashes(cue_s - 0.6 + 0.05 * np.arange(4))
    timeline.add_flashes(cue_s + np.array(flashes_s))
    timeline.add_event("mark", NOTE, cue_s + 0.5)
    timeline.add_flashes(cue_s + seconds + 0.1 + 0.05 * np.arange(4))
    streams = [_stream(view) for view in views]
    take = take.changed(
        status="uncollected", operator="Operator Name", cue_s=cue_s, stop_s=cue_s + seconds, streams=streams, **changes
    )
    store.commit(take, checksums={take.take_id: timeline.seal()})
    store.disk.make_folder(folder := store.root / take.incoming_folder)
    clips = [
        _ingested(folder, view, stream, cue_s, seconds, paint) for view, stream in zip(views, streams, strict=True)
    ]
    take = save_streams(store, take.take_id, clips, "collect", "Operator Name")
    return decisions.accept(store, take, "Operator Name saw it.", "Operator Name") if accept else take


def _stream(view):
    if view.name.startswith("endo"):
        return Stream(
            name=view.name,
            view=view.continues or view.name,
            role="endoscope",
            delivery="live",
            continues=view.continues,
        )
    card = CardCopy(path=f"100___01/{uuid.uuid4().hex[:8]}.MOV", size_bytes=1)
    return Stream(
        name=view.name,
        view=view.name,
        role="camera",
        delivery="download",
        serial=SERIAL + view.name,
        card=card,
        settings={"zoom_step": 0},
    )


def _ingested(folder, view, stream, cue_s, seconds, paint):
    period_s, path = float(1 / view.rate), folder / f"{view.name}{view.suffix}"
    pts_s = np.delete(np.arange(0, (view.end_s or seconds + 0.5) - view.start_s, period_s), view.dropped)
    with VideoWriter(path, *view.size, view.rate, view.encoding) as writer:
        for one_s in pts_s:
            writer.write(paint(view.start_s + one_s, view.size), one_s)
        if view.encoding.audio_rate_hz:
            writer.write_audio(np.zeros(8000, np.int16))
    clip = Clip.open(path)
    anchors = [Anchor(at_s, cue_s + view.start_s, 1e-4, 5e-4) for at_s in (0.0, float(pts_s[-1]))]
    evidence = Evidence(path, clip.pts_s, FrameClock(pts_s, period_s), anchors)
    if view.verdict == "fail":
        evidence = Evidence(path, clip.pts_s, failure=f"{path} is unreadable.")
    elif view.verdict != "pass":
        evidence = replace(evidence, doubts=[Doubt("Frames lost.", {"coarse": 1, "rough": 3}[view.verdict] * period_s)])
    return Ingested(describe_clip(stream, clip).stream, path, evidence)
