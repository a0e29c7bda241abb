"""The protocol changes in mid-study, and takes come from elsewhere under a waiver."""

from fractions import Fraction

import av
import pytest

from rig.dataset import ClipDataset, open_study
from rig.media.clip import Clip
from rig.media.writer import Encoding, VideoWriter
from tests.support.commands import rig
from tests.support.running import new_study
from tests.support.studies import picture_of_time, times_shown

TAKE = "sub-P001/ses-01/task-procedure_run-01_take-01"
ADDED = """
[consent.waiver]
reference = "EC"
scopes = ["record", "training", "partners"]
[[covariates]]
id = "surgeon"
label = "Surgeon"
"""


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    study = new_study(tmp_path / "study", "laparoscopy")
    (study / "protocol.toml").write_text((study / "protocol.toml").read_text() + ADDED)
    monkeypatch.setenv("RIG_STUDY", str(study))
    rig("enrol", "--covariate", "surgeon=Dr Example")
    return study


def edit(study, old, new):
    text = (study / "protocol.toml").read_text()
    assert old in text
    (study / "protocol.toml").write_text(text.replace(old, new))


def bring_in(study, starts_s=0.0, suffix=".mp4", **tags):
    """Frames before 0 s are behind an edit list, as a lossless trim leaves them."""
    path = study.with_name(f"recording{suffix}")
    with VideoWriter(path, 160, 120, Fraction(25), Encoding(options={"preset": "veryfast"}, **tags)) as writer:
        for frame in range(75):
            writer.write(picture_of_time(starts_s + frame / 25, (160, 120)), starts_s + frame / 25)
    rig("import", path, "--participant", "P001")
    return path


def label(study, rows):
    (table := study.with_name("labels.csv")).write_text(f"label,start,end\n{rows}\n")
    rig("labels", "import", table, "--take", TAKE)


@pytest.mark.parametrize("withdrawn", [[], ["training"]])
def test_a_narrowed_waiver_narrows_everyone_who_never_signed(clinic, withdrawn, tmp_path):
    bring_in(clinic)
    for scope in withdrawn:
        rig("withdraw", "P001", "--scope", scope)
    rig("export", "sessions", "--purpose", "partners", "--out", tmp_path / "out")
    assert "committee's waiver" in (tmp_path / "out/README.md").read_text()
    edit(clinic, '"training", "partners"]', '"training"]')
    assert open_study(clinic, "partners").left_out == ["P001"]
    assert open_study(clinic, "training").left_out == ["P001"] * len(withdrawn)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{")])
def test_a_withdrawal_that_is_lost_is_noticed_and_no_waiver_takes_its_place(clinic, damage):
    bring_in(clinic)
    rig("withdraw", "P001", "--scope", "training")
    damage(clinic / "consent/P001.json")
    assert "P001.json" in rig("verify", clinic, expect=1).out
    assert open_study(clinic, "training").left_out == ["P001"]


def test_a_free_answer_stays_private_when_its_question_gets_choices(clinic, tmp_path):
    bring_in(clinic)
    edit(clinic, 'label = "Surgeon"', 'label = "Surgeon"\nchoices = ["resident"]')
    rig("export", "sessions", "--purpose", "study", "--out", out := tmp_path / "out")
    assert not any(b"Example" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert not any(path.stat().st_mode & 0o077 for path in [out, *out.rglob("*")])


def test_a_label_that_left_the_protocol_is_kept_by_every_tool(clinic, tmp_path):
    bring_in(clinic)
    label(clinic, "HookCut,0,1\nSuction,1,2")
    edit(clinic, 'id = "HookCut"', 'id = "Hook"')
    clips = ClipDataset(open_study(clinic), frames=1)
    assert [clips.gestures[clips[index]["label"]] for index in range(len(clips))] == ["HookCut", "Suction"]
    rig("export", "elan", "--out", tmp_path / "elan")
    assert rig("labels", "import", tmp_path / "elan", "--json").json[0]["new"] is False


@pytest.mark.parametrize("suffix", [".mp4", ".mov"])
def test_what_was_trimmed_off_before_an_import_is_not_handed_over(clinic, suffix, tmp_path):
    assert Clip.open(bring_in(clinic, -1.0, suffix)).has_hidden_frames
    rig("export", "sessions", "--purpose", "study", "--out", out := tmp_path / "out")
    (video,) = out.rglob(f"*{suffix}")
    with av.open(str(video), options={"ignore_editlist": "1"}) as container:
        assert sum(1 for _ in container.decode(video=0)) == 50
    assert times_shown(video) == pytest.approx([frame / 25 for frame in range(50)], abs=0.0011)
    rig("verify", out)
    assert open_study(out).take(TAKE).at(1.0).views["endo"].number == 25


@pytest.mark.parametrize("kind", ["aligned", "clips", "sessions"])
def test_an_imported_recording_keeps_its_shape_and_its_way_up(clinic, kind, tmp_path):
    bring_in(clinic, pixel_aspect=Fraction(64, 45), rotation_degrees=90)
    label(clinic, "Suction,0,1")
    rig("mask", "endo", "--cover", "0,0,8,8")
    rig("export", kind, "--purpose", "study", "--out", tmp_path / "out")
    (clip,) = map(Clip.open, tmp_path.glob("out/**/*.m[pk][4v]"))
    assert (clip.pixel_aspect, clip.picture(0).rotation_degrees) == (Fraction(64, 45), 90)


def test_an_erased_recording_is_not_imported_again(clinic):
    path = bring_in(clinic)
    rig("erase", "P001", "--confirm", "P001")
    rig("enrol")
    assert "who was erased" in rig("import", path, "--participant", "P002", expect=1).out


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_shape_that_only_the_container_states_is_kept(clinic, suffix, tmp_path):
    with VideoWriter(plain := tmp_path / "plain.mp4", 160, 120, Fraction(25), Encoding()) as writer:
        for frame in range(5):
            writer.write(picture_of_time(frame / 25, (160, 120)))
    with av.open(plain) as source, av.open(wide := tmp_path / "wide.mp4", "w") as target:
        (copy := target.add_stream_from_template(source.streams[0])).cctx.sample_aspect_ratio = Fraction(4, 3)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = copy
            target.mux(packet)
    rig("import", wide.rename(wide.with_suffix(suffix)), "--participant", "P001")  # The name decides how it is stored.
    rig("export", "aligned", "--out", tmp_path / "out")
    assert [Clip.open(path).pixel_aspect for path in tmp_path.glob("out/*/*.mp4")] == [Fraction(4, 3)]
