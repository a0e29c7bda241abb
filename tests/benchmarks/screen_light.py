"""A screen as the light, in a closed loop: python -m tests.benchmarks.screen_light

Chromium flashes on Xvfb. ffmpeg films that screen twice, and publishes to MediaMTX, from which the daemon records.
Each frame carries the moment at which it was grabbed, which is the truth. It needs all four programs.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from rig.media.clip import Clip
from tests.counterparts.rtsp_server import RtspServer
from tests.support.browsers import open_browser
from tests.support.running import read_rows, running_rig

RATES = {"left": "25", "right": "24000/1001"}
BITS, TICK_S = 16, 0.0005


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, **options))
    stack.callback(process.kill)
    return process


def filming(display, rate, url):
    """A grab's timestamp is the wall clock. It is drawn along the bottom, and then replaced by a steady count."""
    stamp = f"geq=lum='255*mod(floor(T/{TICK_S}/pow(2,X)),2)':cb=128:cr=128"
    graph = (
        f"format=yuv420p,split[a][b];[b]crop={BITS}:2,{stamp},scale=320:16:flags=neighbor[c];[a][c]overlay=0:224,"
        f"setpts=N/({rate})/TB"
    )
    return (
        *f"ffmpeg -v error -copyts -f x11grab -draw_mouse 0 -framerate {rate} -video_size 320x240".split(),
        *("-probesize", "32", "-i", f"{display}+90,130", "-vf", graph, "-fps_mode", "passthrough"),
        *f"-c:v libx264 -preset ultrafast -tune zerolatency -g 25 -crf 18 -f rtsp -rtsp_transport tcp {url}".split(),
    )


def errors_s(folder, stream):
    """Each frame's measured time less the moment of its grab."""
    measured_s = np.array([float(row["time_s"]) for row in read_rows(folder / stream.frames_file)])
    bits = [picture.planes()[0][232, 10::20] > 128 for _, picture in Clip.open(folder / stream.file).pictures()]
    grabbed_s, cycle_s = np.array(bits) @ 2 ** np.arange(BITS) * TICK_S + TICK_S / 2, 2**BITS * TICK_S
    return (measured_s + (time.time() - time.monotonic()) - grabbed_s + cycle_s / 2) % cycle_s - cycle_s / 2


def main(takes):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        screen = start(
            stack, *["Xvfb", "-displayfd", "1", "-screen", "0", "500x500x24"], stdout=subprocess.PIPE, text=True
        )
        os.environ["DISPLAY"] = display = f":{screen.stdout.readline().strip()}"
        server = stack.enter_context(closing(RtspServer(folder)))
        browser = stack.enter_context(open_browser("chromium", (500, 500), ["--kiosk", "--disable-gpu"]))
        cameras = "".join(
            f'[[cameras]]\nname = "{name}"\nkind = "live"\nsource = "{server.url(name)}"\n' for name in RATES
        )
        rig_text = f'simulated = true\nlight = "screen"\n{cameras}'
        rig = stack.enter_context(running_rig(folder, "--cameras", "0", edit_rig=lambda _: rig_text))
        browser.get(rig.call("light-address"))
        for name, rate in RATES.items():
            start(stack, *filming(display, rate, server.url(name)))
        time.sleep(3)
        rig.seat()
        rig.job("preflight")
        print(
            [
                f"{check['device']}: {check['text']}"
                for check in rig.client.status()["checks"]
                if check["subject"] == "LED"
            ]
        )
        for _ in range(takes):
            rig.job("start-take", practice=True)
            time.sleep(4)
            take = rig.stop()
            rig.call("accept")
            print([(stream.sync.verdict, stream.sync.error_bound_s, stream.sync.reason) for stream in take.streams])
            if all(stream.sync.offset_s is not None for stream in take.streams):
                left_ms, right_ms = (1e3 * np.median(errors_s(rig.study / take.folder, one)) for one in take.streams)
                print(f"  the views are {abs(left_ms - right_ms):.1f} ms apart, and {left_ms:+.1f} ms from the host")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=10)
    main(parser.parse_args().takes)
