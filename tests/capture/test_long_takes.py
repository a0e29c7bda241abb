"""A long take on a rig that knows nothing of its cameras' clocks."""

import time

import pytest

from tests.support.running import read_rows, running_rig


@pytest.mark.slow
@pytest.mark.timeout(500)
def test_a_long_first_take_passes_and_tells_a_lost_frame_and_teaches_the_rates(tmp_path):
    with running_rig(tmp_path, "--cameras", "2") as rig:
        rig.seat()
        rig.job("start-take")
        rig.fault("C2", "lost-frame")
        time.sleep(200)
        take = rig.stop()
        events = [row["event"] for row in read_rows(rig.study / take.folder / "events.csv")]
        assert events[-3:] == ["stop", "closing_burst", "burst"]
        assert {stream.name: (stream.sync.reason or "")[:12] for stream in take.streams} == {
            "C1": "",
            "C2": "1 frame lost",
            "endo": "",
        }
        assert take.streams[0].serial in (rig.study / "rates.json").read_text()
