"""The researcher's side beside sha256sum, OpenCV, PyAV and ffmpeg: python -m tests.benchmarks.dataset FOLDER"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from rig.dataset import open_study
from rig.media.writer import BRISK, Encoding
from rig.sim.bench import Renderer
from rig.sim.optics import camera_view
from rig.study.store import open_store
from tests.support import studies
from tests.support.running import new_study, read_rows

# As the A2500 is thought to film: 10 Mbit/s, baseline, full range, a keyframe every half second.
CANON = Encoding(pixel_format="yuvj420p", options={"preset": "superfast", "profile": "baseline", "b": "10M", "g": "15"})
X264 = "-c:v libx264 -preset veryfast -crf 18 -g 50 -threads 1 -an -movflags faststart"
FILTERS = ["-vf", "fps=25,scale=out_range=tv,format=yuv420p", "-color_range", "tv"]


@cache
def bench_picture(tick):
    renderer = _renderer()
    return renderer.i420(renderer.rgb(tick / 30, 0))


@cache
def _renderer():
    return Renderer(camera_view(1, 5, np.random.default_rng(0)), 0)


def paint(time_s, _size):
    return bench_picture(abs(round(time_s * 30) % 400 - 200))


def make_study(root, seconds):
    views = [
        studies.Filming(f"C{n}", CANON, size=(640, 480), start_s=-4 - 0.013 * n, end_s=seconds + 4) for n in range(1, 6)
    ]
    with open_store(new_study(root)) as store:
        studies.seat(store)
        take = studies.film(store, seconds, views, paint)
    edges_s = np.cumsum(np.random.default_rng(0).uniform(0.5, 4, seconds))
    edges_s = edges_s[edges_s < seconds]
    rows = (
        f"I{1 + n % 5},{start_s},{end_s}\n"
        for n, (start_s, end_s) in enumerate(zip(edges_s, edges_s[1:], strict=False))
    )
    (table := root.with_name(f"{take.stem}.csv")).write_text("label,start,end\n" + "".join(rows))
    rig("labels", "import", table, "--study", root)


def rig(*arguments):
    subprocess.run([sys.executable, "-m", "rig", *map(str, arguments)], check=True, capture_output=True)


def timed(job):
    started_s = time.perf_counter()
    job()
    return time.perf_counter() - started_s


def compare(name, ours, theirs, count=3):
    """The best of a few runs each, in turns, since a machine's speed wanders."""
    ours_s, theirs_s = np.min([(timed(ours), timed(theirs)) for _ in range(count)], axis=0)
    print(f"| {name} | {ours_s:.2f} s | {theirs_s:.2f} s | {theirs_s / ours_s:.2f} |", flush=True)


def ffmpeg_on_all_cores(commands):
    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        list(
            pool.map(
                lambda words: subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True), commands
            )
        )


def run(folder, seconds):
    root, out = folder / f"study-{seconds}", folder / "out"
    if not root.exists():
        make_study(root, seconds)
    (take,) = open_study(root).takes()
    views = list(take.views.values())
    sources = {view.name: (view.segments[0].video, -float(view.times_s[0])) for view in views}
    instants_s = np.random.default_rng(1).uniform(0, seconds, 60)

    def seek_with_opencv():
        captures = [cv2.VideoCapture(str(view.segments[0].video)) for view in views]
        for frames in np.transpose([view.nearest(instants_s)[0] for view in views]):
            for capture, frame in zip(captures, frames.tolist(), strict=True):
                capture.set(cv2.CAP_PROP_POS_FRAMES, frame)
                assert capture.read()[0]

    def decode_with_pyav(count):
        for view in views[:count]:
            with av.open(view.segments[0].video) as container:
                first = int(view.nearest(np.zeros(1))[0][0])
                container.seek(int(view.segments[0].pts_s[first] * av.time_base))
                for frame, _ in zip(container.decode(video=0), range(take.frame_count(view.fps)), strict=False):
                    frame.to_ndarray(format="rgb24")

    def read_ours(count):
        for _ in take.instants(views[0].fps, views=list(take.views)[:count]):
            pass

    def export(kind):
        shutil.rmtree(out, ignore_errors=True)
        rig("export", kind, "--study", root, "--out", out)

    def cut(name, start_s, end_s, target, *options):
        video, cue_s = sources[name]
        source = ["-threads", 1, "-ss", cue_s + start_s, "-t", end_s - start_s, "-i", video]
        return [*source, *FILTERS, *X264.split(), *options, out / target]

    def clips_with_ffmpeg(run_all):
        spans = [(row["view"], float(row["start_s"]), float(row["end_s"])) for row in read_rows(out / "clips.csv")]
        run_all([cut(*span, f"{n}.mp4", "-x264-params", BRISK["x264-params"]) for n, span in enumerate(spans)])

    def one_after_another(commands):
        for words in commands:  # Each with ffmpeg's own threads.
            ffmpeg_on_all_cores([[word for n, word in enumerate(words) if "-threads" not in (word, words[n - 1])]])

    print("| Job | Ours | Theirs | Ratio |")
    check = ["sha256sum", "-c", "--quiet", "SHA256SUMS"]
    compare(
        "verify; sha256sum -c", lambda: rig("verify", root), lambda: subprocess.run(check, cwd=take.folder, check=True)
    )
    compare("60 random instants; OpenCV", lambda: [take.at(time_s) for time_s in instants_s], seek_with_opencv)
    for count in (5, 1):
        compare(f"{count} in order; PyAV", lambda n=count: read_ours(n), lambda n=count: decode_with_pyav(n))
    aligned = [cut(name, 0, seconds, f"{name}.mp4") for name in sources]
    compare("aligned; parallel ffmpeg", lambda: export("aligned"), lambda: ffmpeg_on_all_cores(aligned))
    compare("clips; ffmpeg per clip", lambda: export("clips"), lambda: clips_with_ffmpeg(one_after_another), 2)
    compare("clips; those in parallel", lambda: export("clips"), lambda: clips_with_ffmpeg(ffmpeg_on_all_cores), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    run(**vars(parser.parse_args()))
