import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from rig.capture.states import diagram
from rig.devices.config import RigConfig
from rig.sim.faults import BOX_FAULTS, CAMERA_FAULTS, LIVE_FAULTS
from tests.benchmarks.__main__ import RUNS
from tests.support.footage import Shot, csv_of, make_log, render

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_state_diagram_is_the_state_table():
    assert block("architecture.md", "mermaid") == diagram() + "\n"


def test_every_benchmark_loads_and_the_one_command_runs_it():
    names = {path.stem for path in (ROOT / "tests" / "benchmarks").glob("[a-z]*.py")}
    assert names == {run.split()[0] for run in RUNS}
    for name in names:
        importlib.import_module(f"tests.benchmarks.{name}")


def test_the_example_rig_file_is_valid():
    assert RigConfig.model_validate(tomllib.loads(block("hardware.md", "toml"))).endoscope.fps == 25


def run_script(page, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        ["sh", "-ec", block(page, "sh")], cwd=folder, env=environment, start_new_session=True
    ) as script:
        try:
            assert script.wait() == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGTERM)


@pytest.mark.slow
def test_the_example_script_records_a_take(tmp_path):
    run_script("commands.md", tmp_path)
    assert '"status": "accepted"' in next(tmp_path.rglob("manifest.json")).read_text()


def test_the_researchers_guide_and_the_python_examples_run_on_the_stored_study(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "tests" / "fixtures" / "study-v1", tmp_path / "study")
    run_script("researcher.md", tmp_path)
    assert (tmp_path / "report" / "index.html").exists()
    monkeypatch.chdir(tmp_path)
    exec(block("python.md", "python"), {})
    assert capsys.readouterr().out.endswith("(2, 16, 224, 224, 3) I1\n")
    shutil.copytree(next(tmp_path.glob("study/calibration/*")), tmp_path / "calibration")
    exec(block("calibration.md", "python"), names := {})
    assert names["points_mm"][0] == pytest.approx([0, 0, 400], abs=0.01)


def test_the_sync_example_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "flashes.csv").write_bytes(csv_of(log := make_log(0, gap_s=1)))
    for seed, name in enumerate(("C1", "C2")):
        render(Shot(seed), log, tmp_path / name)[0].rename(tmp_path / f"{name}.MOV")
    monkeypatch.chdir(tmp_path)
    exec(block("sync.md", "python"), {})
    assert capsys.readouterr().out.count("pass None") == 2


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "sessions" / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_simulated_fault_is_documented():
    documented = set(re.findall(r"`([a-z-]+)`", (ROOT / "docs" / "safety.md").read_text("utf-8")))
    assert {*CAMERA_FAULTS, *LIVE_FAULTS, *BOX_FAULTS} - documented == {"pedal"}
