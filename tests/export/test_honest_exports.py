"""What exports and the report say of themselves, and what they do with a take that cannot be read."""

import pytest

from rig.dataset import open_study
from rig.study.manifest import PictureFault
from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig
from tests.support.running import read_rows


@pytest.fixture(autouse=True)
def _the_study(study, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))


def label(study, rows):
    text = "".join(f"{take.name},{row}\n" for take in open_study(study).takes() for row in rows)
    (table := study.with_name("labels.csv")).write_text(f"take,label,start,end\n{text}")
    rig("labels", "import", table)


@pytest.mark.parametrize("damaged", ["*C1_video.*", "*C1_frames.csv"])
@pytest.mark.parametrize("kind", ["aligned", "clips", "sessions"])
def test_one_bad_take_is_left_out_and_the_export_is_finished(study, tmp_path, kind, damaged):
    label(study, ["I1,0,1"])
    next(study.glob(f"sub-P001/**/{damaged}")).write_bytes(b"damaged")
    result = rig("export", kind, "--purpose", "training", "--out", tmp_path / "out", expect=1)
    assert "Left out the video of sub-P001" in result.err
    rig("verify", tmp_path / "out")
    assert [row["participant"] for row in read_rows(tmp_path / "out" / "takes.csv")] == ["P002"]
    assert not list(tmp_path.glob("out/**/*P001*"))


def test_shands_follows_its_paper_and_says_how_far_apart_the_views_are(study, tmp_path):
    with open_store(study) as store:
        studies.seat(store, "trainee")
        studies.film(store)
    label(study, ["I1,0,1", "I4,1,2", "II1,0.5,1.04", "II2,1.48,1.52"])
    rig("export", "clips", "--preset", "shands", "--out", out := tmp_path / "out")
    clips = read_rows(out / "clips.csv")
    assert {clip["view"] for clip in clips} == {"C1", "C4"}
    assert {(clip["gesture"], clip["errors"]) for clip in clips} == {("I1", "II1"), ("I4", "II2"), ("idle", "")}
    lines = [line for path in out.glob("lists/error/*.csv") for line in path.read_text().splitlines()]
    assert sorted(line.split()[1] for line in lines) == ["0", "0", "1", "1", "2", "2"]
    listed = "".join(path.read_text() for path in out.glob("lists/error/**/*.csv"))
    assert "P004" in listed and "P001" not in listed and "P002" not in listed

    assert "up to 27 ms apart" in (out / "README.md").read_text()  # Half of 33 and half of 20.
    clip = next(clip for clip in clips if clip["gesture"] == "I4")
    rows = read_rows(next(out.glob(f"frames/{clip['take']}_recording-{clip['view']}_*")))[int(clip["first_frame"]) :][
        :25
    ]
    exposed_s = [float(row["time_s"]) + float(row["residual_s"]) for row in rows]
    assert studies.times_shown(out / clip["path"]) == pytest.approx(exposed_s, abs=0.001)
    assert float(clip["max_residual_s"]) == max(abs(float(row["residual_s"])) for row in rows)


@pytest.mark.parametrize("video", ["--video", "--no-video"])
def test_the_report_names_a_frozen_picture_and_a_missing_video(study, tmp_path, video):
    with open_store(study) as store:
        (take,) = store.takes_of("P002")
        frozen = take.streams[-1].changed(picture_faults=[PictureFault(kind="frozen", start=5, stop=60)])
        store.commit(take.with_stream(frozen))
    next(study.glob("sub-P001/**/*C4_video.*")).unlink()
    rig("report", video, "--out", tmp_path / "report")
    page = (tmp_path / "report" / "index.html").read_text()
    assert "endo: a frozen picture in 55 of" in page and "C4: its video is missing" in page
    assert "No take that counts has a problem" not in page


def test_a_sessions_report_says_that_it_is_one_and_leaves_the_studys_alone(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig("report", "--no-video")
    whole = (tmp_path / "report" / "index.html").read_text()
    rig("report", study / "sub-P002" / "ses-01", "--no-video")
    page = (tmp_path / "report-sub-P002-ses-01" / "index.html").read_text()
    assert "session 1 of P002 only" in page and "Progress" not in page
    rig("report", study / "sub-P002" / "ses-01", "--no-video", "--out", "report", expect=1)
    assert (tmp_path / "report" / "index.html").read_text() == whole
