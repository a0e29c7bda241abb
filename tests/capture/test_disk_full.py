"""On a real file system that fills up, where the tests may mount one."""

import shutil
import subprocess

import pytest

from tests.support.running import running_rig, stream_of


@pytest.fixture
def small_disk(tmp_path):
    (tmp_path / "study").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=2200m", "tmpfs", tmp_path / "study"], capture_output=True
        ).returncode
    ):
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path / "study"
    subprocess.run(["umount", "--lazy", tmp_path / "study"], check=True)


def test_a_disk_that_fills_in_mid_take_loses_nothing_recorded(small_disk):
    with running_rig(small_disk.parent, "--cameras", 1) as rig:
        rig.seat()
        rig.call("override", device="host", reason="A small disk.")
        rig.job("start-take")
        subprocess.run(
            ["mount", "-o", f"remount,size={shutil.disk_usage(small_disk).used + 2**20}", small_disk], check=True
        )
        with (small_disk / ".ballast").open("wb", buffering=0) as ballast, pytest.raises(OSError, match="No space"):
            while True:
                ballast.write(bytes(4096))
        rig.until(lambda now: {"host", "endo"} <= {alert["device"] for alert in now["alerts"]})
        rig.call("mark", note="kept")
        take = rig.stop()
        assert (take.status, stream_of(take, "C1").state) == ("incomplete", "pending")

        subprocess.run(["mount", "-o", "remount,size=2200m", small_disk], check=True)
        rig.job("collect")
        take = rig.take()
        assert stream_of(take, "C1").sync.verdict == "pass"
        assert stream_of(take, "endo").frames > 2 * 25
        assert "kept" in (rig.study / take.folder / "events.csv").read_text()
        assert rig.cli("verify", rig.study).returncode == 0
