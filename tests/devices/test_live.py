import http.server
import threading
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.capture.offload.ingest import IngestOrder, ingest
from rig.devices.frame_log import FrameLog, dropped_before
from rig.devices.live.frame_rate import RateMeter
from rig.devices.live.kind import lasting_v4l2_names
from rig.devices.live.mailbox import Mailbox, RecorderJob
from rig.devices.live.recorder import Recorder
from rig.devices.no_signal import shows_no_signal
from rig.devices.source import Footage
from rig.errors import DeviceError
from rig.media.clip import Clip
from rig.media.live import InputDevice, LiveInput
from rig.media.writer import Encoding, VideoWriter
from rig.study.disk import Disk
from rig.study.manifest import Stream
from rig.sync.timing.frame_clock import without_delays
from tests.support.live import collect, live_source, start

MJPEG = Encoding("mjpeg", "yuvj420p", container="matroska")


def record(path, folder, **mode):
    """A file, to its end."""
    with live_source(folder, path, driver="stream", **mode) as source:
        try:
            start(source, folder)
        finally:
            source.stop(time.monotonic() + 60)
        (ingested,) = collect(source, folder)
    assert all(ingested.logged)
    return Clip.open(ingested.video), ingested


def make_source(path, encoding, frames):
    """`frames` are pairs of a tick at 50 fps and a picture's seed."""
    with VideoWriter(path, 128, 96, Fraction(50), encoding) as writer:
        for tick, seed in frames:
            writer.write(np.random.default_rng(seed).integers(60, 200, (144, 128), np.uint8), tick / 50)
    return path


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def test_mjpeg_is_stored_untouched_with_drops_and_repeats_flagged(tmp_path):
    frames = [(tick, min(tick, 30)) for tick in range(32) if tick not in (10, 20, 21)]
    source = make_source(tmp_path / "in.mkv", MJPEG, frames)
    clip, ingested = record(source, tmp_path)
    assert packets(clip.path) == packets(source)
    assert {row: count for row, count in enumerate(dropped_before(clip.pts_s)) if count} == {10: 1, 19: 2}
    assert np.flatnonzero([frame.repeat for frame in ingested.logged]).tolist() == [28]


def test_a_cut_jpeg_is_left_out_and_counts_as_a_drop(tmp_path):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(20)])
    good = packets(source)[7]
    source.write_bytes(source.read_bytes().replace(good, good[: len(good) // 2].ljust(len(good), b"\0")))
    clip, ingested = record(source, tmp_path)
    assert (len(clip), ingested.stream.drops) == (19, 1)


def test_uncompressed_input_goes_to_x264_with_few_keyframes(tmp_path):
    source = make_source(tmp_path / "in.nut", Encoding("rawvideo", "yuyv422"), [(tick, 0) for tick in range(40)])
    clip, _ = record(source, tmp_path)
    assert (clip.codec, len(clip), len(clip.keyframe_pts)) == ("h264", 40, 2)
    assert clip.picture(5).rgb().mean() == pytest.approx(Clip.open(source).picture(5).rgb().mean(), abs=2)


def test_a_stream_that_is_joined_between_keyframes_starts_at_its_first_whole_picture(tmp_path):
    options = {"x264-params": "keyint=20:min-keyint=20:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
    source = make_source(tmp_path / "in.ts", Encoding(options=options), [(tick, 0) for tick in range(60)])
    source.write_bytes(source.read_bytes()[188 * 8 :])
    clip, ingested = record(source, tmp_path)
    assert (sum(1 for _ in clip.pictures()), len(clip), ingested.stream.drops) == (40, 40, 0)


@pytest.mark.parametrize(
    ("mode", "given"),
    [
        ({"width": 1920, "height": 1080}, "128x96 as mjpeg, not 1920x1080"),
        ({"input_format": "yuyv422"}, "128x96 as mjpeg, not 128x96 as yuyv422"),
        ({"fps": 50}, "25 fps, not 50"),  # As the file's header also claims.
    ],
)
def test_a_mode_other_than_the_one_asked_for_is_refused(tmp_path, mode, given):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(2 * tick, tick) for tick in range(40)])
    with pytest.raises(DeviceError, match=f"gives {given}"):
        record(source, tmp_path, **mode)


@pytest.mark.parametrize(("fps", "asked", "differs"), [(29.97, 30, False), (24, 25, True), (15, 30, True)])
def test_the_measured_rate_looks_past_jitter_and_drops(fps, asked, differs):
    meter, random = RateMeter(may_reorder=False), np.random.default_rng(0)
    for tick in np.delete(np.arange(100), [20, 50, 51]):
        meter.add(tick / fps + random.uniform(0, 0.004))
        meter.update(counts_drops=True)
    assert (meter.differs_from(asked), meter.drops) == (differs, 3)


@pytest.mark.parametrize(("driver", "cause"), [("v4l2", "not there"), ("dshow", "no dshow driver")])
def test_an_absent_device_is_named(tmp_path, driver, cause):
    with live_source(tmp_path, tmp_path / "video9", driver=driver) as source:
        (check,) = source.check(is_thorough=True)
    assert (check.level, cause in check.text) == ("failure", True)


def test_an_existing_file_is_never_overwritten(tmp_path):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(20)])
    (precious := tmp_path / "incoming" / "cam-00001.mkv").parent.mkdir()
    precious.write_bytes(b"precious")
    with pytest.raises(DeviceError):
        record(source, tmp_path)
    assert precious.read_bytes() == b"precious"


def test_a_dark_picture_is_a_picture_and_black_is_not():
    assert shows_no_signal(np.full((90, 160, 3), 16, np.uint8))
    assert not shows_no_signal(np.random.default_rng(0).integers(8, 20, (90, 160, 3), np.uint8))


def test_a_real_capture_is_recorded_without_losing_a_frame(samples, tmp_path):
    source = samples / "clips" / "hdmi_capture_1080p60.mkv"
    clip, ingested = record(source, tmp_path, width=1920, height=1080, fps=60)
    assert sum(1 for _ in clip.pictures()) == len(clip) == len(Clip.open(source)) == 312
    assert [frame.pts_s for frame in ingested.logged] == pytest.approx(clip.pts_s, abs=1e-6)
    assert ingested.stream.picture_faults == []


def test_a_real_no_signal_card_is_refused(samples, tmp_path):
    with pytest.raises(DeviceError, match="no signal"):
        record(samples / "clips" / "hdmi_no_signal.mkv", tmp_path)


def test_asking_for_a_mode_does_not_disguise_the_real_one(tmp_path):
    path = make_source(tmp_path / "in.nut", Encoding("rawvideo", "yuv420p"), [(tick, 0) for tick in range(5)])
    with pytest.warns(av.error.UnusedOptionWarning):
        source = LiveInput(str(path), "nut", {"video_size": "64x48", "pixel_format": "yuyv422"})
    assert (source.width, source.height, source.pixel_format) == (128, 96, "yuv420p")


def test_a_power_cut_loses_under_two_seconds(tmp_path, monkeypatch):
    """The recorder runs in this process here, so that its flushes can be seen."""
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(225)])
    video, on_disk = tmp_path / "out.mkv", []
    monkeypatch.setattr(Disk, "flush", lambda _, path: path == video and on_disk.append(video.read_bytes()))
    Recorder(RecorderJob(str(source), "stream", time.monotonic() + 60, video=str(video)), Mailbox(tmp_path)).run()
    frames, stream = [0], Stream(name="endo", view="endo", role="endoscope", delivery="live")
    for image in list(on_disk):
        video.write_bytes(image + b"\xa3\x99 torn")
        footage = Footage(video, log=FrameLog.read(video.with_suffix(".csv")))
        frames.append(ingest(stream, footage, IngestOrder(tmp_path)).stream.frames)
    assert frames[-1] == 225
    assert np.diff(frames).max() < 2 * 50


def test_the_log_of_a_recording_that_an_earlier_version_left_is_read(tmp_path):
    (tmp_path / "log.csv").write_text("frame,pts_s,arrival_s,dropped_before,repeat,picture\n0,0.0,9.5,0,1,frozen\n1,0.")
    assert FrameLog.read(tmp_path / "log.csv").in_display_order(2) == [(0.0, 9.5, True, "frozen"), None]


def test_mjpeg_over_http_is_timed_by_arrival_and_not_counted_at_25_fps(tmp_path):
    pictures = np.random.default_rng(0).integers(60, 200, (7, 48, 64), np.uint8)

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            started_s = time.monotonic()
            for number in range(30):
                time.sleep(max(0, started_s + number / 10 - time.monotonic()))
                jpeg = cv2.imencode(".jpg", pictures[number % 7])[1].tobytes()
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
                )

    with http.server.HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.handle_request).start()
        clip, ingested = record(f"http://127.0.0.1:{server.server_port}/", tmp_path)
    assert (len(clip), round(float(Fraction(ingested.stream.rate)))) == (30, 10)


@given(st.integers(0, 2**32 - 1), st.sampled_from([10, 15, 29.97, 60]))
def test_frames_that_came_late_are_put_back_and_lost_ones_stay_lost(seed, fps):
    random = np.random.default_rng(seed)
    ticks = np.delete(np.arange(1200), [300, 800, 801])
    arrivals_s = ticks / fps + random.exponential(0.03 / fps, len(ticks))
    for stalled in (0, 500):
        arrivals_s[stalled:] = np.maximum(arrivals_s[stalled:], arrivals_s[stalled] + random.uniform(0, 1))
    arrivals_s = np.maximum.accumulate(arrivals_s)
    errors = (without_delays(arrivals_s) - ticks / fps) * fps
    assert np.abs(errors).max() < 0.3


def test_identical_webcams_are_named_by_their_ports(tmp_path):
    nodes = {"video0": "C920", "video1": "C920", "video2": "Cheap", "video4": "Cheap"}
    links = {"by-id/c920-video-index0": 0, "by-id/c920-video-index1": 1, "by-id/cheap-video-index0": 4}
    links |= {"by-path/a-video-index0": 0, "by-path/a-video-index1": 1, "by-path/b-video-index0": 2}
    for link, number in (links | {"by-path/c-video-index0": 4}).items():
        (tmp_path / link).parent.mkdir(exist_ok=True)
        (tmp_path / link).symlink_to(tmp_path / f"video{number}")
    found = lasting_v4l2_names([InputDevice(str(tmp_path / node), name) for node, name in nodes.items()], tmp_path)
    assert [device.name.removeprefix(f"{tmp_path}/") for device in found] == [
        "by-id/c920-video-index0",
        "by-path/b-video-index0",
        "by-path/c-video-index0",
    ]
