"""The self-test's report, for people and for the rig."""

from pathlib import Path

from rig.capture.learnt import Learnt, learnt_file, read_learnt
from rig.errors import InputError
from rig.study.disk import Disk


def write_report(learnt: Learnt, rig_file: Path) -> Path:
    """What an earlier test learnt is kept for a camera that this one missed, or did not power-cycle."""
    try:
        earlier = read_learnt(rig_file)
    except InputError:
        earlier = Learnt()
    of_lens = {"return_degrees", "return_zoom_percent"}
    cameras = earlier.cameras | {
        serial: facts.changed(**earlier.of(serial).model_dump(include=of_lens))
        if facts.return_degrees is None
        else facts
        for serial, facts in learnt.cameras.items()
    }
    lines = [
        f"# Self-test of {rig_file.name}, {learnt.created_utc:%Y-%m-%d %H:%M} UTC\n",
        "| Device | Subject | Result | Finding |\n|---|---|---|---|",
        *(f"| {one.device} | {one.subject} | {one.level} | {one.text} |" for one in learnt.findings),
        "\nNot tried: a clip of more than 2 GiB, and deleting in record mode, which is known to crash these cameras.\n",
    ]
    report = learnt_file(rig_file).with_suffix(".md")
    Disk().write(learnt_file(rig_file), learnt.changed(cameras=cameras).to_json())
    Disk().write(report, "\n".join(lines).encode())
    return report
