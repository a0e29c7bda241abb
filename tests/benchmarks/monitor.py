"""How late the monitor shows a live camera, idle and in a take: python -m tests.benchmarks.monitor"""

import statistics
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2

from tests.support.browsers import caption_and_pictures, open_browser, text_of
from tests.support.records import NO_SYNC
from tests.support.running import running_rig
from tests.support.studies import picture_of_time, time_shown

FPS, SIZE, CYCLE_S = 30, (1280, 720), 50


class ClockCamera(BaseHTTPRequestHandler):
    """MJPEG over HTTP. Each picture shows when it was made."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            while True:
                time.sleep(-time.monotonic() % (1 / FPS))
                picture = cv2.cvtColor(picture_of_time(time.monotonic() % CYCLE_S, SIZE), cv2.COLOR_YUV2BGR_I420)
                jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")

    def log_message(self, *_):
        pass


def report(name, browser):
    """The age is that of the picture on the screen at a random moment, so it includes the wait for the next."""
    time.sleep(4)
    ages_s = []
    for _ in range(30):
        picture = caption_and_pictures(browser)[1][0]
        ages_s.append((time.monotonic() - time_shown(picture)) % CYCLE_S)
        time.sleep(0.21)
    rate = text_of(browser, "figcaption span")
    print(f"{name}: {rate}, {1e3 * statistics.median(ages_s):.0f} ms old (median), {1e3 * max(ages_s):.0f} ms at worst")


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), ClockCamera) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cameras = "".join(
            f'[[cameras]]\nname = "{name}"\nkind = "live"\nsource = "http://127.0.0.1:{server.server_port}/{name}"\n'
            for name in ("left", "right")
        )
        with (
            running_rig(
                Path(folder), "--cameras", "0", edit=NO_SYNC, edit_rig=lambda _: f"simulated = true\n{cameras}"
            ) as rig,
            open_browser("chromium") as browser,
        ):
            browser.get(f"{rig.call('web-address')}monitor")
            report("idle", browser)
            rig.seat()
            rig.job("start-take")
            report("in a take", browser)
            print("dropped frames:", [stream.drops for stream in rig.stop().streams])
