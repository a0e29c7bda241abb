from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.media.clip import Clip
from rig.media.remux import copy_video_only
from rig.media.user_data import UserDataFilter
from rig.media.writer import Encoding, VideoWriter


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        (Encoding(options={"x264-params": "keyint=5:open-gop=1"}), b"x264 - core"),
        (Encoding("libx265", options={"x265-params": "log-level=0"}), b"x265 (build"),
        (Encoding("mjpeg", "yuvj420p"), b"\xff\xfe\x00"),
    ],
    ids=["h264", "hevc", "mjpeg"],
)
@pytest.mark.parametrize("suffix", [".mov", ".mkv", ".ts"])
def test_a_copy_has_the_same_pictures_and_none_of_the_text(tmp_path, encoding, text, suffix):
    source = tmp_path / f"in{'.avi' if (suffix, encoding.codec) == ('.ts', 'mjpeg') else suffix}"
    with VideoWriter(source, 64, 64, Fraction(25), encoding) as writer:
        for frame in range(12):
            writer.write(np.full((96, 64), 20 * frame, np.uint8))
    copy_video_only(source, copy := tmp_path / "out.mkv", ".mkv")
    assert (text in source.read_bytes(), text in copy.read_bytes()) == (True, False)
    ours, theirs = ([picture.rgb().tobytes() for _, picture in Clip.open(one).pictures()] for one in (source, copy))
    assert (len(ours), ours) == (12, theirs)


def test_other_messages_in_the_same_unit_stay():
    recovery_point, text = b"\x06\x03\x00\x00\x03\x01", b"\x05\x04name"
    assert UserDataFilter("h264", None).packet(b"\0\0\1\x06" + text + recovery_point + b"\x80") == (
        b"\0\0\0\1\x06" + recovery_point + b"\x80"
    )


@given(st.sampled_from(["h264", "hevc", "mjpeg"]), st.none() | st.binary(max_size=40), st.binary(max_size=200))
def test_any_bytes(codec, extradata, data):
    user_data = UserDataFilter(codec, extradata)
    assert len(user_data.packet(data)) <= 2 * len(data)
    assert (user_data.extradata is None) == (extradata is None)
