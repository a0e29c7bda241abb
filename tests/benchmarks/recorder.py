"""A long 1080p take through the daemon, beside one `ffmpeg -c copy` per source: python -m tests.benchmarks.recorder"""

import argparse
import itertools
import multiprocessing
import socket
import subprocess
import tempfile
import threading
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

ENCODINGS = {
    "h264": ("libx264", "yuv420p", {"preset": "veryfast", "b": "8M", "bf": "0"}),
    "mjpeg": ("mjpeg", "yuvj420p", {"qmin": "5", "qmax": "5"}),
    "uncompressed": ("rawvideo", "yuyv422", {}),
}


def write_loop(path, codec, fps):
    """Two seconds of a panning texture, with one keyframe."""
    name, pixel_format, options = ENCODINGS[codec]
    random = np.random.default_rng(0)
    texture = cv2.resize(random.integers(40, 220, (75, 145, 3), np.uint8), (2320, 1200), interpolation=cv2.INTER_CUBIC)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(name, fps, options, width=1920, height=1080, pix_fmt=pixel_format)
        for number in range(2 * fps):
            grain = random.normal(0, 2, (1080, 1920, 1))
            picture = np.clip(texture[number : number + 1080, 3 * number :][:, :1920] + grain, 0, 255)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8), "rgb24")))
        file.mux(stream.encode())


def play(link, loop, fps):
    """Like a camera: frames on its own clock, and lost if the reader falls a second behind."""
    with suppress(OSError, av.FFmpegError), link, av.open(str(loop)) as file:
        # A NUT reader keeps a table that grows with every frame, which a capture driver does not.
        output = av.open(f"pipe:{link.fileno()}", "w", "matroska", container_options=CRASH_SAFE_MATROSKA)
        stream = output.add_stream_from_template(file.streams.video[0])
        stream.cctx.codec_tag = file.streams.video[0].cctx.codec_tag  # It names the layout of raw video.
        frames = [(bytes(packet), packet.is_keyframe) for packet in file.demux() if packet.size]
        started_s = time.monotonic()
        for number, (data, is_keyframe) in enumerate(itertools.cycle(frames)):
            early_s = started_s + number / fps - time.monotonic()
            time.sleep(max(0, early_s))
            if early_s > -1:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, fps), is_keyframe
                packet.pts = packet.dts = number
                output.mux(packet)


def serve(listener, loop, fps):
    while True:
        threading.Thread(target=play, args=(listener.accept()[0], loop, fps)).start()


def load_of(groups, minutes):
    """Each group of processes' share of a core, and its memory at each tenth. Shared pages count once."""

    def cpu_s(processes):
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before_s, memory_mb = {name: cpu_s(group) for name, group in groups.items()}, {name: [] for name in groups}
    for _ in range(10):
        time.sleep(6 * minutes)
        for name, group in groups.items():
            memory_mb[name].append(round(sum(process.memory_full_info().pss for process in group) / 1e6))
    for name, group in groups.items():
        print(f"{name}: {(cpu_s(group) - before_s[name]) / (60 * minutes):.1%} of a core; MB {memory_mb[name]}")


def run_peer(folder, url, sources, minutes):
    outputs = [folder / f"peer{number}.mkv" for number in range(sources)]
    command = ["ffmpeg", "-nostdin", "-loglevel", "error", "-i", url, "-c", "copy"]
    peers = [psutil.Popen([*command, output], stderr=subprocess.DEVNULL) for output in outputs]
    time.sleep(5)
    load_of({"ffmpeg": peers}, minutes)
    for peer, output in zip(peers, outputs, strict=True):
        end(peer)
        output.unlink()


def run(folder, minutes, sources, codec, fps):
    write_loop(loop := folder / "loop.mkv", codec, fps)
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener, loop, fps), daemon=True).start()
    url = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    if codec != "uncompressed":
        run_peer(folder, url, sources, min(minutes, 2))
    cameras = [
        {"name": f"view{number}", "kind": "live", "role": "endoscope", "source": url} for number in range(sources)
    ]
    (folder / "rig.toml").write_text(rig_to_toml(RigConfig(simulated=True, cameras=cameras)))
    rig = RunningRig(new_study(folder / "study", "laparoscopy"), folder)
    rig.start_daemon()
    rig.seat("patient")
    rig.job("start-take")
    tui = start_tui(rig.study)
    daemon = psutil.Process(rig.daemon.pid)
    recorders = [child for child in daemon.children() if "recorder" in " ".join(child.cmdline())]
    others = [child for child in daemon.children() if child not in recorders]
    load_of({"recorders": recorders, "daemon and idle workers": [daemon, *others]}, minutes)
    assert tui.poll() is None
    for stream in rig.stop().streams:
        print(f"{stream.codec}: {stream.frames} frames, {stream.size_bytes / 1e9:.1f} GB, {stream.drops} dropped")
    end(tui)
    end(rig.daemon)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--sources", type=int, default=6)
    parser.add_argument("--codec", choices=ENCODINGS, default="h264")
    parser.add_argument("--fps", type=int, default=30)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
