from fractions import Fraction

import av
import numpy as np
import pytest

from rig.capture.ingest import ingest_recording
from rig.devices.config import EndoscopeConfig
from rig.devices.endoscope.driver import Endoscope
from rig.devices.endoscope.files import Job, Mailbox
from rig.devices.endoscope.frame_log import FrameLog
from rig.devices.endoscope.pictures import shows_no_signal
from rig.devices.endoscope.recorder import Recorder
from rig.errors import DeviceError
from rig.media.clip import Clip
from rig.media.live import LiveSource
from rig.media.writer import Encoding, VideoWriter
from rig.study.disk import Disk
from rig.study.manifest import Stream
from tests.support.running import wait_for

MJPEG = Encoding("mjpeg", "yuvj420p", container="matroska")


def record(source, folder, **mode):
    endoscope = Endoscope(EndoscopeConfig(source=str(source), driver="stream", **mode), folder / "work")
    endoscope.start(60, folder / "out.mkv", folder / "out.csv")
    wait_for(lambda: not endoscope.is_running)
    assert endoscope.stop().state == "ended"
    clip = Clip.open(folder / "out.mkv")
    assert (folder / "out.csv").read_text().count("\n") == len(clip) + 1
    return clip, FrameLog.read(folder / "out.csv", len(clip))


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
    _, log = record(source, tmp_path)
    assert packets(tmp_path / "out.mkv") == packets(source)
    assert {row: int(count) for row, count in enumerate(log.columns["dropped_before"]) if count != "0"} == {
        10: 1,
        19: 2,
    }
    assert np.flatnonzero(log.repeats).tolist() == [28]


def test_a_cut_jpeg_is_left_out_and_counts_as_a_drop(tmp_path):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(20)])
    good = packets(source)[7]
    source.write_bytes(source.read_bytes().replace(good, good[: len(good) // 2].ljust(len(good), b"\0")))
    clip, log = record(source, tmp_path)
    assert (len(clip), log.drops) == (19, 1)


def test_uncompressed_input_goes_to_x264_with_few_keyframes(tmp_path):
    source = make_source(tmp_path / "in.nut", Encoding("rawvideo", "yuyv422"), [(tick, 0) for tick in range(40)])
    clip, _ = record(source, tmp_path)
    assert (clip.codec, len(clip), len(clip.keyframe_pts)) == ("h264", 40, 2)
    assert clip.picture(5).rgb().mean() == pytest.approx(Clip.open(source).picture(5).rgb().mean(), abs=2)


@pytest.mark.parametrize("mode", [{"width": 1920, "height": 1080}, {"fps": 25}, {"input_format": "yuyv422"}])
def test_a_mode_other_than_the_one_asked_for_is_refused(tmp_path, mode):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(20)])
    with pytest.raises(DeviceError, match="gives 128x96 at 50 fps as mjpeg, not"):
        record(source, tmp_path, **mode)


@pytest.mark.parametrize(("driver", "cause"), [("v4l2", "not there"), ("dshow", "no dshow driver")])
def test_an_absent_device_is_named(tmp_path, driver, cause):
    with pytest.raises(DeviceError, match=cause):
        Endoscope(EndoscopeConfig(source=str(tmp_path / "video9"), driver=driver), tmp_path).start(5)


def test_an_existing_file_is_never_overwritten(tmp_path):
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(20)])
    (tmp_path / "out.mkv").write_bytes(b"precious")
    with pytest.raises(DeviceError):
        record(source, tmp_path)
    assert (tmp_path / "out.mkv").read_bytes() == b"precious"


def test_a_dark_picture_is_a_picture_and_black_is_not():
    assert shows_no_signal(np.full((90, 160, 3), 16, np.uint8))
    assert not shows_no_signal(np.random.default_rng(0).integers(8, 20, (90, 160, 3), np.uint8))


def test_a_real_capture_is_recorded_without_losing_a_frame(samples, tmp_path):
    source = samples / "clips" / "hdmi_capture_1080p60.mkv"
    clip, log = record(source, tmp_path, width=1920, height=1080, fps=60)
    assert sum(1 for _ in clip.pictures()) == len(clip) == len(Clip.open(source)) == 312
    assert np.array(log.columns["pts_s"], float) == pytest.approx(clip.pts_s, abs=1e-6)
    assert log.picture_faults == []


def test_a_real_no_signal_card_is_flagged(samples, tmp_path):
    clip, log = record(samples / "clips" / "hdmi_no_signal.mkv", tmp_path)
    assert [(fault.kind, fault.start, fault.stop) for fault in log.picture_faults] == [("no_signal", 0, len(clip))]


def test_asking_for_a_mode_does_not_disguise_the_real_one(tmp_path):
    path = make_source(tmp_path / "in.nut", Encoding("rawvideo", "yuv420p"), [(tick, 0) for tick in range(5)])
    source = LiveSource(str(path), "nut", {"video_size": "64x48", "pixel_format": "yuyv422"})
    assert (source.width, source.height, source.pixel_format) == (128, 96, "yuv420p")


def test_a_power_cut_loses_under_two_seconds(tmp_path, monkeypatch):
    """The recorder runs in this process here, so that its flushes can be seen."""
    source = make_source(tmp_path / "in.mkv", MJPEG, [(tick, tick) for tick in range(225)])
    video, on_disk = tmp_path / "out.mkv", []
    monkeypatch.setattr(Disk, "flush", lambda _, path: path == video and on_disk.append(video.read_bytes()))
    config = EndoscopeConfig(source=str(source), driver="stream")
    recorder = Recorder(Job(config=config, video=video, log=tmp_path / "out.csv", limit_s=60), Mailbox(tmp_path))
    recorder.run()
    recorder.stop_asked.set()
    frames = [0]
    for image in list(on_disk):
        video.write_bytes(image + b"\xa3\x99 torn")
        frames.append(ingest_recording(Stream(name="endo", role="endoscope"), video, None).stream.frames)
    assert frames[-1] == 225
    assert np.diff(frames).max() < 2 * 50
