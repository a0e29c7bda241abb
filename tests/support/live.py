"""One live source through its real driver, without a daemon."""

import time
from contextlib import closing

from rig.capture.offload.ingest import IngestOrder, ingest
from rig.devices.kind import Host
from rig.devices.live.config import LiveConfig
from rig.devices.live.source import LiveSource
from rig.devices.source import CollectOrder, TakeOrder


def live_source(folder, source, **keys):
    return closing(LiveSource(LiveConfig(name="cam", source=str(source), **keys), Host(folder / "work")))


def start(source, folder, latency_s=0.0):
    source.arm(TakeOrder("take", folder / "incoming", time.monotonic() + 120, latency_s=latency_s))
    source.start(time.monotonic())


def collect(source, folder, flashes=None):
    order = CollectOrder(source.stream(), 0, folder / "incoming", folder)
    return [
        ingest(order.stream, footage, IngestOrder(order.folder, flashes=flashes)) for footage in source.collect(order)
    ]
