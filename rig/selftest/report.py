"""The self-test's report, for people and for the rig."""

from pathlib import Path

from rig.capture.selftest_results import SelfTestResults, read_results, results_file
from rig.errors import InputError
from rig.study.disk import Disk


def write_report(results: SelfTestResults, rig_file: Path) -> Path:
    """What an earlier test learnt is kept for a camera that this one missed, or did not power-cycle."""
    try:
        earlier = read_results(rig_file)
    except InputError:
        earlier = SelfTestResults()
    of_lens = {"return_degrees", "return_zoom_percent"}
    cameras = earlier.cameras | {
        serial: facts.changed(**earlier.of(serial).model_dump(include=of_lens))
        if facts.return_degrees is None
        else facts
        for serial, facts in results.cameras.items()
    }
    lines = [
        f"# Self-test of {rig_file.name}, {results.created_utc:%Y-%m-%d %H:%M} UTC\n",
        "| Device | Subject | Result | Finding |\n|---|---|---|---|",
        *(f"| {one.device} | {one.subject} | {one.level} | {one.text} |" for one in results.findings),
        "\nNot tried: a clip of more than 2 GiB, and deleting in record mode, which is known to crash these cameras.\n",
    ]
    report = results_file(rig_file).with_suffix(".md")
    Disk().write(results_file(rig_file), results.changed(cameras=cameras).to_json())
    Disk().write(report, "\n".join(lines).encode())
    return report
