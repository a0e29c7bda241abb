"""Footage and logs from other people's rigs."""

import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from rig.sync.engine import sync_clips
from rig.sync.flashes import FlashLog
from tests.support.commands import rig
from tests.support.footage import Shot, csv_of, make_log, render

SMALL = (160, 120)


def log_of(states_s, start_s=100.0):
    return FlashLog(start_s + np.cumsum([0, *states_s]), np.arange(len(states_s) + 1) % 2 == 0)


def assert_true_to_its_bound(clip, truth_s, verdict="pass"):
    assert clip.verdict == verdict, clip.reason
    assert np.abs(clip.time_s - truth_s).max() <= clip.error_bound_s


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "verdict"), [(0, "pass"), (1, "coarse")])
def test_a_clip_is_found_in_a_log_that_blinks_all_day(tmp_path, lost, verdict):
    log = log_of(np.random.default_rng(1).uniform(0.08, 0.5, 99_999))
    filmed = log.between(9000, 9020)
    shot = Shot(1, SMALL, lead_s=-1.5, tail_s=-1.5, drift_ppm=40, lost=lost, slip_at=0.6)
    path, truth_s = render(
        shot,
        log_of(np.diff(filmed.times_s[filmed.rising.argmax() :]), filmed.times_s[filmed.rising.argmax()]),
        tmp_path / "a",
    )
    assert_true_to_its_bound(sync_clips([path], log).clips[0], truth_s, verdict)


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "slip_at"), [(0, 0.5), (1, 0.05), (2, 0.06), (2, 0.14), (2, 0.92), (4, 0.8)])
@pytest.mark.parametrize("is_pulsed", [False, True])
def test_frames_that_are_lost_near_an_end_of_the_flashes_never_pass(tmp_path, is_pulsed, lost, slip_at):
    random = np.random.default_rng(1)
    pulses_s = np.column_stack([np.full(16, 0.2), random.uniform(0.6, 1.6, 16)]).ravel()[:-1]
    log = log_of(pulses_s if is_pulsed else random.uniform(0.08, 0.4, 59))
    path, truth_s = render(Shot(1, SMALL, exposure_s=0.03, lost=lost, slip_at=slip_at), log, tmp_path / "a")
    (clip,) = sync_clips([path], log).clips
    assert clip.verdict == "pass" if not lost and not is_pulsed else not lost or clip.verdict != "pass"
    assert clip.time_s is None or np.abs(clip.time_s - truth_s).max() <= clip.error_bound_s


@pytest.mark.slow
@pytest.mark.parametrize("gaps_s", [(2, 5, 2.04), (2, 3.1)])
def test_a_logger_that_repeats_one_burst_is_placed_by_its_pauses(tmp_path, gaps_s):
    burst_s = list(np.random.default_rng(2).uniform(0.05, 0.15, 25))
    log = log_of([*(state_s for gap_s in gaps_s for state_s in (*burst_s, gap_s)), *burst_s])
    path, truth_s = render(Shot(2, SMALL), log.between(log.bursts[-2].start_s, np.inf), tmp_path / "a")
    assert_true_to_its_bound(sync_clips([path], log).clips[0], truth_s)


def test_a_log_that_is_inverted_is_understood_and_one_that_is_rough_is_named(tmp_path):
    log = make_log(3, gap_s=2)
    path, truth_s = render(Shot(3, SMALL), log, tmp_path / "a")
    inverted = FlashLog(np.append(log.start_s - 5, log.times_s), np.append(True, ~log.rising))
    assert_true_to_its_bound(sync_clips([path], inverted).clips[0], truth_s)
    (clip,) = sync_clips([path], FlashLog(log.times_s.round(2), log.rising)).clips
    assert clip.verdict == "pass" or "rounded to 10 ms" in clip.reason


def test_a_log_may_hold_the_bursts_of_other_recordings_too(tmp_path):
    log = make_log(2, gap_s=3, bursts=12)
    own = log.between(log.bursts[5].start_s, log.bursts[7].start_s)
    path, truth_s = render(Shot(2, SMALL), own, tmp_path / "a")
    assert_true_to_its_bound(sync_clips([path], log).clips[0], truth_s)


@pytest.mark.slow
def test_sparse_pulses_give_rough_times_and_say_why(tmp_path):
    pauses_s = np.random.default_rng(3).uniform(1, 4, 12)
    log = log_of(np.column_stack([np.full(12, 0.05), pauses_s]).ravel()[:-1])
    path, truth_s = render(Shot(3, SMALL, drift_ppm=3000), log, tmp_path / "a")
    (clip,) = sync_clips([path], log).clips
    assert_true_to_its_bound(clip, truth_s, "coarse")
    assert "too far apart" in clip.reason
    assert np.abs(clip.time_s - truth_s).max() < 0.015


@pytest.mark.parametrize(("lost", "verdict"), [(0, "pass"), (1, "coarse")])
def test_a_loggers_poor_clock_is_told_from_a_lost_frame(tmp_path, lost, verdict):
    log = make_log(4, gap_s=9)
    path, truth_s = render(Shot(4, SMALL, drift_ppm=-3000, lost=lost, slip_at=0.5), log, tmp_path / "a")
    (clip,) = sync_clips([path], log).clips
    assert_true_to_its_bound(clip, truth_s, verdict)
    assert lost or clip.drift_ppm == pytest.approx(-3000, abs=50)


@pytest.mark.slow
def test_a_bare_stream_is_timed_whatever_rate_it_claims(tmp_path):
    log = make_log(5, gap_s=2)
    path, truth_s = render(Shot(5, SMALL, Fraction(30), stated_rate_share=25 / 30), log, tmp_path / "a")
    with av.open(str(path)) as source, av.open(str(tmp_path / "a.h264"), "w") as bare:
        stream = bare.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                bare.mux(packet)
    (tmp_path / "log.csv").write_bytes(csv_of(log))
    done = rig("sync", tmp_path / "a.h264", "--flashes", tmp_path / "log.csv", "--out", tmp_path / "out")
    assert "filmed at 30.000 fps, and not at the stated 25.000" in done.out
    table = np.loadtxt(tmp_path / "out" / "a_frames.csv", delimiter=",", skiprows=1)
    assert np.abs(table[:, 2] - truth_s).max() < 0.001


def test_clips_of_one_name_in_several_folders_keep_their_own_tables(tmp_path):
    log = make_log(6, gap_s=1)
    for number, camera in enumerate(("left", "right")):
        (tmp_path / camera / "DCIM").mkdir(parents=True)
        render(Shot(6 + number, SMALL, lead_s=0.5 + number), log, tmp_path / camera / "DCIM" / "MVI_0001")
    (tmp_path / "log.csv").write_bytes(csv_of(log))
    clips = sorted(tmp_path.rglob("*.mov"))
    summary = rig("sync", *clips, "--flashes", tmp_path / "log.csv", "--out", tmp_path / "out", "--json").json
    names = [clip["frames_file"] for clip in summary["clips"]]
    assert names == ["left_DCIM_MVI_0001_frames.csv", "right_DCIM_MVI_0001_frames.csv"]
    firsts_s = [np.loadtxt(tmp_path / "out" / name, delimiter=",", skiprows=1)[0, 2] for name in names]
    assert firsts_s[0] - firsts_s[1] == pytest.approx(1, abs=0.002)


def test_a_readout_that_one_clip_shows_serves_the_cameras_later_clips(tmp_path):
    log, shot = make_log(7, gap_s=1), Shot(7, readout_s=0.024, mirror_gain=0.8)
    (tmp_path / "log.csv").write_bytes(csv_of(log))

    def sync(shot, *options):
        path, _ = render(shot, log, tmp_path / "webcam")
        return rig("sync", path, "--flashes", tmp_path / "log.csv", "--out", tmp_path, *options)

    plain = replace(shot, mirror_gain=0)
    assert "readout is unknown for webcam.mov" in sync(plain).out
    at_led = json.loads((tmp_path / "sync.json").read_text())["clips"][0]
    sync(shot, "--rates", tmp_path / "rates.json")
    (at_middle,) = sync(plain, "--rates", tmp_path / "rates.json", "--json").json["clips"]
    assert (at_led["readout_s"], at_middle["row_px"]) == (None, 120)
    assert at_middle["readout_s"] == pytest.approx(0.024, abs=0.001)
    assert at_middle["offset_s"] - at_led["offset_s"] == pytest.approx(1e-4 * (120 - at_led["row_px"]), abs=5e-4)


@pytest.mark.parametrize("cycles", [3, 9])
def test_without_a_log_a_pattern_that_repeats_is_refused_however_the_clips_overlap(tmp_path, cycles):
    log = log_of([0.11, 0.23, 0.31, 0.09, 0.17, 0.15] * cycles + [0.11])
    shots = Shot(8, SMALL, lead_s=-0.2, tail_s=-1.3), Shot(9, SMALL, lead_s=-1.2, tail_s=-0.2)
    take = sync_clips([render(shot, log, tmp_path / str(shot.seed))[0] for shot in shots])
    assert [clip.verdict for clip in take.clips] == ["fail", "fail"]


def test_without_a_log_a_lamp_that_blinks_throughout_gives_drift_too(tmp_path):
    log = log_of(np.random.default_rng(10).uniform(0.15, 0.6, 43))
    made = [
        render(Shot(10 + view, SMALL, lead_s=0.6 + view, exposure_s=0.03), log, tmp_path / str(view)) for view in (0, 1)
    ]
    clip = sync_clips([path for path, _ in made]).clips[1]
    assert clip.drift_ppm is not None
    assert np.abs(clip.time_s - (made[1][1] - made[0][1][0])).max() <= clip.error_bound_s < 0.02


@pytest.mark.parametrize(
    "change", [{"is_interlaced": True}, {"flicker": 0.4, "exposure_s": 0.001, "rate": Fraction(60)}]
)
def test_without_a_log_fields_and_flicker_stay_within_the_bound(tmp_path, change):
    log = make_log(12, gap_s=2)
    (first, first_s), (other, other_s) = (
        render(Shot(12), log, tmp_path / "a"),
        render(Shot(13, lead_s=1.21, **change), log, tmp_path / "b"),
    )
    clip = sync_clips([first, other]).clips[1]
    assert np.abs(clip.time_s - (other_s - first_s[0])).max() <= min(clip.error_bound_s, 0.004)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "log", "first_s"),
    [
        ("all-day.mp4", "all-day.csv", 100.013),
        ("sparse.mp4", "sparse.csv", 0.5137),
        ("slow-logger.mp4", "slow-logger.csv", 0.5134),
        ("plain.mp4", "flashes-millis.csv", 0.5137),
        *((clip, "flashes.csv", 0.5137) for clip in ("slow-motion.mp4", "bare.h264", "flicker240.mov")),
    ],
)
def test_the_sample_cases(samples, clip, log, first_s):
    (result,) = sync_clips([samples / "cases" / "sync" / clip], samples / "cases" / "sync" / log).clips
    assert result.verdict == ("coarse" if clip == "sparse.mp4" else "pass")
    assert result.time_s[0] == pytest.approx(first_s, abs=0.001)
