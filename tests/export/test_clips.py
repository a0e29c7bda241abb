import json
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.export.preset import read_preset
from rig.export.splits import extended
from rig.media.clip import Clip
from rig.media.writer import Encoding, VideoWriter
from rig.study.derived import Split
from tests.support.commands import rig
from tests.support.running import new_study, read_rows
from tests.support.studies import picture_of_time, times_shown


def label(study, rows):
    (table := study.parent / "labels.csv").write_text("take,label,start,end\n" + "\n".join(rows))
    rig("labels", "import", table, "--study", study)


def export(study, *options):
    rig("export", "clips", "--study", study, "--out", study.parent / "out", "--speed", "ultrafast", *options)
    return study.parent / "out"


def lines(path):
    return [line.split(" ") for line in path.read_text().splitlines()]


def test_the_shands_split_has_its_sizes():
    groups = {f"P{number:03}": "expert" if number <= 20 else "trainee" for number in range(1, 53)}
    split = extended(Split(seed=0, shares=read_preset("shands").shares), groups)
    assert Counter((part, groups[one]) for one, part in split.parts.items()) == {
        ("train", "expert"): 12, ("train", "trainee"): 19, ("val", "expert"): 4, ("val", "trainee"): 7,
        ("test", "expert"): 4, ("test", "trainee"): 6,
    }  # fmt: skip
    assert split.parts != extended(Split(seed=1, shares=split.shares), groups).parts


@given(st.lists(st.dictionaries(st.integers(1, 60), st.sampled_from("ab")), max_size=4))
def test_no_enrolment_or_withdrawal_moves_anyone(rosters):
    split = Split(seed=3, shares={"train": 70, "val": 15, "test": 15})
    for roster in rosters:
        before, split = split.parts, extended(split, {f"P{number:03}": group for number, group in roster.items()})
        assert before.items() <= split.parts.items()
        assert {f"P{number:03}" for number in roster} <= split.parts.keys()


def test_shands_gives_lists_by_view_with_errors_and_unlabelled_footage_apart(study):
    takes = [f"sub-P00{number}/ses-01/task-incision_run-01_take-01" for number in (1, 2)]
    label(study, [f"{take},{row}" for take in takes for row in ("I1,0.4,1", "I4,1,2.2", "II1;II3,1.5,1.7")])
    out = export(study, "--preset", "shands", "--purpose", "study")
    parts = {
        row["participant"]: row["part"] for row in rig("split", "--preset", "shands", "--study", study, "--json").json
    }
    classes = (out / "label_map.txt").read_text().split()
    listed = [(part, *line) for part in ("train", "val", "test") for line in lines(out / f"{part}.csv")]
    assert len(listed) == 2 * 2 * 4
    for part, path, number in listed:
        assert parts[path.split("/")[1]] == part
        start_s, frames = {"0001": (0, 10), "0002": (0.4, 15), "0003": (1, 30), "0004": (2.2, 20)}[path[-8:-4]]
        assert classes[int(number)] == {0.4: "I1", 1: "I4"}.get(start_s, "idle")
        assert times_shown(out / path) == pytest.approx(start_s + np.arange(frames) / 25, abs=0.021)
    every = {
        name: [line for path in out.glob(f"lists/{name}/*.csv") for line in lines(path)]
        for name in ("error", "unlabelled")
    }
    assert every["error"] == []  # They are experts.
    assert {line[0][:19] for line in every["unlabelled"]} == {"unlabelled/sub-P003"}
    assert {line[0].split("recording-")[1][:2] for line in lines(out / "lists/gesture/cross-view/train.csv")} == {"C1"}
    assert set(read_rows(out / "lists/gesture/multi-view/train.csv")[0]) == {"C1", "C4", "label"}
    assert {(row["path"][-8:-4], row["artefacts"]) for row in read_rows(out / "artefacts.csv")} >= {("0002", "mark")}
    assert "nobody may move" in rig("split", "--preset", "shands", "--seed", 5, "--study", study, expect=1).err


def test_surgbench_scales_and_caps_the_imbalance_of_single_label_rows(study):
    take = "sub-P001/ses-01/task-incision_run-01_take-01"
    label(
        study,
        [*(f"{take},I1,{0.1 * n:.1f},{0.1 * n + 0.1:.1f}" for n in range(14)), f"{take},I4,2,3", f"{take},II2,2,2.5"],
    )
    out = export(study, "--preset", "surgbench", "--view", "C1")
    rows = [row for part in ("train", "test") for row in json.loads((out / f"{part}.json").read_text())]
    assert Counter(row["label_description"] for row in rows) == {
        "pick up scalpel and forceps": 10,
        "cut": 1,
        "wrong angle": 1,
    }
    assert len(list(out.glob("clips/*/*"))) == 11
    clip = Clip.open(out / rows[-1]["relative_path"])
    assert (clip.codec, clip.width, clip.height, clip.rate, len(clip)) == ("h264", 426, 320, 30, 30)


def test_an_existing_recording_is_imported_under_consent_and_cut_as_slam(tmp_path):
    study, recording = new_study(tmp_path / "study", "laparoscopy"), tmp_path / "Smith 1961.mp4"
    encoding = Encoding(options={"preset": "ultrafast", "g": "25"})
    with VideoWriter(recording, 160, 120, Fraction(25), encoding) as writer:
        for frame in range(150):
            writer.write(
                np.full((180, 160), 128, np.uint8) if frame >= 125 else picture_of_time(frame / 25, (160, 120))
            )
    (study / "protocol.toml").write_text((study / "protocol.toml").read_text().replace("TEMPLATE.", ""))
    rig("enrol", "--study", study)
    bring_in = ("import", recording, "--participant", "P001", "--study", study)
    assert "has not given consent" in rig(*bring_in, expect=1).err
    rig("consent", "P001", "--grant", "record,training", "--study", study)
    assert "accepted" in rig(*bring_in).out
    assert "already saved" in rig(*bring_in).out
    rig("verify", study)
    assert not any(b"Smith" in path.read_bytes() for path in study.rglob("*") if path.is_file())
    take = "sub-P001/ses-01/task-procedure_run-01_take-01"
    label(study, [f"{take},suturing,0,2", f"{take},HookCut,2,3.4", f"{take},Suction,4.8,5.2"])
    out = export(study, "--preset", "slam")
    rows = read_rows(out / "train.csv")
    assert [(row["patient"], row["label"]) for row in rows] == [
        ("P001", one) for one in ("Needle", "Needle", "HookCut", "Suction")
    ]
    assert json.loads((out / "label_map.json").read_text())["Needle"] == 5
    assert {len(Clip.open(out / "clips" / row["file_path"])) for row in rows} == {30}
    assert times_shown(out / "clips" / rows[1]["file_path"]) == pytest.approx(
        (30 + np.arange(30) % 20) / 25, abs=0.0011
    )
    assert [row["loop_start_frame"] for row in read_rows(out / "looped_clips.csv")] == ["21", "11"]
    assert read_rows(out / "artefacts.csv") == [{"path": f"clips/{rows[3]['file_path']}", "artefacts": "no_signal"}]
