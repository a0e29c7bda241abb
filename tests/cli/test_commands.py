import json
import subprocess
import sys

import cv2
import pytest

from tests.support.footage import Shot, csv_of, make_log, render
from tests.support.running import new_study, read_rows, rig_command, running_rig, stream_of


@pytest.mark.slow
def test_a_script_can_record_with_the_wired_trigger(tmp_path):
    wired = {"edit_rig": lambda text: text.replace('trigger = "scheduled"', 'trigger = "wired"')}
    with running_rig(tmp_path, "--cameras", 2, "--no-endoscope", **wired) as rig:
        assert rig.cli("enrol", "--group", "Trainee", "--covariate", "dominant_hand=left").stdout == "P001\n"
        refused = rig.cli("session", "start", "P001")
        assert (refused.returncode, refused.stderr) == (1, "P001 has not given consent. Take consent first.\n")
        rig.fault("C2", "silent")  # Only the wire can stop a camera that does not listen while it films.
        for command in (
            ["consent", "p1", "--grant", "record,training"],
            ["session", "start", "P001"],
            ["take", "start"],
            ["take", "mark", "knot slipped"],
            ["take", "stop"],
            ["take", "accept"],
            ["cards", "clear", "--without-backup"],
            ["status"],
        ):
            done = rig.cli(*command)
            assert done.returncode == 0, (command, done.stdout, done.stderr)
        take = rig.take()
        assert (take.status, take.trigger, take.consent.scopes) == ("accepted", "wired", ["record", "training"])
        assert [row["note"] for row in read_rows(rig.study / take.folder / "events.csv") if row["event"] == "mark"] == [
            "knot slipped"
        ]
        assert rig.cli("take", "stop").returncode == 1
        assert rig.cli("stop").returncode == 0
        assert rig.cli("status").returncode == 1


def test_a_lone_endoscope_needs_no_box_and_is_unchecked(tmp_path):
    def without_box(text):
        return text[: text.index("[box]")] + text[text.index("[endoscope]") :]

    limit = {"max_take_minutes = 480": "max_take_minutes = 0.02"}
    with running_rig(tmp_path, "--cameras", 0, protocol="laparoscopy", edit=limit, edit_rig=without_box) as rig:
        rig.seat("patient")
        rig.job("start-take")
        rig.until(lambda now: now["phase"] == "idle")
        take = rig.take()
        assert stream_of(take, "endo").sync.verdict == "unchecked"
        assert "time limit" in take.interruption
        assert rig.cli("verify", rig.study).returncode == 0


def test_sync_writes_its_files_and_a_table(tmp_path):
    log = make_log(1, gap_s=2)
    (tmp_path / "flashes.csv").write_bytes(csv_of(log))
    shots = {
        "left": Shot(1, size=(160, 120)),
        "right": Shot(2, size=(160, 120), drift_ppm=50),
        "dark": Shot(3, size=(160, 120), led_gain=0),
    }
    paths, truths_s = zip(*(render(shot, log, tmp_path / name) for name, shot in shots.items()), strict=True)
    out = tmp_path / "new folder"
    done = rig_command(
        "sync",
        *paths,
        "--flashes",
        tmp_path / "flashes.csv",
        "--out",
        out,
        "--picture",
        "--rates",
        tmp_path / "rates.json",
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "LED not seen" in done.stdout.splitlines()[3]
    summary = json.loads((out / "sync.json").read_text())
    assert (summary["verdict"], summary["clips"][0]["verdict"]) == ("fail", "pass")
    assert [summary["clips"][2][key] for key in ("file", "offset_s", "drift_ppm", "error_bound_s")] == [
        "dark.mov",
        None,
        None,
        None,
    ]
    assert [float(row["time_s"]) for row in read_rows(out / "left_frames.csv")] == pytest.approx(truths_s[0], abs=1e-3)
    assert {row["time_s"] for row in read_rows(out / "dark_frames.csv")} == {""}
    assert json.loads((tmp_path / "rates.json").read_text()).keys() == {"left", "right"}
    assert cv2.imread(str(out / "sync.png")).shape[0] > 3 * 150


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sync", "absent.mov", "b.mov", "--out", "out"], "absent.mov is not a file"),
        (["verify", "absent"], "absent is not a folder"),
        (["init", "new", "--protocol", "open-surgary"], "Did you mean 'open-surgery'?"),
        (["enrol", "--group", "traine"], "Did you mean 'trainee'?"),
        (["consent", "P009", "--grant", "record"], "no participant 'P009'"),
        (["enrol", "--study", "absent"], "absent is not a study"),
        (["daemon", "--rig", "sessions/one/protocol.toml"], "unknown key"),
    ],
)
def test_unusable_input_exits_with_2_and_one_line(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    new_study(tmp_path / "sessions" / "one")
    done = rig_command(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_the_command_line_starts_without_the_heavy_libraries():
    script = (
        "import sys, rig.cli.app, rig.daemon.offline; "
        "print({'numpy', 'av', 'cv2', 'pydantic', 'textual'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_lab_can_open_a_study_to_its_group_and_to_nobody_else(tmp_path):
    assert rig_command("init", tmp_path / "study", "--group-access").returncode == 0
    assert rig_command("enrol", "--group", "expert", "--study", tmp_path / "study").returncode == 0
    assert {path.stat().st_mode & 0o067 for path in (tmp_path / "study").rglob("*")} == {0o060}
