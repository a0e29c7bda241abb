"""The player in Chromium, on five VGA views and a 1080p endoscope: python -m tests.benchmarks.player FOLDER"""

import argparse
import random
import statistics
import time
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import av
import cv2

from rig.capture.offload.ingest import Ingested, describe_clip
from rig.dataset import open_study
from rig.media.clip import Clip
from rig.media.writer import VideoWriter
from rig.study.store import open_store
from rig.sync.evidence import Anchor, Evidence
from rig.sync.timing.frame_clock import FrameClock
from tests.benchmarks.dataset import CANON, bench_picture
from tests.benchmarks.interface import fill
from tests.support import studies
from tests.support.browsers import open_browser, serving, text_of, until, wait_for_frame
from tests.support.running import new_study

VIEWS = [
    *(studies.Filming(f"C{n}", CANON, rate=Fraction(30), size=(640, 480), start_s=-1 - 0.11 * n) for n in range(1, 6)),
    studies.Filming("endo", studies.MJPEG, ".mkv", Fraction(25), (1920, 1080)),
]
# Does something, and gives the milliseconds until the caption has changed and the next refresh has come.
TIMED = """
const [action, argument, done] = arguments, now = document.querySelector("#now"), before = now.textContent;
const startMs = performance.now(), strip = document.querySelector(".strip"), box = strip.getBoundingClientRect();
new MutationObserver((_, observer) => {
  if (now.textContent === before) return;
  observer.disconnect();
  requestAnimationFrame(() => done(performance.now() - startMs));
}).observe(now, { childList: true });
strip.setPointerCapture = () => {};
if (action === "key") document.body.dispatchEvent(new KeyboardEvent("keydown", { key: argument, bubbles: true }));
else strip.dispatchEvent(new PointerEvent("pointerdown", { clientX: box.left + argument * box.width }));
"""
PLAYED = """
const done = arguments[0], now = document.querySelector("#now"), frame = () => Number(now.textContent.split(" ")[1]);
const toggle = () => document.body.dispatchEvent(new KeyboardEvent("keydown", { key: " ", bubbles: true }));
const first = frame();
let shown = 0;
new MutationObserver(() => shown++).observe(now, { childList: true });
toggle();
setTimeout(() => { toggle(); done([shown / 5, (frame() - first) / 25 / 5]); }, 5000);
"""


def looped(folder, view, stream, cue_s, seconds, _paint):
    """Two seconds are rendered, and their packets repeated."""
    short, path = folder / f"short{view.suffix}", folder / f"{view.name}{view.suffix}"
    with VideoWriter(short, *view.size, view.rate, view.encoding) as writer:
        for tick in range(2 * int(view.rate)):
            rgb = cv2.resize(cv2.cvtColor(bench_picture(tick), cv2.COLOR_YUV2RGB_I420), view.size)
            writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420))
    with av.open(str(short)) as source, av.open(str(path), "w") as target:
        copy = target.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]
        for number in range(int((seconds + 3) * view.rate)):
            packet = av.Packet(packets[number % len(packets)][0])
            packet.stream, packet.time_base, packet.is_keyframe = copy, 1 / view.rate, packets[number % len(packets)][1]
            packet.pts = packet.dts = number
            target.mux(packet)
    short.unlink()
    clip = Clip.open(path)
    anchors = [Anchor(at_s, cue_s + view.start_s, 1e-4, 5e-4) for at_s in range(0, seconds + 30, 30)]
    evidence = Evidence(path, clip.pts_s, FrameClock(clip.pts_s, float(1 / view.rate)), anchors)
    return Ingested(describe_clip(stream, clip).stream, path, evidence)


def measure(root):
    with serving(root) as address, open_browser("chromium", (1600, 1000)) as browser:
        browser.get(address)
        started_s = time.perf_counter()
        browser.get(f"{address}take?take={open_study(root).takes()[0].manifest.take_id}")
        wait_for_frame(browser, 0)
        print(f"  first picture: {time.perf_counter() - started_s:.2f} s")
        jobs = {
            "jump": lambda: ("jump", random.uniform(0.2, 0.7)),
            "step forward": lambda: ("key", "ArrowRight"),
            "step back": lambda: ("key", "ArrowLeft"),
        }
        for name, job in jobs.items():
            times_ms = []
            for _ in range(40):
                times_ms.append(browser.execute_async_script(TIMED, *job()))
                time.sleep(0.1)
            print(f"  {name}: {statistics.median(times_ms):.0f} ms median, {max(times_ms):.0f} ms worst")
        print(
            "  playing: {:.1f} pictures a second, at {:.2f} times real time".format(
                *browser.execute_async_script(PLAYED)
            )
        )


def measure_list(root):
    with serving(root) as address, open_browser("chromium", (1600, 1000)) as browser:
        for load in ("first", "second"):
            started_s = time.perf_counter()
            browser.get(address)
            count = until(browser, lambda: text_of(browser, "[role=status]"))
            print(f"the list, {load} load: {count} in {time.perf_counter() - started_s:.2f} s")
        started_s = time.perf_counter()
        browser.find_element("css selector", "[type=search]").send_keys("P507")
        print(f"  typing a search: {text_of(browser, '[role=status]')} in {time.perf_counter() - started_s:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the studies are made, and kept for the next run")
    parser.add_argument("--seconds", type=int, nargs="*", default=[110, 1200])
    options = parser.parse_args()
    random.seed(0)
    for seconds in options.seconds:
        if not (root := options.folder / str(seconds)).exists():
            with open_store(new_study(root)) as store, patch.object(studies, "_ingested", looped):
                studies.seat(store)
                studies.film(store, seconds, VIEWS)
        print(f"a take of {seconds} s")
        measure(root)
    if not (root := options.folder / "list").exists():
        fill(new_study(root), 520)
    measure_list(root)
