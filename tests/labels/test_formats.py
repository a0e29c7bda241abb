"""Other tools' files, and the readings of times. Each file says: I1 from 0.4 to 1 s, and I4 until 2 s."""

import zipfile

import pytest
from pympi.Elan import Eaf

from rig.dataset import open_study
from tests.support.commands import rig

NAME = "sub-P001_ses-01_task-incision_run-01_take-01"
MEANT = [("I1", 0.4, 1.0), ("I4", 1.0, 2.0)]
BORIS = "Observation id\tSubject\tBehavior\tBehavioral category\tBehavior type\tTime offset (s)\t"
VIA = "# Exported using VGG Image Annotator\n"
FILES = {
    "boris-aggregated.tsv": f"{BORIS}Start (s)\tStop (s)\tDuration (s)\tImage index start\tImage index stop\n"
    "a\tme\tI1\thands\tSTATE\t0.000\t0.400\t1.000\t0.6\t12\t30\n"
    "a\tme\tI4\thands\tSTATE\t0.000\t1.000\t2.000\t1\t30\t60\n",
    "boris-tabular.tsv": f"{BORIS}Time\n"
    + "".join(
        f"a\tme\t{label}\t\t{kind}\t0.0\t{time_s}\n"
        for label, *span in MEANT
        for kind, time_s in zip(("START", "STOP"), span, strict=True)
    ),
    "elan.txt": "gesture\t\t00:00:00.400\t0.4\t00:00:01.000\t1.0\t00:00:00.600\t0.6\tI1\n"
    "gesture\t\t00:00:01.000\t1.0\t00:00:02.000\t2.0\t00:00:01.000\t1.0\tI4\nnotes\t\t0.0\t1.0\tshaky\n",
    "elan-ms.txt": "hands\t400\t1000\tI1\nhands\t1000\t2000\tI4\n",
    "via-segments.csv": VIA
    + "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    + "".join(f'"1_a","[""a.mp4""]",{start},{end},"{{""1"":""{label}""}}"\n' for label, start, end in MEANT),
    "via.csv": VIA
    + '# ATTRIBUTE = {"1":{"aname":"TEMPORAL-SEGMENTS"},"2":{"aname":"Gesture","options":{"0":"I1","1":"I4"}}}\n'
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    '"1_a","[""a.mp4""]",0,"[0.4,1]","[]","{""1"":""_DEFAULT"",""2"":""0""}"\n'
    '"1_b","[""a.mp4""]",0,"[1,2]","[]","{""1"":""_DEFAULT"",""2"":""1""}"\n'
    '"1_c","[""a.mp4""]",0,"[1.5]","[2,1,2,3,4]","{""3"":""a box""}"\n',
    "jigsaws.txt": "10 24 I1 \n25 49 I4 \n",
    "cholec80-phase.txt": "Frame\tPhase\n"
    + "".join(f"{frame}\t{'idle' if frame < 10 else 'I1' if frame < 25 else 'I4'}\n" for frame in range(50)),
    "every-fifth.csv": "frame,gesture\n" + "".join(f"{at},{'I1' if at < 25 else 'I4'}\n" for at in range(10, 50, 5)),
    "titled.csv": "Labelled at 30 fps\nlabel,start frame,end frame\nI1,12,30\nI4,30,60\n",
    "column.csv": "label,start frame,end frame,FPS\nI1,20,49,50\nI4,50,99,50\n",
    "named_30fps.csv": "label,start,end\nI1,00:00:00:12,00:00:01:00\nI4,00:00:01:00,00:00:02:00\n",
    "at 10 fps/mine/labels.csv": "label,first frame,last frame\nI1,4,9\nI4,10,19\n",
    "both.csv": "label,start frame,end frame,start s,end s\nI1,12,30,0.4,1\nI4,30,60,1,2\n",
}


@pytest.fixture(autouse=True)
def _the_study(study, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def stored(study, name=NAME):
    intervals = open_study(study).take(name).labels.stored.intervals
    return [(one.label, round(one.start_s, 2), round(one.end_s, 2)) for one in intervals if one.label != "idle"]


def write_workbook(path, sheets):
    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" sheetId="{at}" r:id="s{at}"/>' for at, name in enumerate(sheets))
    links = "".join(
        f'<Relationship Id="s{at}" Type="{relation}/worksheet" Target="worksheets/{at}.xml"/>'
        for at in range(len(sheets))
    )
    with zipfile.ZipFile(path, "w") as archive:
        book = f'<Relationship Id="b" Type="{relation}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for at, rows in enumerate(sheets.values()):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            archive.writestr(f"xl/worksheets/{at}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>")
    return path


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_what_was_meant_and_says_how_it_was_read(study, tmp_path, name):
    result = rig("labels", "import", write(tmp_path / name, FILES[name]), "--take", NAME)
    assert stored(study) == MEANT
    assert "from the cue" in result.err


def test_a_workbook_is_read_and_its_other_sheets_are_passed_over(study, tmp_path):
    sheets = {"notes": [["Nothing here"]], "labels": [["Take 1"], ["Label", "Start", "End"], *MEANT]}
    assert "the sheet notes" in rig("labels", "import", write_workbook(tmp_path / f"{NAME}.xlsx", sheets)).err
    assert stored(study) == MEANT
    assert "no readable workbook" in rig("labels", "import", write(tmp_path / "a.xlsx", "text"), expect=2).err


def test_a_folder_gives_each_file_to_the_take_that_its_path_names(study, tmp_path):
    other = NAME.replace("P001", "P002")
    write(tmp_path / "all" / f"{NAME}.txt", FILES["jigsaws.txt"])
    write(tmp_path / "all" / other / "phase.txt", FILES["cholec80-phase.txt"])
    for litter in (f"._{NAME}.txt", "~$labels.xlsx", "readme.txt"):
        write(tmp_path / "all" / litter, "Ask the annotator.")
    rig("labels", "import", tmp_path / "all")
    assert stored(study) == stored(study, other) == MEANT


@pytest.mark.parametrize("place", ["beside the export", "elsewhere"])
def test_frames_count_at_the_rate_at_which_the_take_was_exported(study, tmp_path, place):
    export = ("export", "aligned", "--participant", "P001", "--view", "C1", "--out")
    rig(*export, tmp_path / "ten", "--fps", 10)
    table = write(tmp_path / ("ten" if place == "beside the export" else "") / f"{NAME}.txt", "4 9 I1\n10 19 I4\n")
    assert "at 10 fps" in rig("labels", "import", table).err
    assert stored(study) == MEANT
    rig(*export, tmp_path / "usual")
    rig("labels", "import", table, expect=2 * (place == "elsewhere"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,start,end\nI1,00:00:00:12,00:00:01:27\n", "frame 27, which no second has at 25 fps"),
        ("label,start frame,end frame\nI1,12,30\nI4,30,88\n", "has only 75 at 25 fps"),
        ("label,start frame,end frame\nI1,10,24\nI4,30,49\n", "Give --end-frame"),
        ("label,start frame,end frame\nI1,10,24\nI3,25,30\nI4,30,49\n", "Give --end-frame"),
        ("25 fps, or was it 30 fps?\nlabel,first frame,last frame\nI1,10,24\n", "Give --fps"),
        (f"{BORIS}Time\na\tme\tI1\t\tSTART\t0\t1.0\n", "I1 never stops"),
        (f"{BORIS}Start (s)\tStop (s)\na\tme\tI1\t\tSTATE\t2.5\t1\t2\n", "has a time offset"),
        ("frame,label\n0,I1\n10,I3\n20,I4\n55,I5\n", "only where each label begins"),
        ("gesture\t\t0.4\t1.0\tI1\nsecond rater\t\t1.0\t2.0\tI4\n", "Name each tier that counts"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, text, cause):
    assert cause in rig("labels", "import", write(tmp_path / "a.txt", text), "--take", NAME, expect=2).err


def test_drop_frame_timecodes_count_at_ntscs_rate(study, tmp_path):
    table = write(tmp_path / "a.csv", "label,start,end\nI1,00:00:00;12,00:00:01;29\n")
    rig("labels", "import", table, "--take", NAME)
    assert open_study(study).take(NAME).labels.gestures[1].end_s == pytest.approx(59 * 1.001 / 30, abs=1e-6)


@pytest.mark.parametrize(("offsets_ms", "view", "shift_ms"), [([300], [], -300), ([300, 0], ["--view", "C1"], 413)])
def test_elans_media_offset_is_honoured(study, tmp_path, offsets_ms, view, shift_ms):
    project = Eaf()
    project.add_tier("gesture")
    for camera, offset_ms in zip(("C1", "C4"), offsets_ms, strict=False):
        project.add_linked_file(f"file:///{NAME}_recording-{camera}_video.mov", None, "video/mp4", str(offset_ms))
    for label, start_s, end_s in MEANT:  # C1 began 713 ms before the cue.
        project.add_annotation("gesture", round(start_s * 1000) + shift_ms, round(end_s * 1000) + shift_ms, label)
    project.to_file(str(path := tmp_path / "mine.eaf"))
    if view:
        assert "different offsets" in rig("labels", "import", path, expect=2).err
    assert "media offset of 300 ms" in rig("labels", "import", path, *view).err
    assert stored(study) == MEANT


def test_two_annotators_tables_are_not_merged_but_one_annotators_tiers_are(study, tmp_path):
    for annotator, row in (("a", "II1,0.2,1"), ("b", "I1,0.4,1")):
        write(tmp_path / "all" / annotator / f"{NAME}.csv", f"label,start,end\n{row}\n")
    rig("labels", "import", tmp_path / "all")
    write(tmp_path / "all" / "c" / f"{NAME}.csv", "label,start,end\nII1,0.3,1.1\n")
    assert "both have errors" in rig("labels", "import", tmp_path / "all", expect=2).err
