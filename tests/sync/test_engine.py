import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from rig.sync.cameras import KnownCameras
from rig.sync.code import burst_code
from rig.sync.engine import sync_clips
from rig.sync.evidence import Anchor, Evidence
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.rates import Rate, learn_rates, pauses_to_measure_rate_s
from rig.sync.verdict import judge
from tests.support.footage import NTSC_30, Shot, case, make_log, render

SMALL = (160, 120)


def film(log, folder, *shots, size=SMALL):
    clips = [render(replace(shot, size=size), log, folder / f"C{number}") for number, shot in enumerate(shots)]
    return [path for path, _ in clips], [truth_s for _, truth_s in clips]


def errors_on_first_clock_s(clips, truths_s):
    line = np.polyfit(truths_s[0] - truths_s[0][0], clips[0].pts_s, 1)
    return [
        clip.time_s - np.polyval(line, truth_s - truths_s[0][0]) for clip, truth_s in zip(clips, truths_s, strict=True)
    ]


def regular_log():
    times_s = np.concatenate([start_s + 0.08 * np.arange(40) for start_s in (100, 108)])
    return FlashLog(times_s, np.arange(80) % 2 == 0)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["bench", "hard", "faults"])
def test_the_samples_get_the_verdicts_that_they_deserve(samples, folder):
    truth = json.loads((samples / "sync" / folder / "truth.json").read_text())
    take = sync_clips([samples / "sync" / folder / name for name in truth], samples / "sync" / folder / "flashes.csv")
    for clip, expected in zip(take.clips, truth.values(), strict=True):
        assert (clip.verdict == "pass") == (expected["verdict"] == "pass"), clip.path
        if clip.time_s is not None:
            errors_s = clip.time_s - expected["time_s"]
            assert np.abs(errors_s).max() <= clip.error_bound_s
            assert clip.verdict != "pass" or np.sqrt(np.mean(errors_s**2)) <= (0.15e-3 if folder == "bench" else 0.5e-3)
    reasons = [clip.reason for clip in take.clips if clip.reason]
    assert len(set(reasons)) == len(reasons)


@pytest.mark.slow
def test_the_sample_sensors_pass_within_their_bounds_at_the_row_that_is_named(samples):
    folder = samples / "sync" / "sensors"
    truth = json.loads((folder / "truth.json").read_text())
    take = sync_clips([folder / name for name in truth], folder / "flashes.csv")
    for clip, expected in zip(take.clips, truth.values(), strict=True):
        row_delay_s = (clip.row_px - expected.get("led_row_px", 0)) * expected.get("s_per_row", 0)
        assert clip.verdict == "pass"
        assert np.abs(clip.time_s - expected["time_s"] - row_delay_s).max() <= clip.error_bound_s


def test_one_unreadable_clip_does_not_stop_the_others(tmp_path):
    log = make_log(1, gap_s=2)
    (good,), _ = film(log, tmp_path, Shot(1))
    for name, content in {"empty.mov": b"", "cut.mov": good.read_bytes()[:9000], "text.mp4": b"hello"}.items():
        (tmp_path / name).write_bytes(content)
    take = sync_clips([tmp_path / "empty.mov", good, tmp_path / "cut.mov", tmp_path / "text.mp4"], log)
    assert [clip.verdict for clip in take.clips] == ["fail", "pass", "fail", "fail"]
    assert all("unreadable" in clip.reason for clip in take.clips if clip.reason)


def test_rotation_in_the_container_changes_no_time(tmp_path):
    log = make_log(2, gap_s=2)
    (upright,), _ = film(log, tmp_path, Shot(2))
    data = upright.read_bytes()
    identity, turned = (
        b"".join(value.to_bytes(4, signed=True) for value in row)
        for row in ([65536, 0, 0, 0, 65536], [0, 65536, 0, -65536, 0])
    )
    head, _, tail = data.rpartition(identity)
    (tmp_path / "turned.mov").write_bytes(head + turned + tail)
    with av.open(str(tmp_path / "turned.mov")) as container:
        assert next(container.decode(video=0)).rotation
    first, second = sync_clips([upright, tmp_path / "turned.mov"], log).clips
    assert second.time_s == pytest.approx(first.time_s, abs=1e-6)


def test_a_regular_pattern_is_ambiguous_with_or_without_a_log(tmp_path):
    paths, _ = film(regular_log(), tmp_path, Shot(3), Shot(4, lead_s=1.3))
    for log in (regular_log(), None):
        assert [(clip.verdict, "ambiguous" in clip.reason) for clip in sync_clips(paths, log).clips] == [
            ("fail", True)
        ] * 2


def test_one_burst_cannot_vouch_for_a_long_clip(tmp_path):
    log = make_log(5, bursts=1)
    paths, _ = film(log, tmp_path, Shot(5, tail_s=6))
    assert sync_clips(paths, log).verdict == "coarse"


def test_bursts_in_mid_take_are_used_and_may_be_missed(tmp_path):
    log = make_log(6, gap_s=2, bursts=4)
    hidden = (log.bursts[1].start_s - 0.5, log.bursts[1].end_s + 0.5)
    paths, _ = film(log, tmp_path, Shot(6, covered_s=hidden))
    (clip,) = sync_clips(paths, log).clips
    assert (clip.verdict, len(clip.glimpses)) == ("pass", 3)


def test_a_recorders_log_places_a_lone_repeat(tmp_path):
    log = make_log(7, gap_s=3)
    shot = Shot(7, rate=Fraction(60), source_rate=2 * NTSC_30, exposure_s=0.01, slip_at=0.5)
    (path,), (truth_s,) = film(log, tmp_path, shot)
    clip = judge({"endo": measure_clip(path, log, known_repeats=np.diff(truth_s, prepend=0) == 0)}, KnownCameras())[
        "endo"
    ]
    assert (clip.verdict, clip.repeats.sum()) == ("pass", 1)
    assert np.abs(clip.time_s - truth_s).max() <= clip.error_bound_s


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("lone repeat", 3523),
        ("lone repeat", 20103),
        ("lone repeat", 31919),
        ("lone skip", 9724),
        ("lone skip", 20304),
        ("lost in a burst", 4244),
        ("lost in a burst", 13),
        ("lost in a burst", 41927),
        ("edit list", 6363),
    ],
)
def test_a_slipped_or_copied_frame_stays_within_the_bound(tmp_path, kind, seed):
    path, log, truth = case(kind, seed, tmp_path, (320, 240), has_sensor_effects=False)
    (clip,) = sync_clips([path], log).clips
    assert np.abs(truth.errors_s(clip)).max() <= clip.error_bound_s


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"), [("lone skip", 4113), ("lone repeat", 4453), ("repeats", 6901), ("moving", 5598)]
)
def test_slow_hands_and_a_swaying_led_do_not_cost_a_pass(tmp_path, kind, seed):
    path, log, truth = case(kind, seed, tmp_path, (320, 240), has_sensor_effects=False)
    (clip,) = sync_clips([path], log).clips
    assert clip.verdict == "pass"
    assert np.abs(truth.errors_s(clip)).max() <= clip.error_bound_s


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"), [("smear", 91020), ("colour", 91204), ("mirrored", 95103), ("on a monitor", 95024)]
)
def test_a_streak_and_a_mirror_image_are_not_taken_for_each_other(tmp_path, kind, seed):
    path, log, truth = case(kind, seed, tmp_path, (320, 240))
    (clip,) = sync_clips([path], log).clips
    assert clip.verdict == "pass"
    assert np.abs(truth.errors_s(clip)).max() <= clip.error_bound_s


@pytest.mark.slow
def test_a_stray_light_that_roughly_follows_one_burst_gives_no_times(tmp_path):
    path, log, _ = case("no LED", 91071, tmp_path, (320, 240))
    (clip,) = sync_clips([path], log).clips
    assert (clip.verdict, clip.time_s) == ("fail", None)


def test_without_a_log_bursts_align_clips_to_the_first(tmp_path):
    shots = Shot(8), Shot(9, rate=NTSC_30, lead_s=2.1, drift_ppm=60, lamp=True), Shot(10, exposure_s=0.004, lead_s=0.37)
    paths, truths_s = film(make_log(8, own_code=True), tmp_path, *shots)
    take = sync_clips(paths)
    for clip, errors_s in zip(take.clips, errors_on_first_clock_s(take.clips, truths_s), strict=True):
        assert np.abs(errors_s).max() <= clip.error_bound_s
        assert np.sqrt(np.mean(errors_s**2)) < 0.002


@pytest.mark.parametrize(
    ("times_s", "in_room"),
    [([50, 90], True), ([50, 50.02], True), ([50, 51.3, 53.1, 53.9], False)],
    ids=["lamp", "flash", "LED"],
)
def test_without_a_log_a_few_changes_give_a_true_bound(tmp_path, times_s, in_room):
    log = FlashLog(np.array(times_s, float), np.arange(len(times_s)) % 2 == 0)
    ends = {"tail_s": 3, "ends_at": 0.12 if times_s[-1] == 90 else None, "room_light": in_room, "exposure_s": 1 / 31}
    paths, truths_s = film(
        log, tmp_path, Shot(11, lead_s=1.5, **ends), Shot(12, rate=NTSC_30, lead_s=2.61, **ends), size=(320, 240)
    )
    take = sync_clips(paths)
    assert take.clips[1].verdict == "coarse"
    assert np.abs(errors_on_first_clock_s(take.clips, truths_s)[1]).max() <= take.clips[1].error_bound_s < 0.15


def test_without_a_log_clips_of_different_takes_fail(tmp_path):
    paths = [render(Shot(seed, size=SMALL), make_log(seed, gap_s=2), tmp_path / str(seed))[0] for seed in (13, 14)]
    assert [clip.verdict for clip in sync_clips(paths).clips] == ["fail", "fail"]


def eleven_minutes(drift_ppm, lost=0):
    times_s = np.arange(19_800) / 30
    anchors = [Anchor(2, 100, 5e-5, 5e-4), Anchor(658, 100 + 656e-6 * drift_ppm + lost / 30, 5e-5, 5e-4)]
    return Evidence(Path("clip"), times_s, FrameClock(times_s, 1 / 30), anchors)


def test_known_rates_tell_a_lost_frame_from_drift_however_the_host_is_slewed():
    true_ppm = {"C1": 20, "C2": -35, "C3": 5}
    rates = {}
    for slew_ppm in (0, 30, -12):
        rates = learn_rates(rates, {name: Rate(ppm + slew_ppm, 3) for name, ppm in true_ppm.items()})
    take = {name: eleven_minutes(ppm + 40, lost=name == "C2") for name, ppm in true_ppm.items()}
    assert all("cannot be ruled out" in clip.reason for clip in judge(take, KnownCameras()).values())
    reasons = [clip.reason for clip in judge(take, KnownCameras(rates)).values()]
    assert (reasons[0], reasons[1][:12], reasons[2]) == (None, "1 frame lost", None)
    assert {
        clip.verdict for clip in judge({name: take[name] for name in ("C1", "C2")}, KnownCameras(rates)).values()
    } == {"coarse"}


@pytest.mark.parametrize("period_s", [1 / 24, 1 / 30, 1 / 60])
@pytest.mark.parametrize("span_s", [60, 150, 300, 1260])
@pytest.mark.parametrize("drift", [-95e-6, 0, 60e-6])
def test_with_the_pause_that_the_rig_makes_a_take_of_any_length_passes_unless_it_lost_a_frame(period_s, span_s, drift):
    later_s = span_s + np.cumsum(pauses_to_measure_rate_s(span_s, period_s, None))
    times_s = np.arange(0, 1.2 * span_s, period_s)
    for lost in (0, 1):
        bursts = {0: 0, span_s: lost * period_s} | dict.fromkeys(later_s, lost * period_s + 2e-4)
        anchors = [Anchor(at_s, drift * at_s + slip_s, 1e-4, 7e-4) for at_s, slip_s in bursts.items()]
        (clip,) = judge(
            {"C1": Evidence(Path(), times_s, FrameClock(times_s, period_s), anchors)}, KnownCameras()
        ).values()
        assert (clip.reason or "")[:12] == "1 frame lost" * lost
        assert (clip.rate is None) == bool(lost)


@pytest.mark.parametrize("rate", [24000 / 1001, 24, 25, 30000 / 1001, 30, 50, 60000 / 1001, 60])
def test_our_codes_are_short_and_probe_the_frame_clock_more_evenly_than_random_ones(rate):
    def widest_gap(states_us):
        phases = np.sort(np.cumsum([0, *states_us]) * 1e-6 * rate % 1)
        return np.diff(phases, append=phases[0] + 1).max()

    ours = [burst_code(str(take), 0) for take in range(20)]
    random = np.random.default_rng(0).uniform(50_000, 110_000, (20, len(ours[0])))
    assert max(map(sum, ours)) <= 2e6
    assert len(set(map(tuple, ours))) == 20
    assert np.mean(list(map(widest_gap, ours))) < 0.8 * np.mean(list(map(widest_gap, random)))


def test_repeats_are_placed_across_dropped_frames(tmp_path):
    log = make_log(15, gap_s=3)
    (path,), (truth_s,) = film(
        log, tmp_path, Shot(15, rate=Fraction(30), source_rate=Fraction(25), stamps="gaps", codec="mjpeg")
    )
    (clip,) = sync_clips([path], log).clips
    assert clip.verdict == "pass"
    assert np.abs(clip.time_s - truth_s).max() <= clip.error_bound_s
