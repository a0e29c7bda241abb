import io
from fractions import Fraction

import av
import numpy as np
import pytest

from rig.media.clip import Clip
from rig.media.damage import decodes_without_fault
from rig.media.remux import add_sound, copy_video_only
from rig.media.writer import Encoding, VideoWriter


def numbered_clip(path, encoding, first_pts_s=0.0):
    with VideoWriter(path, 64, 48, Fraction(25), encoding) as writer:
        for number in range(60):
            writer.write(np.full((72, 64), 20 + 3 * number, np.uint8), first_pts_s + number / 25)
    return Clip.open(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
@pytest.mark.parametrize(
    "x264", ["keyint=10:bframes=0", "keyint=12:bframes=3:b-adapt=0", "keyint=12:bframes=2:b-adapt=0:open-gop=1"]
)
def test_every_frame_can_be_reached_exactly(tmp_path, suffix, x264):
    clip = numbered_clip(tmp_path / f"a: b{suffix}", Encoding(options={"x264-params": f"{x264}:scenecut=0", "qp": "5"}))
    assert len(clip) == 60
    assert [round((clip.picture(number).planes()[0].mean() - 20) / 3) for number in range(60)] == list(range(60))


def test_frames_that_an_edit_list_hides_do_not_count(tmp_path):
    clip = numbered_clip(tmp_path / "cut.mp4", Encoding(options={"bf": "0", "qp": "5"}), first_pts_s=-0.2)
    assert (len(clip), clip.picture(0).planes()[0].mean()) == (55, pytest.approx(35, abs=1))


def test_a_file_cut_short_is_known_and_only_its_whole_frames_count(tmp_path):
    path = numbered_clip(
        tmp_path / "a.mov", Encoding("mjpeg", "yuvj420p", container_options={"movflags": "faststart"})
    ).path
    path.write_bytes(path.read_bytes()[:-3000])
    clip = Clip.open(path)
    assert clip.is_cut_short
    assert 0 < len(clip) == len(list(clip.pictures())) < 60


def test_dropping_a_real_canon_clips_sound_keeps_its_pictures_and_rate(samples, tmp_path):
    original = Clip.open(samples / "clips" / "canon_MVI_4823.AVI")
    copy_video_only(original.path, tmp_path / "copy.avi", ".avi")
    copy = Clip.open(tmp_path / "copy.avi")
    assert (original.has_audio, copy.has_audio, len(copy), copy.rate) == (True, False, 78, original.rate)
    assert np.array_equal(copy.picture(40).rgb(), original.picture(40).rgb())
    assert b"CanonMVI" not in copy.path.read_bytes()
    assert decodes_without_fault(copy.path)


@pytest.mark.parametrize("codec", ["pcm_s16le", "aac"])
def test_adding_sound_moves_no_picture(codec, tmp_path):
    with av.open(source := tmp_path / "sound.mov", "w") as container:
        video, audio = container.add_stream("libx264", 25, width=32, height=32), container.add_stream(codec, 8000)
        container.mux(video.encode(av.VideoFrame(32, 32, "yuv420p")) + video.encode())
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux(audio.encode(samples) + audio.encode())
    with VideoWriter(pictures := io.BytesIO(), 32, 32, Fraction(25), Encoding(container="matroska")) as writer:
        for _ in range(10):
            writer.write(np.zeros((48, 32), np.uint8))
    pictures.seek(0)
    add_sound(pictures, source, tmp_path / "both.mkv", ".mkv")
    clip = Clip.open(tmp_path / "both.mkv")
    assert (clip.has_audio, clip.pts_s.tolist()) == (True, pytest.approx(np.arange(10) / 25))
