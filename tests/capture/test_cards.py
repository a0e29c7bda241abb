import shutil

import pytest

from rig.errors import RigError
from rig.media.clip import Clip
from rig.study.disk import sha256_of
from tests.support.fixtures import rig_fixtures
from tests.support.running import stream_of, wait_for

shared_rig, rig = rig_fixtures("--cameras", 3, "--no-endoscope", edit={"audio = false ": "audio = true "})


def test_only_our_own_clips_are_cleared_and_only_after_a_matching_second_read(rig):
    strangers = {name: rig.card(name) for name in ("C1", "C2", "C3")}
    rig.fault("C2", "corrupt-transfer")
    take = rig.record()
    rig.fault("C2", "corrupt-transfer", False)
    ours = stream_of(take, "C3")
    good_copy = (rig.study / take.folder / ours.file).read_bytes()
    (rig.study / take.folder / ours.file).write_bytes(good_copy[:-1])

    with pytest.raises(RigError, match=r"second read.*damaged or missing"):
        rig.job("clear-cards")
    assert rig.card("C1") == strangers["C1"]
    assert [len(rig.card(name)) for name in ("C2", "C3")] == [2, 2]
    assert [stream.card.cleared for stream in rig.take().streams] == [True, False, False]
    (rig.study / take.folder / ours.file).write_bytes(good_copy)

    # Deleting in record mode would have crashed the camera by now.
    rig.call("reject", reason="Again.")
    assert rig.record().complaints == []


def test_clips_can_be_collected_later_and_sound_needs_consent(rig):
    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.job("start-take")
    first = rig.stop(collect_later=True)
    assert first.status == "uncollected"
    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.call("withdraw", participant=rig.participant, scopes=["audio"])
    second = rig.record()
    assert (second.run, second.streams[0].audio) == (2, False)
    assert not Clip.open(rig.study / second.folder / second.streams[0].file).has_audio
    assert second.streams[0].sha256 != second.streams[0].card.received_sha256

    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.job("collect")
    first = rig.take(first.take_id)
    assert first.complaints == []
    for stream in first.streams:
        original = rig.simulator_folder / "cards" / stream.name / "DCIM" / stream.card.path
        assert stream.audio
        assert stream.sha256 == stream.card.received_sha256 == sha256_of(original)


def test_erasure_reaches_the_cards_and_waits_for_one_that_is_away(rig, tmp_path):
    before = {name: rig.card(name) for name in ("C1", "C2", "C3")}
    rig.job("start-take")
    rig.fault("C3", "off")
    take = rig.stop()
    kept = tmp_path / stream_of(take, "C1").card.path
    kept.parent.mkdir()
    shutil.copy(rig.simulator_folder / "cards/C1/DCIM" / stream_of(take, "C1").card.path, kept)

    def erasure():
        return rig.call("participant", participant=rig.participant)["erasure"]

    rig.call("erase", participant=rig.participant, confirm=rig.participant)
    wait_for(lambda: [clip["camera"] for clip in erasure()["clips_on_cards"]] == ["C3"])
    assert erasure()["completed_utc"] is None
    refused = rig.cli("import", kept)
    assert (refused.returncode, "erased" in refused.stdout) == (1, True)

    rig.fault("C3", "off", False)
    wait_for(lambda: erasure()["completed_utc"])
    assert {name: rig.card(name) for name in before} == before
    assert [path.name for path in (rig.study / f"sub-{rig.participant}").iterdir()] == ["participant.json"]
