"""MediaMTX on loopback, and network cameras that publish to it."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np

from rig.media.clip import Clip
from tests.support.running import wait_for

PASSWORD = "s3cret-w0rd"
WIDTH_PX, HEIGHT_PX = 512, 288
_EXPOSURE_S = 1 / 100
# Each picture shows its number in black and white squares, so that the truth does not rest on any timestamp.
_NUMBER_BITS, _BIT_PX = 16, 16


class RtspServer:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        settings = {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "lab", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
            ],
            "paths": {"all_others": {}},
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False),
        }
        self._settings_file = folder / "mediamtx.yml"
        self._settings_file.write_text(json.dumps(settings))  # JSON is YAML.
        self.start()

    def url(self, path, password=PASSWORD):
        return f"rtsp://lab:{password}@127.0.0.1:{self._port}/{path}"

    def start(self):
        self._process = subprocess.Popen(["mediamtx", self._settings_file], stdout=subprocess.DEVNULL)
        wait_for(self._is_listening)

    def close(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


@dataclass(frozen=True)
class CameraModel:
    fps: Fraction
    keyframe_interval_s: float
    latency_s: float
    drift: float = 0.0
    b_frames: int = 0


def scene_from(video, count=90):
    with av.open(str(video)) as file:
        frames = itertools.islice(file.decode(video=0), count)
        return [frame.to_ndarray(width=WIDTH_PX, height=HEIGHT_PX, format="rgb24") for frame in frames]


def panning_texture(seed, count=90):
    cells = np.random.default_rng(seed).integers(40, 200, (20, 40, 3), np.uint8)
    texture = cv2.resize(cells, (WIDTH_PX + count, HEIGHT_PX), interpolation=cv2.INTER_CUBIC)
    return [texture[:, left : left + WIDTH_PX] for left in range(count)]


class NetworkCamera:
    """Films a scene, played to and fro, with the simulated rig's LED added. It reconnects as a real one would."""

    def __init__(self, url, model, scene, world, led_px):
        self._url, self._model, self._scene, self._world, self._led_px = url, model, scene, world, led_px
        self._first_s, self._period_s = time.monotonic(), (1 + model.drift) / float(model.fps)
        self._closing, self.is_publishing = threading.Event(), False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        wait_for(lambda: self.is_publishing)

    def close(self):
        self._closing.set()
        self._thread.join()

    def true_times_s(self, video):
        """The middle of each stored picture's exposure."""
        centres = _BIT_PX // 2 + _BIT_PX * np.arange(_NUMBER_BITS)
        bits = [picture.planes()[0][-_BIT_PX // 2, centres] > 128 for _, picture in Clip.open(video).pictures()]
        return self._first_s + self._period_s * (np.array(bits) @ 2 ** np.arange(_NUMBER_BITS))

    def _run(self):
        while not self._closing.wait(0.2):
            with suppress(av.FFmpegError, OSError):
                self._publish()
            self.is_publishing = False

    def _publish(self):
        model = self._model
        x264 = {"preset": "superfast", "tune": "zerolatency", "crf": "23", "sc_threshold": "0", "threads": "1"}
        x264 |= {"g": str(round(model.keyframe_interval_s * model.fps)), "bf": str(model.b_frames)}
        with av.open(self._url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream("libx264", model.fps, x264, width=WIDTH_PX, height=HEIGHT_PX)
            first = int((time.monotonic() - self._first_s) / self._period_s)
            for number in itertools.count(first):
                middle_s = self._first_s + number * self._period_s
                if self._closing.wait(middle_s + model.latency_s - time.monotonic()):
                    return
                frame = av.VideoFrame.from_ndarray(self._picture(number, middle_s), "rgb24")
                frame.pts, frame.time_base = number - first, 1 / model.fps
                packets = stream.encode(frame)
                output.mux(packets)
                self.is_publishing = self.is_publishing or bool(packets)

    def _picture(self, number, middle_s):
        last = len(self._scene) - 1
        picture = self._scene[abs(number % (2 * last) - last)].copy()
        lit_share = self._world.lit_share(middle_s - _EXPOSURE_S / 2, middle_s + _EXPOSURE_S / 2)
        left, top = self._led_px[0] - 12, self._led_px[1] - 12
        region = picture[top : top + 25, left : left + 25]
        lens = np.exp(-((np.hypot(*np.ogrid[-12:13, -12:13]) / 4) ** 4))[..., None]
        light = (region / 255) ** 2.2 * (1 - lens) + lens * (0.02 + 0.9 * lit_share) * np.array([1, 0.2, 0.12])
        region[:] = 255 * light ** (1 / 2.2)
        bits = (number >> np.arange(_NUMBER_BITS)) & 1
        picture[-_BIT_PX:, : _NUMBER_BITS * _BIT_PX] = (255 * bits).repeat(_BIT_PX)[:, None]
        return picture
