"""Whatever `rig import --participant` accepts must export, frame for frame."""

from fractions import Fraction

import av
import numpy as np
import pytest

from rig.dataset import open_study
from rig.media.clip import Clip
from rig.media.foreign import store_recording
from rig.media.writer import Encoding, VideoWriter
from rig.study.store import open_store
from tests.support.commands import rig
from tests.support.running import new_study
from tests.support.studies import picture_of_time, time_shown, times_shown

SIZE = (160, 120)
WAIVER = '\n[consent.waiver]\nreference = "EC"\nscopes = ["record", "training", "public"]\n'
H264 = Encoding(options={"preset": "veryfast", "g": "20", "sc_threshold": "0"})
MPEG2 = Encoding("mpeg2video", options={"g": "12", "bf": "2", "qmin": "2", "qmax": "3"})
FINE = {"qmin": "2", "qmax": "3"}


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    study = new_study(tmp_path / "study", "laparoscopy")
    (study / "protocol.toml").write_text((study / "protocol.toml").read_text() + WAIVER)
    monkeypatch.setenv("RIG_STUDY", str(study))
    rig("enrol")
    return study


def write(path, encoding=H264, frames=range(50), size=SIZE, pts_s=lambda frame: frame / 25, paint=picture_of_time):
    with VideoWriter(path, *size, Fraction(25), encoding) as writer:
        for frame in frames:
            writer.write(paint(frame / 25, size), pts_s(frame))
    return path


def halves(path):
    data = path.read_bytes()
    cut = len(data) // 376 * 188
    parts = path.with_stem("part1"), path.with_stem("part2")
    parts[0].write_bytes(data[:cut])
    parts[1].write_bytes(data[cut:])
    return parts


def joined(*paths):
    (path := paths[0].with_stem("joined")).write_bytes(b"".join(part.read_bytes() for part in paths))
    return path


def from_zero(first):
    return lambda frame: (frame - first) / 25


RECORDINGS = {
    "cut in mid-picture": lambda at: halves(write(at / "a.ts", MPEG2)),
    "parts in mp4": lambda at: [
        write(at / "a.mp4", frames=range(30)),
        write(at / "b.mp4", H264, range(30, 50), SIZE, from_zero(30)),
    ],
    "parts in two codecs": lambda at: [
        write(at / "a.mp4", frames=range(30)),
        write(at / "b.mpg", MPEG2, range(30, 50)),
    ],
    "a jump of 30 hours": lambda at: [write(at / "a.mkv", pts_s=lambda frame: frame / 25 + 108_000 * (frame > 20))],
    "timestamps restart": lambda at: [
        joined(write(at / "a.ts", frames=range(30)), write(at / "b.ts", H264, range(30, 50), SIZE, from_zero(30)))
    ],
    "size changes": lambda at: [
        joined(write(at / "a.ts", frames=range(30)), write(at / "b.ts", H264, range(30, 50), (320, 240)))
    ],
    "bare stream": lambda at: [write(at / "a.h264")],
    "wmv": lambda at: [write(at / "a.wmv", Encoding("wmv2", options=FINE))],
    "flv": lambda at: [write(at / "a.flv", Encoding("flv", options=FINE))],
    "mpeg-4 with b-frames in avi": lambda at: [write(at / "a.avi", Encoding("mpeg4", options=FINE | {"bf": "2"}))],
    "prores": lambda at: [write(at / "a.mov", Encoding("prores", "yuv422p10le"))],
    "rgb": lambda at: [write(at / "a.avi", Encoding("png", "rgb24"))],
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_every_frame_is_stored_in_order(tmp_path, kind):
    (folder := tmp_path / "stored").mkdir()
    stored = store_recording(RECORDINGS[kind](tmp_path), folder, folder)
    shown_s = np.concatenate([times_shown(stretch.clip.path) for stretch in stored.stretches])
    times_s = np.concatenate([one.clip.pts_s - one.clip.pts_s[0] + one.start_s for one in stored.stretches])
    assert shown_s == pytest.approx(np.arange(50) / 25, abs=0.0011)
    assert times_s == pytest.approx(shown_s, abs=0.0011)
    assert stored.was_encoded or kind not in ("a jump of 30 hours", "size changes")
    assert not stored.was_encoded or kind not in ("cut in mid-picture", "parts in mp4", "prores")


@pytest.mark.parametrize("kind", ["cut in mid-picture", "size changes", "wmv"])
def test_it_exports_frame_for_frame_and_is_handed_over(clinic, tmp_path, kind):
    parts = RECORDINGS[kind](tmp_path)
    rig("import", *parts, "--participant", "P001")
    rig("export", "sessions", "--purpose", "public", "--out", tmp_path / "public")
    rig("export", "aligned", "--study", tmp_path / "public", "--out", tmp_path / "out")
    (video,) = tmp_path.glob("out/*/*.mp4")
    assert times_shown(video) == pytest.approx(np.arange(50) / 25, abs=0.0011)
    rig("verify", clinic)
    assert "already saved" in rig("import", parts[-1], "--participant", "P001").out


@pytest.mark.parametrize("encoding", [H264, MPEG2], ids=["h264", "mpeg2"])
def test_a_stream_that_starts_between_keyframes_begins_at_its_first_whole_picture(tmp_path, encoding):
    _, second = halves(write(tmp_path / "a.ts", encoding, range(70)))
    (stretch,) = store_recording([second], tmp_path, tmp_path).stretches
    shown = np.round(times_shown(stretch.clip.path) * 25)
    assert len(shown) > 8 and shown.tolist() == list(range(70 - len(shown), 70))


def test_hdr_is_exported_in_standard_colours(clinic, tmp_path):
    def muted_green(_, size):
        """HLG's values of a colour well inside BT.709, which a reader that ignored the tags would show as paler."""
        width, height = size
        planes = [np.full(width * height, 130), np.full(width * height // 4, 112), np.full(width * height // 4, 116)]
        return np.concatenate(planes).astype(np.uint8).reshape(-1, width)

    tags = {"color_primaries": "bt2020", "color_trc": "arib-std-b67", "colorspace": "bt2020nc"}
    source = write(tmp_path / "a.mp4", Encoding(options=tags), range(3), paint=muted_green)
    rig("import", source, "--participant", "P001")
    rig("export", "aligned", "--out", tmp_path / "out")
    with av.open(str(next(tmp_path.glob("out/*/*.mp4")))) as exported, av.open(str(source)) as original:
        frame, as_stored = next(exported.decode(video=0)), next(original.decode(video=0))
        assert (frame.color_primaries, frame.color_trc, frame.colorspace) == (1, 1, 1)
        colour, unconverted = (one.to_ndarray(format="rgb24")[60, 80].astype(int) for one in (frame, as_stored))
    assert np.ptp(colour) > 1.15 * np.ptp(unconverted) and colour.argmax() == 1
    assert open_study(clinic).takes()[0].at(0).views["endo"].image[60, 80] == pytest.approx(colour, abs=4)


@pytest.mark.parametrize(
    "encoding",
    [Encoding(options={"crf": "23.5"}), Encoding("mpeg4")],
    ids=["h264's SEI", "mpeg-4's user data"],
)
def test_text_in_the_stream_reaches_no_export(clinic, tmp_path, encoding):
    source, text = write(tmp_path / "a.mkv", encoding), b"Lavc6" if encoding.codec == "mpeg4" else b"crf=23.5"
    source.write_bytes(source.read_bytes().replace(text, secret := b"Mrs Doe."[: len(text)]))
    assert secret in source.read_bytes()
    rig("import", source, "--participant", "P001")
    rig("export", "sessions", "--purpose", "public", "--out", tmp_path / "out")
    assert not any(secret in path.read_bytes() for path in tmp_path.glob("out/**/*.*"))


def test_a_mask_applies_only_to_shapes_that_someone_has_checked(clinic, tmp_path):
    rig("enrol")
    rig("enrol")
    for number, size in enumerate([(160, 120), (320, 240), (192, 108)]):
        rig("import", write(tmp_path / f"{number}.mp4", frames=range(5), size=size), "--participant", number + 1)
    first, larger, wide = (take.name for take in open_study(clinic).takes())
    assert (
        "192x108 pixels in which endo is left out" in rig("mask", "endo", "--take", first, "--cover", "0,0,40,30").err
    )
    for kind in ("aligned", "sessions"):
        assert "none for 192x108" in rig("export", kind, "--purpose", "public", "--out", tmp_path / kind).err
        assert not list(tmp_path.glob(f"{kind}/**/*P003*video*"))
    assert open_study(clinic).take(larger).at(0).views["endo"].image[:60, :80].max() == 0
    rig("mask", "endo", "--take", wide, "--cover", "0,0,60,27", "--preview", tmp_path / "check.png")
    assert Clip.open(tmp_path / "check.png").width == 192
    assert [take.at(0).views["endo"].image[5, 45:55].any() for take in open_study(clinic).takes()] == [
        True,
        False,
        False,
    ]


def test_the_camera_option_names_the_view_and_its_frames_need_a_stated_rate(clinic, tmp_path):
    with VideoWriter(source := tmp_path / "a.mp4", *SIZE, Fraction(30), H264) as writer:
        for frame in range(60):
            writer.write(picture_of_time(frame / 30, SIZE))
    rig("import", source, "--participant", "P001", "--camera", "C1")
    (take,) = open_study(clinic).takes()
    assert [(stream.view, stream.role) for stream in take.manifest.streams] == [("C1", "camera")]
    assert time_shown(take.at(1).views["C1"].image) == pytest.approx(1)
    (table := tmp_path / f"{take.name}.txt").write_text("0 29 Suction\n")
    assert "Give --view C1" in rig("labels", "import", table, expect=2).err
    assert "Add --participant" in rig("import", source, "--task", "procedure", expect=2).err


def test_nobody_real_is_imported_on_the_template_form(tmp_path, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study := new_study(tmp_path / "study", "laparoscopy")))
    rig("enrol")
    rig("consent", "P001", "--grant", "record")
    command = ("import", write(tmp_path / "a.mp4", frames=range(3)), "--participant", "P001")
    assert "still the template" in rig(*command, expect=1).err
    protocol = (study / "protocol.toml").read_text()
    (study / "protocol.toml").write_text(protocol.replace("TEMPLATE.", "").replace("\nversion = 1", "\nversion = 2"))
    assert "consented only on the template" in rig(*command, expect=1).err
    rig("consent", "P001", "--grant", "record")
    rig(*command)


@pytest.mark.parametrize("is_of_format_1", [False, True])
@pytest.mark.parametrize("shown", [{"rotation_degrees": 90}, {"pixel_aspect": Fraction(4, 3)}])
def test_a_turned_or_stretched_recording_has_another_shape(clinic, tmp_path, shown, is_of_format_1):
    rig("import", write(tmp_path / "a.mp4", frames=range(3)), "--participant", "P001")
    rig("mask", "endo", "--cover", "0,0,40,30")
    rig("enrol")
    rig("import", write(tmp_path / "b.mp4", Encoding(**shown), range(3)), "--participant", "P002")
    with open_store(clinic) as store:
        for take in list(store.takes.values()) if is_of_format_1 else ():
            (stream,) = take.streams
            store.commit(take.with_stream(stream.changed(settings={"source_sha256": stream.settings["source_sha256"]})))
    assert [list(take.views) for take in open_study(clinic).takes()] == [["endo"], []]
