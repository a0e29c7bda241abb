import asyncio
import errno
from contextlib import closing

from rig.capture.concurrency import in_background
from rig.capture.controller import Controller
from rig.capture.station import Station
from rig.capture.workers import Workers
from rig.sim.simulator import simulate
from rig.study.store import open_store
from tests.support import records
from tests.support.running import new_study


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


def test_a_suspension_counts_towards_the_take_and_is_named_as_the_cause(tmp_path, monkeypatch):
    suspended_s = 0.0
    monkeypatch.setattr("rig.capture.take.suspension.suspended_since_boot_s", lambda: suspended_s)

    async def record(station):
        nonlocal suspended_s
        with closing(Workers()) as workers:
            controller = Controller(store, station, workers)
            async with in_background(controller.run(), station.keep_watch()):
                await station.wait_until_tried()
                controller.start_take(None, None, False, "tester")
                while controller.phase != "recording":
                    assert controller.failure is None
                    await asyncio.sleep(0.05)
                suspended_s = 30.0
                controller.stop_take(collect_later=False)
                await controller.wait_until_idle()

    with (
        open_store(new_study(tmp_path / "study")) as store,
        simulate(tmp_path / "simulator", cameras=1, endoscope=False) as simulator,
        closing(Station(simulator.config, store.protocol.recording, tmp_path)) as station,
    ):
        records.seat(store)
        asyncio.run(record(station))
    (take,) = store.takes.values()
    assert take.stop_s - take.cue_s > 30 and take.streams[0].sync.verdict != "pass"
    assert all("suspended" in complaint for complaint in take.complaints) and len(take.complaints) == 2
