import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rig.capture.states import diagram
from rig.devices.config import RigConfig
from rig.sim.faults import BOX_FAULTS, CAMERA_FAULTS, ENDOSCOPE_FAULTS

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_state_diagram_is_the_state_table():
    assert block("architecture.md", "mermaid") == diagram() + "\n"


def test_the_example_rig_file_is_valid():
    assert RigConfig.model_validate(tomllib.loads(block("hardware.md", "toml"))).endoscope.fps == 25


def test_the_example_script_records_a_take(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        ["sh", "-ec", block("commands.md", "sh")], cwd=tmp_path, env=environment, start_new_session=True
    ) as script:
        try:
            assert script.wait() == 0
        finally:
            os.killpg(script.pid, signal.SIGTERM)
    assert '"status": "accepted"' in next(tmp_path.rglob("manifest.json")).read_text()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "sessions" / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_simulated_fault_is_documented():
    documented = set(re.findall(r"`([a-z-]+)`", (ROOT / "docs" / "safety.md").read_text("utf-8")))
    assert {*CAMERA_FAULTS, *ENDOSCOPE_FAULTS, *BOX_FAULTS} - documented == {"pedal"}
