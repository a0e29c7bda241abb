"""Collection behind slow links, from "collect" to the verdict: python -m tests.benchmarks.downloads"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from tests.support.running import running_rig

FILLER_NAL = b"\x0c"


def fatten(path, size_bytes):
    """The simulator's clips are short and thin. H.264 filler gives them the size of a real take."""
    fat = path.with_suffix(".fat")
    with av.open(str(path)) as source, av.open(str(fat), "w", "mov") as target:
        copies = {stream.index: target.add_stream_from_template(stream) for stream in source.streams}
        filler = FILLER_NAL + b"\xff" * (size_bytes // source.streams.video[0].frames) + b"\x80"
        for packet in source.demux():
            if packet.size:
                is_video = packet.stream.type == "video"
                copy = av.Packet(bytes(packet) + (len(filler).to_bytes(4) + filler) * is_video)
                copy.stream, copy.time_base = copies[packet.stream.index], packet.time_base
                copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
                target.mux(copy)
    fat.replace(path)
    return path.stat().st_size


def run(folder, cameras, clip_mb, link_mb_per_s):
    with running_rig(folder, "--cameras", cameras, "--no-endoscope", "--link-mb-per-s", link_mb_per_s) as rig:
        rig.seat()
        names = [f"C{number + 1}" for number in range(cameras)]
        old = {path for name in names for path in rig.card(name)}
        rig.job("start-take")
        for name in names:  # So that the clips' sizes are not noted before they are changed.
            rig.fault(name, "card-error")
        rig.stop(collect_later=True)
        rig.mend_all()
        with ThreadPoolExecutor(2) as pool:
            new = [path for name in names for path in rig.card(name) if path not in old]
            largest_bytes = max(pool.map(fatten, new, [int(clip_mb * 1e6)] * cameras))
        os.sync()
        started_s, last_byte_s = time.monotonic(), 0

        def watch(snapshot):
            nonlocal last_byte_s
            if any(transfer["stage"] in ("waiting", "downloading") for transfer in snapshot["transfers"]):
                last_byte_s = time.monotonic()

        rig.client.run_job("collect", watch)
        done_s = time.monotonic()
        assert rig.take().complaints == []
    link_s = largest_bytes / 1e6 / link_mb_per_s
    print(
        f"{cameras} clips of {largest_bytes / 1e6:.0f} MB: {done_s - started_s:.1f} s, "
        f"{link_s / (done_s - started_s):.0%} of the links' speed"
    )
    print(f"verdict {done_s - last_byte_s:.1f} s after the last byte")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=5)
    parser.add_argument("--clip-mb", type=float, default=165, help="110 s of VGA")
    parser.add_argument("--link-mb-per-s", type=float, default=7)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
