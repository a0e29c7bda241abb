"""What every kind of source must do. A new kind is tested here as soon as the simulator's rig has one."""

import time
from contextlib import closing

import pytest

from rig.devices.kind import Host
from rig.devices.kinds import KINDS
from rig.devices.source import CardListings, CollectOrder, TakeOrder, Transfer
from rig.errors import DeviceError
from rig.media.clip import Clip
from rig.sim.faults import faults_of, set_fault
from rig.sim.simulator import simulate
from rig.study.disk import sha256_of
from tests.support.running import wait_for


@pytest.fixture
def simulator(tmp_path):
    with simulate(tmp_path / "sim", cameras=1, hand_started=1) as simulator:
        yield simulator


@pytest.fixture(params=KINDS)
def open_source(request, simulator, tmp_path):
    config = next(source for source in simulator.config.sources if source.kind == request.param)
    return lambda: closing(KINDS[config.kind].open(config, Host(tmp_path / "work")))


def begin(source, folder, seconds=60):
    assert [check for check in source.check(is_thorough=False) if check.level == "failure"] == []
    contents = source.arm(TakeOrder("0123abcd", folder, time.monotonic() + seconds, latency_s=0.2))
    source.start(time.monotonic() + 0.05)
    return contents


def footage_of(source, folder, contents):
    return source.collect(CollectOrder(source.stream(), 0, folder, folder.parent, CardListings(contents)))


def is_filming(source):
    source.poll()
    return source.status.is_filming_for_rig


def test_a_take_gives_its_video_or_says_that_it_awaits_import(open_source, tmp_path):
    with open_source() as source:
        stream = source.stream()
        assert (stream.view, stream.delivery, stream.serial) == (source.name, source.delivery, source.serial)
        assert source.recorded(stream) and not source.recorded(stream.changed(view="other", serial="other"))
        contents = begin(source, tmp_path / "take")
        assert (contents is None) == (source.card is None)
        assert (is_filming(source), source.alerts(1)) == (stream.state == "pending", [])
        filming_s = time.monotonic()
        time.sleep(0.5)
        stop_s = time.monotonic()
        for _ in range(2):
            source.stop(stop_s)
        assert not is_filming(source)
        footage = footage_of(source, tmp_path / "take", contents)
        assert len(footage) == (stream.state == "pending")
        assert all(Clip.open(one.video).duration_s >= stop_s - filming_s for one in footage)
        if source.card:
            assert source.card.sha256_of(footage[0].card, Transfer()) == sha256_of(footage[0].video)
            source.card.remove(source.card.find(footage[0].card, CardListings(contents)))
            assert source.card.added_clips(CardListings(contents)) == []


def test_a_take_outlives_its_driver_and_the_next_one_ends_it(open_source, tmp_path):
    with open_source() as first:
        contents = begin(first, tmp_path / "take")
    with open_source() as second:
        records = second.delivery != "import"
        assert is_filming(second) == records
        second.stop(time.monotonic())
        assert not is_filming(second)
        assert len(footage_of(second, tmp_path / "take", contents)) == records
    first.stop(time.monotonic())  # Only so that this process reaps its child.
    first.close()


def test_it_stops_by_itself_at_the_deadline(open_source, tmp_path):
    with open_source() as first:
        begin(first, tmp_path / "take", seconds=3)
    with open_source() as second:
        wait_for(lambda: not is_filming(second))
    first.stop(time.monotonic())
    first.close()


def test_it_previews_or_says_why_not_and_is_away_when_unplugged(open_source, simulator):
    with open_source() as source:
        assert {check.device for check in source.check(is_thorough=True)} == {source.name}
        if "unplugged" not in faults_of(source.name):
            with pytest.raises(DeviceError, match="own screen"):
                source.preview()
            return
        assert source.preview().std() > 10
        set_fault(simulator.world.folder, source.name, "unplugged", True)
        wait_for(lambda: source.poll() or not source.status.is_at_hand)
        assert source.status.detail.endswith(".")
        assert "failure" in [check.level for check in source.check(is_thorough=True)]
        source.stop(time.monotonic())
        set_fault(simulator.world.folder, source.name, "unplugged", False)
        wait_for(lambda: all(check.level == "ok" for check in source.check(is_thorough=True)))
