import json
import shutil
import subprocess
import sys

import pytest

from rig.media.clip import Clip
from rig.study.manifest import Manifest
from tests.support.running import errors_from_truth_s, rig_command, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The headless demo, killed in its second take and run again."""
    study = tmp_path_factory.mktemp("demo") / "study"
    command = [sys.executable, "-m", "rig", "demo", "--headless", "--study", study, "--seed", "3"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: list(study.glob("sub-*/ses-*/*run-02*/flashes.csv")), 90)
        first.kill()
    again = rig_command(*command[3:])
    assert again.returncode == 0, again.stderr
    return study


def takes_in(study):
    return [Manifest.model_validate_json(path.read_text()) for path in sorted(study.rglob("manifest.json"))]


def test_one_participant_ends_with_six_accepted_takes_and_the_interrupted_one_is_kept(study):
    takes = takes_in(study)
    accepted = [(take.participant, take.task, take.run) for take in takes if take.status == "accepted"]
    assert accepted == [("P001", task, run) for task in ("incision", "suturing") for run in (1, 2, 3)]
    (interrupted,) = (take for take in takes if take.interruption)
    assert [stream.state for stream in interrupted.streams] == ["saved"] * 6


def test_frame_times_agree_with_the_hidden_truth_in_all_six_streams(study):
    for take in (take for take in takes_in(study) if take.status == "accepted"):
        assert [stream.name for stream in take.streams] == ["C1", "C2", "C3", "C4", "C5", "endo"]
        for stream in take.streams:
            errors_s = errors_from_truth_s(study.with_name("study-simulator"), study / take.folder, stream)
            assert (stream.sync.verdict, len(errors_s)) == ("pass", stream.frames)
            assert abs(errors_s).max() < 0.001


def test_a_take_is_complete_in_itself(study, tmp_path):
    take = takes_in(study)[-1]
    folder = shutil.copytree(study / take.folder, tmp_path / "anywhere")
    assert rig_command("verify", folder).returncode == rig_command("verify", study).returncode == 0
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    assert str(study) not in (folder / "manifest.json").read_text()
    assert (take.simulated, take.unconfirmed_steps) == (True, ["reference-video", "spoken-guidance", "privacy"])
    assert not any(Clip.open(folder / stream.file).has_audio for stream in take.streams)

    videos = [folder / stream.file for stream in take.streams]
    again = rig_command("sync", *videos, "--flashes", folder / "flashes.csv", "--out", tmp_path / "out", "--json")
    offsets_s = [clip["offset_s"] for clip in json.loads(again.stdout)["clips"]]
    assert offsets_s == pytest.approx([stream.sync.offset_s for stream in take.streams], abs=3e-4)
