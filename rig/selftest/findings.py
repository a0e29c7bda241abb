"""From what the self-test saw to findings that a technician can act on, and facts that the rig goes by."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby

import cv2
import numpy as np

from calibration.motion import Motion, motion_between
from rig.arrays import Pixels
from rig.capture.selftest_results import CameraFacts, SelfTestResults
from rig.checks import UNKNOWN_READOUT, Level, finding
from rig.media.clip import Clip
from rig.selftest.observations import Observations, TrialTake
from rig.study.base import now_utc
from rig.study.manifest import FLASHES_FILE, Stream
from rig.study.measurement import RollingShutter
from rig.sync.engine import sync_clips
from rig.sync.verdict import ClipSync

Finding = tuple[str, Level, str]

# A compact camera at its widest. It only turns pixels into degrees.
_FOCAL_SHARE = 0.8
_STEADY_BRIGHTNESS, _STEADY_SHARPNESS = 0.05, 0.2
_FAINT_LED_LEVELS, _SATURATED_LEVEL = 25, 235
_SLOW_S = 2.0
_SLOW_BYTES_PER_S = 3e6
_LOOSE_LENS_DEGREES = 0.2


def findings(seen: Observations) -> SelfTestResults:
    checks = [check for check in seen.checks if check.level != "ok"]
    streams = [stream for stream in seen.takes[0].manifest.streams if stream.file] if seen.takes else []
    results, facts = _synced(seen.takes[0], streams) if streams else {}, {}
    for stream in streams:
        result = results.get(stream.name)
        found = [
            *_clip(seen, stream, result),
            *([*_led(result), _shutter(result)] if result and result.glimpses else ()),
        ]
        rate = result.rate if result and result.verdict == "pass" else None
        facts[str(stream.serial)] = CameraFacts(
            drift_ppm=rate.drift_ppm if rate else None,
            drift_error_ppm=rate.error_ppm if rate else None,
            readout=RollingShutter(**asdict(result.readout)) if rate and result and result.readout else None,
        )
        if stream.delivery == "download":
            returned, doubt = _lens_return(seen, stream), _doubt_about_live_view(seen, stream)
            found += _camera(seen, stream, returned, doubt)
            facts[str(stream.serial)] = facts[str(stream.serial)].changed(
                live_view_is_harmless=doubt is None,
                return_degrees=returned.turn_degrees if returned else None,
                return_zoom_percent=100 * returned.zoom if returned else None,
            )
        else:
            found += _latency(stream)
            found += [_locks(Clip.open(seen.takes[0].video(stream)))] if stream.role == "camera" else []
        checks += [finding(stream.name, *one) for one in found]
    checks += [finding("rig", *one) for one in _whole(seen)]
    return SelfTestResults(created_utc=now_utc(), cameras=facts, findings=checks)


def _synced(take: TrialTake, streams: list[Stream]) -> dict[str, ClipSync]:
    """Again, since a manifest does not keep where the LED was."""
    timed = [stream for stream in streams if stream.sync.offset_s is not None]
    clips = sync_clips([take.video(stream) for stream in timed], take.folder / FLASHES_FILE).clips if timed else []
    return {stream.name: clip for stream, clip in zip(timed, clips, strict=True)}


def _across_takes(seen: Observations, name: str) -> list[tuple[TrialTake, Stream]]:
    return [(take, stream) for take in seen.takes for stream in take.manifest.streams if stream.name == name]


def _clip(seen: Observations, stream: Stream, result: ClipSync | None) -> Iterator[Finding]:
    clip = Clip.open(seen.takes[0].video(stream))
    structure = f"a keyframe every {len(clip) / len(clip.keyframe_pts):.0f}{', B-frames' * clip.has_b_frames}"
    yield "format", "ok", f"{clip.width}x{clip.height} {clip.codec} in {clip.path.suffix}, {structure}"
    if result and result.time_s is not None and result.rate:
        rate_hz = (len(np.unique(result.time_s)) - 1) / np.ptp(result.time_s)
        drift = f"{result.rate.drift_ppm:+.0f} ±{result.rate.error_ppm:.0f} ppm"
        yield "rate", "ok", f"{rate_hz:.4f} fps; its clock is {drift} from this computer's"
    if stream.drops or stream.repeats:
        remedy = "Record at the source's own rate, on a USB controller of its own."
        yield "frames", "warning", f"{stream.drops or 0} dropped and {stream.repeats or 0} repeated. {remedy}"
    streams = [
        one for take, one in _across_takes(seen, stream.name) if take.live_pictures is None or one.delivery == "live"
    ]
    if complaint := next((one.complaint for one in streams if one.complaint), None):
        yield "sync", "failure", complaint
    elif bounds_s := [one.sync.error_bound_s for one in streams if one.sync.error_bound_s]:
        yield "sync", "ok", f"passes, to within {max(bounds_s) * 1e3:.1f} ms"


def _led(result: ClipSync) -> Iterator[Finding]:
    clip, glimpse = Clip.open(result.path), result.glimpses[0]
    (x, y), reach = map(round, glimpse.position_px), max(3, clip.width // 160)
    around = (slice(max(0, y - reach), y + reach + 1), slice(max(0, x - reach), x + reach + 1))
    dark, lit = (clip.picture(frame).planes()[0][around].astype(int) for frame in (0, glimpse.lit_frame))
    text = f"at {x}, {y}; {(lit - dark).max()} grey levels brighter when lit"
    if (lit >= _SATURATED_LEVEL).mean() > 0.3:
        yield "LED", "warning", f"{text}, and saturated. Use a larger resistor, or a thicker diffuser."
    elif (lit - dark).max() < _FAINT_LED_LEVELS:
        yield "LED", "warning", f"{text}, which is faint. Bring it closer, or put it on a dark ground."
    else:
        yield "LED", "ok", text


def _shutter(result: ClipSync) -> Finding:
    if result.readout_s is None:
        remedy = (
            "If you will track fast motion, hold a mirror so that the LED shows near both the top and the bottom of "
            "the picture, with one image well to the side of the other. Then run the self-test again."
        )
        return "shutter", "ok", f"its readout is unknown. {UNKNOWN_READOUT} {remedy}"
    if not result.readout_s:
        return "shutter", "ok", "global: all rows are exposed at once"
    return "shutter", "ok", f"rolling, over {abs(result.readout_s) * 1e3:.1f} ms; times are for the middle row"


def _camera(
    seen: Observations, stream: Stream, returned: Motion | None, live_view_doubt: str | None
) -> Iterator[Finding]:
    name = stream.name
    if delays_s := [delay_s for take in seen.takes if (delay_s := _start_delay_s(take, name)) is not None]:
        yield "start", "ok", f"the first frame comes {min(delays_s):.2f} to {max(delays_s):.2f} s after the key"
    yield _statuses(seen.takes[0].statuses.get(name, []))
    # A camera may keep its locks for one clip only.
    locks = [_locks(Clip.open(take.video(own))) for take, own in _across_takes(seen, name)[:2] if own.file]
    yield next((found for found in locks if found[1] != "ok"), locks[0])
    if live_view_doubt is None:
        yield "live view", "ok", "harmless while filming, so takes will show it"
    else:
        yield "live view", "warning", f"it stays off during takes. In the take that tried it: {live_view_doubt}"
    if speed := seen.download_bytes_per_s.get(name):
        is_slow, text = speed < _SLOW_BYTES_PER_S, f"{speed / 1e6:.1f} MB/s"
        yield "download", "warning" if is_slow else "ok", text + ". Spread the cameras over USB controllers." * is_slow
    if returned:
        is_loose = returned.turn_degrees > _LOOSE_LENS_DEGREES
        text = f"returns to within {returned.turn_degrees:.2f}° and {abs(returned.zoom):.2%} after a power cycle"
        yield "lens", "warning" if is_loose else "ok", text + ". Refit after each one, or leave it on." * is_loose
    else:
        yield "lens", "warning", "its return was not measured. Add --power-cycle, and give the bench some texture."
    if (stays := seen.link_without_5v.get(name)) is not None:
        yield "5 V low", "ok" if stays else "failure", "the link holds" if stays else "the link drops. Use scheduled."
    if name in seen.problem_after_deleting:
        problem = seen.problem_after_deleting[name]
        yield "deleting", "failure" if problem else "ok", problem or "it deletes clips, and returns to record mode"


def _start_delay_s(take: TrialTake, name: str) -> float | None:
    stream = take.stream(name)
    if stream is None or stream.sync.offset_s is None or take.pressed_s is None:
        return None
    return stream.sync.offset_s + float(Clip.open(take.video(stream)).pts_s[0]) - take.pressed_s


def _statuses(statuses: list[str | None]) -> Finding:
    sequence = " → ".join("no answer" if status is None else str(status) for status, _ in groupby(statuses))
    if None in statuses:
        return "status", "warning", f"{sequence}. It falls silent while filming; the wired trigger can still stop it."
    return "status", "ok", f"{sequence}, and it answers while filming"


def _grey(clip: Clip, share: float) -> Pixels:
    return clip.picture(clip.keyframe_near(share)).planes()[0]


def _locks(clip: Clip) -> Finding:
    greys = [_grey(clip, share) for share in np.linspace(0, 1, 8)]
    brightness = [float(np.mean(grey)) for grey in greys]
    sharpness = [float(np.abs(cv2.Laplacian(cv2.blur(grey, (3, 3)), cv2.CV_32F)).mean()) for grey in greys]
    light, focus = (np.ptp(values) / max(values) if max(values) else 0 for values in (brightness, sharpness))
    text = f"brightness varies by {light:.1%} and sharpness by {focus:.0%}"
    if light > _STEADY_BRIGHTNESS or focus > _STEADY_SHARPNESS:
        return "locks", "warning", f"{text}. Keep the light steady, and turn the camera's continuous autofocus off."
    return "locks", "ok", text


def _doubt_about_live_view(seen: Observations, stream: Stream) -> str | None:
    for take, one in _across_takes(seen, stream.name):
        if take.live_pictures is not None:
            doubts = {
                one.complaint: one.complaint,
                "It did not answer all the time.": None in take.statuses.get(one.name, [None]),
                "It gave no live picture.": not take.live_pictures.get(one.name),
                "Sync was not measured.": one.sync.verdict != "pass",
            }
            return next((doubt for doubt, applies in doubts.items() if applies), None)
    return "The test did not get that far."


def _lens_return(seen: Observations, stream: Stream) -> Motion | None:
    if stream.name not in seen.restarted or len(seen.takes) < 3 or not (after := seen.takes[2].stream(stream.name)):
        return None
    clips = Clip.open(seen.takes[0].video(stream)), Clip.open(seen.takes[2].video(after))
    return motion_between(_grey(clips[0], 1), _grey(clips[1], 1), _FOCAL_SHARE)


def _latency(stream: Stream) -> Iterator[Finding]:
    if stream.latency_s is not None:
        text, is_slow = (
            f"a picture arrives {stream.latency_s * 1e3:.0f} ms after its exposure",
            stream.latency_s > _SLOW_S,
        )
        remedy = ". Each take waits that long for it, and a study's first take may end too soon. Lower its buffering."
        yield "latency", "warning" if is_slow else "ok", text + remedy * is_slow


def _whole(seen: Observations) -> Iterator[Finding]:
    delays_s = [[_start_delay_s(take, name) for name in take.statuses] for take in seen.takes]
    known = [[delay_s for delay_s in own if delay_s is not None] for own in delays_s]
    if spreads_s := [max(own) - min(own) for own in known if len(own) > 1]:
        yield "start", "ok", f"the cameras start within {max(spreads_s) * 1e3:.0f} ms of each other"
    for take in seen.takes[:1]:
        for stream in take.manifest.streams:
            if stream.state in ("pending", "missing"):
                yield stream.name, "failure", str(stream.complaint)
