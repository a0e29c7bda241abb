import numpy as np
import pytest

from rig.errors import InputError
from rig.sync.engine import sync_clips
from tests.support.footage import Shot, make_log, render
from tests.support.sound import ROOM_RATE_HZ, record, room_sound


@pytest.fixture(scope="module")
def dark(tmp_path_factory):
    """Twenty seconds without a light."""
    return render(Shot(1, (96, 64), led_gain=0), make_log(1, gap_s=11), tmp_path_factory.mktemp("dark") / "a")[0]


@pytest.mark.parametrize("by_sound", [False, True])
def test_clips_that_share_no_light_are_aligned_by_sound(dark, tmp_path, by_sound):
    room = room_sound(1, 40)
    starts = [(8.0, 48_000), (1.234, 44_100), (17.5, 16_000)]
    clips = [
        record(room, dark, tmp_path / f"{at_s}.mp4", at_s, rate_hz, 8e-5, seed=rate_hz) for at_s, rate_hz in starts
    ]
    take = sync_clips(clips, by_sound=by_sound)
    assert [clip.verdict for clip in take.clips] == ["pass", "coarse", "coarse"]
    assert [clip.offset_s for clip in take.clips] == pytest.approx([0, 1.234 - 8, 9.5], abs=0.01)
    assert all("by sound" in clip.reason and 0.1 < clip.error_bound_s < 0.25 for clip in take.clips[1:])


def test_one_clap_is_enough(dark, tmp_path):
    room = np.zeros(40 * ROOM_RATE_HZ)
    room[10 * ROOM_RATE_HZ :][:9600] = np.random.default_rng(0).normal(0, 0.3, 9600) * np.exp(-np.arange(9600) / 1500)
    clips = [record(room, dark, tmp_path / f"{at_s}.mp4", at_s, seed=at_s) for at_s in (2, 7)]
    assert sync_clips(clips, by_sound=True).clips[1].offset_s == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_unrelated_or_repeating_sound_is_refused(dark, tmp_path, seed):
    rooms = [room_sound(seed, 30), room_sound(seed + 100, 30)] if seed else [np.tile(room_sound(0, 3), 10)] * 2
    clips = [
        record(room, dark, tmp_path / f"{at_s}.mp4", at_s, seed=at_s) for room, at_s in zip(rooms, (1, 5), strict=True)
    ]
    assert sync_clips(clips, by_sound=True).verdict == "fail"


def test_a_silent_clip_and_a_log_are_named_as_the_cause(dark, tmp_path):
    loud = record(room_sound(2, 30), dark, tmp_path / "loud.mp4", 1)
    assert "no sound" in sync_clips([loud, dark], by_sound=True).clips[1].reason
    assert "no sound" in sync_clips([dark, loud], by_sound=True).clips[0].reason
    with pytest.raises(InputError, match="not both"):
        sync_clips([loud], make_log(1), by_sound=True)
