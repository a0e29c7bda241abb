import asyncio
import time
from types import SimpleNamespace

import pytest

from rig.capture.preflight import quick_checks
from rig.capture.station import Station
from rig.devices.config import RigConfig


@pytest.mark.parametrize(
    ("resolution_s", "needs_sync", "fails"), [(0.0156, True, True), (0.0156, False, False), (1e-7, True, False)]
)
def test_a_clock_that_is_too_coarse_for_sync_fails(store, monkeypatch, resolution_s, needs_sync, fails):
    monkeypatch.setattr(time, "get_clock_info", lambda _: SimpleNamespace(resolution=resolution_s))
    store.protocol = store.protocol.changed(recording=store.protocol.recording.changed(sync=needs_sync))
    config = RigConfig(endoscope={"source": "unused", "driver": "stream"})
    checks = asyncio.run(quick_checks(Station(config, store.protocol.recording, store.root), store))
    assert any(check.subject == "clock" and check.level == "failure" for check in checks) == fails
