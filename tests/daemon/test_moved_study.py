"""A study that is renamed or copied while its daemon runs."""

import shutil

from tests.support.commands import rig as command
from tests.support.running import running_rig, wait_for


def test_a_daemon_serves_only_its_own_folder_and_only_where_it_opened_it(tmp_path):
    with running_rig(tmp_path, "--cameras", 1, "--no-endoscope") as rig:
        rig.settle()
        rig.seat()
        rig.job("start-take")
        copy = shutil.copytree(rig.study, tmp_path / "copy")
        assert "No daemon answers" in command("stop", "--study", copy, expect=1).err
        command("withdraw", "P001", "--study", copy)
        assert rig.client.status()["phase"] == "recording"

        renamed = rig.study.rename(tmp_path / "renamed")
        assert "moved or renamed" in wait_for(lambda: rig.client.status()["failure"])
        for refused in (("withdraw", "P001"), ("erase", "P001", "--confirm", "P001")):
            assert "moved or renamed" in command(*refused, "--study", renamed, expect=1).err
        command("stop", "--study", renamed)
        with rig.daemon:
            rig.daemon.wait(60)
        assert not rig.study.exists()

        rig.study = rig.client.study = renamed
        rig.start_daemon()
        rig.settle()
        (stream,) = rig.call("participant", participant="P001")["takes"][0]["streams"]
        assert stream["state"] == "saved"
