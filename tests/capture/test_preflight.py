import asyncio
import errno
from contextlib import closing

from rig.capture.concurrency import in_background
from rig.capture.controller import Controller
from rig.capture.station import Station
from rig.capture.workers import Workers
from rig.sim.simulator import simulate
from tests.support import records


def test_a_failure_in_mid_take_stops_every_source_and_leaves_no_task(store, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    async def record(station):
        controller = Controller(store, station, workers)
        async with in_background(controller.run(), station.keep_watch()):
            await station.wait_until_tried()
            tasks = asyncio.all_tasks()
            controller.start_take(None, None, False, "tester")
            await controller.wait_until_idle()
            await asyncio.sleep(2.5)  # Longer than a lost source waits to be reopened.
            assert asyncio.all_tasks() <= tasks
        return controller.failure

    monkeypatch.setattr("rig.capture.take.recording.check_disk_space", fail)
    records.seat(store)
    with (
        simulate(tmp_path / "sim", cameras=0) as simulator,
        closing(Station(simulator.config, store.protocol.recording, tmp_path)) as station,
        closing(Workers()) as workers,
    ):
        assert "Check the disk" in str(asyncio.run(record(station)))
        assert station.sources[0].driver.status.state == "idle"
    (take,) = store.takes.values()
    assert (take.status, take.streams[0].state, list(store.root.rglob("incoming-*"))) == ("incomplete", "saved", [])
