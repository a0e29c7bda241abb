"""The whole `rig sync` process beside skelly_synchronize's detection step: python -m tests.benchmarks.sync_speed

The peer needs an environment of its own: uv venv peer && uv pip install -p peer skelly_synchronize
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av

from tests.support.footage import csv_of, make_log, ordinary_shot, render
from tests.support.sound import record, room_sound

PEER = """
import sys, time
from skelly_synchronize.core_processes.correlation_functions import find_first_brightness_change
started_s = time.perf_counter()
for clip in sys.argv[1:]:
    find_first_brightness_change(clip)
print(time.perf_counter() - started_s)
"""
PEER_BY_SOUND = """
import sys, tempfile, time
from pathlib import Path
from skelly_synchronize import skelly_synchronize as peer
started_s = time.perf_counter()
videos = peer.create_video_info_dict([Path(clip) for clip in sys.argv[1:]], "ffmpeg")
with tempfile.TemporaryDirectory() as folder:
    sounds = peer.extract_audio_files(videos, peer.AudioExtension.WAV, Path(folder))
    peer.find_cross_correlation_lags(sounds, 48_000)
print(time.perf_counter() - started_s)
"""
_STRETCH_S = 30


def lengthened(short, long, stretches):
    """Repeats the GOPs of a stretch between the bursts, since rendering every frame would take many minutes."""
    with av.open(str(short)) as source, av.open(str(long), "w") as target:
        stream, copy = source.streams.video[0], target.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(stream) if packet.size]
        rate = round(float(stream.average_rate))
        first, count = 300, _STRETCH_S * rate
        for number, (data, is_keyframe) in enumerate(
            packets[:first] + packets[first : first + count] * stretches + packets[first:]
        ):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = copy, Fraction(1, rate), is_keyframe
            packet.pts = packet.dts = number
            target.mux(packet)
    return long


def make_take(folder, seconds):
    """Five VGA clips at 25 and 30 fps, with 4 s bursts."""
    folder.mkdir(parents=True, exist_ok=True)
    stretches, rest_s = divmod(seconds - 10 - 40, _STRETCH_S)
    (folder / f"{seconds}.csv").write_bytes(csv_of(make_log(0, 40 + rest_s + stretches * _STRETCH_S)))
    clips = []
    for number in range(5):
        short, long = folder / f"short-{rest_s}-{number}.mov", folder / f"{seconds}-C{number + 1}.mov"
        if not short.exists():
            shot = replace(
                ordinary_shot(number, (640, 480)),
                rate=Fraction(25 + 5 * (number % 2)),
                exposure_s=1 / 60,
                noise=1.5,
                crf=23,
            )
            render(shot, make_log(0, 40 + rest_s), short)
        clips.append(long if long.exists() else lengthened(short, long, stretches))
    return clips, folder / f"{seconds}.csv"


def with_sound(clips, seconds):
    room, targets = room_sound(0, seconds + 20), [clip.with_suffix(".mp4") for clip in clips]
    for number, (clip, target) in enumerate(zip(clips, targets, strict=True)):
        if not target.exists():
            record(room, clip, target, 1 + 2.3 * number, seed=number)
    return targets


def time_ours(clips, options, out, verdicts):
    """Seconds, and peak memory in MB."""
    started_s = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("rig"), "sync", *clips, *options, "--out", out],
        stdout=subprocess.DEVNULL,
    )
    usage = os.wait4(process.pid, 0)[2]
    elapsed_s = time.perf_counter() - started_s
    assert {clip["verdict"] for clip in json.loads((out / "sync.json").read_text())["clips"]} == verdicts
    return elapsed_s, usage.ru_maxrss / 1e3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the clips are made, and kept for the next run")
    parser.add_argument("--peer-python", help="the Python of the peer's environment")
    parser.add_argument("--seconds", type=int, nargs="+", default=[110])
    options = parser.parse_args()
    for seconds in options.seconds:
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's.
            clips, flashes = pool.submit(make_take, options.folder, seconds).result()
            sounding = pool.submit(with_sound, clips, seconds).result()
        jobs = [
            ("light", clips, ["--flashes", flashes], {"pass"}, PEER),
            ("sound", sounding, ["--sound"], {"pass", "coarse"}, PEER_BY_SOUND),
        ]
        for name, files, words, verdicts, peer in jobs:
            runs = [time_ours(files, words, options.folder / "out", verdicts) for _ in range(7)]
            ours_s = statistics.median(elapsed_s for elapsed_s, _ in runs)
            print(f"five {seconds} s clips by {name}: rig sync {ours_s:.2f} s, {max(mb for _, mb in runs):.0f} MB")
            if options.peer_python:
                command = [options.peer_python, "-c", peer, *files]
                peer_s = min(float(subprocess.check_output(command, text=True).split()[-1]) for _ in range(2))
                print(f"  the peer's detection: {peer_s:.1f} s, {peer_s / ours_s:.1f} times as long")
