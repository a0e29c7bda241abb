"""A long 1080p take through the daemon, with a TUI attached: python -m tests.benchmarks.recorder"""

import argparse
import multiprocessing
import socket
import tempfile
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import psutil

from rig.devices.config import RigConfig, rig_to_toml
from rig.media.live_recording import CRASH_SAFE_MATROSKA
from tests.support.running import RunningRig, end, new_study, start_tui


def pictures(count):
    random = np.random.default_rng(0)
    texture = cv2.resize(random.integers(40, 220, (70, 130, 3), np.uint8), (2080, 1120), interpolation=cv2.INTER_CUBIC)
    for number in range(count):
        grain = random.normal(0, 2, (1080, 1920, 1))
        yield np.clip(texture[number : number + 1080, 3 * number :][:, :1920] + grain, 0, 255).astype(np.uint8)


def serve(listener, fps, is_raw):
    """Like a capture device: frames on its own clock, and lost if the reader falls a second behind."""
    if is_raw:
        frames = [cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUY2).tobytes() for picture in pictures(25)]
    else:
        frames = [
            cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes() for picture in pictures(25)
        ]
    while True:
        with suppress(OSError, av.FFmpegError), listener.accept()[0] as link:
            # A NUT reader keeps a table that grows with every frame, which a capture driver does not.
            output = av.open(f"pipe:{link.fileno()}", "w", "matroska", container_options=CRASH_SAFE_MATROSKA)
            stream = output.add_stream("rawvideo" if is_raw else "mjpeg", fps, width=1920, height=1080)
            stream.pix_fmt = "yuyv422" if is_raw else "yuvj420p"
            started_s = time.monotonic()
            for number in range(2**31):
                early_s = started_s + number / fps - time.monotonic()
                time.sleep(max(0, early_s))
                if early_s > -1:
                    packet = av.Packet(frames[abs(number % 48 - 24)])
                    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, fps), True
                    packet.pts = packet.dts = number
                    output.mux(packet)


def run(folder, minutes, uncompressed):
    fps, listener = 25 if uncompressed else 60, socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener, fps, uncompressed), daemon=True).start()
    source = dict(source=f"tcp://127.0.0.1:{listener.getsockname()[1]}", driver="stream", width=1920, height=1080)
    (folder / "rig.toml").write_text(rig_to_toml(RigConfig(simulated=True, endoscope=source)))
    rig = RunningRig(new_study(folder / "study", "laparoscopy"), folder)
    rig.start_daemon()
    rig.seat("patient")
    time.sleep(5)
    rig.job("start-take")
    tui = start_tui(rig.study)
    recorder = next(one for one in psutil.Process(rig.daemon.pid).children() if "recorder" in " ".join(one.cmdline()))
    cpu_s, memory_mib = sum(recorder.cpu_times()[:2]), []
    for _ in range(10):
        time.sleep(6 * minutes)
        memory_mib.append(round(recorder.memory_info().rss / 2**20))
    share = (sum(recorder.cpu_times()[:2]) - cpu_s) / (60 * minutes)
    assert tui.poll() is None
    (stream,) = rig.stop().streams
    print(
        f"1080p{fps}, stored as {stream.codec}: {stream.frames} frames, {stream.size_bytes / 1e9:.1f} GB, "
        f"{stream.drops} dropped"
    )
    print(f"recorder: {share:.1%} of a core; MiB at each tenth {memory_mib}")
    end(tui)
    end(rig.daemon)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--uncompressed", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
