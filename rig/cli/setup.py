"""From plugged-in devices to a rig that is known to work."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import JsonOption, RigOption, print_checks, print_json, say
lazy from rig.checks import failures
lazy from rig.cli.technician import TerminalTechnician
lazy from rig.devices.config import find_rig_file, read_rig
lazy from rig.devices.ownership import owning_devices
lazy from rig.selftest.report import write_report
lazy from rig.selftest.run import self_test
lazy from rig.setup import set_up_rig


def setup(
    rig: RigOption = None,
    camera: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A camera's rtsp://, http:// or ptpip:// address. Repeat it for each."),
    ] = None,
    hand_started: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A camera that is started by hand. Repeat it for each.")
    ] = None,
    box: Annotated[str | None, typer.Option(metavar="PORT", help="If it is not found by itself.")] = None,
) -> None:
    """Find the devices, name each camera, and write the rig file. Run it again to add or swap a camera."""
    technician = TerminalTechnician(camera or [], hand_started or [])
    checks = set_up_rig((rig or Path("rig.toml")).resolve(), technician, box)
    print_checks(check.model_dump() for check in checks)
    missing = list(dict.fromkeys(check.device for check in failures(checks)))
    print(f"Found: {', '.join(dict.fromkeys(one.device for one in checks if one.device not in missing)) or 'nothing'}.")
    print(f"Missing or not working: {', '.join(missing) or 'nothing'}.")
    say("Put that right, and run `rig setup` again." if missing else "Next: rig selftest")


def selftest(
    rig: RigOption = None,
    seconds: Annotated[float, typer.Option(min=2, max=120, help="The length of the longest take.")] = 40,
    power_cycle: Annotated[
        bool | None,
        typer.Option(help="Have you switch the cameras off and on, to see how lenses return. Default: in a terminal."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record a few takes of the empty bench, measure how the devices behave, and keep that beside the rig file."""
    path = find_rig_file(rig)
    with owning_devices(path, config := read_rig(path)):
        results = self_test(
            config, path.parent, seconds, sys.stdin.isatty() if power_cycle is None else power_cycle, say
        )
    report = write_report(results, path)
    if as_json:
        print_json(results.model_dump(mode="json"))
    else:
        print_checks(results.model_dump()["findings"])
    say(f"The report is {report}.")
    raise typer.Exit(any(finding.level == "failure" for finding in results.findings))
