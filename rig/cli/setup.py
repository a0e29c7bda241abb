"""From plugged-in devices to a rig that is known to work."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rig.cli.common import JsonOption, RigOption, print_checks, print_json, say
from rig.errors import InputError, RigError

if TYPE_CHECKING:
    from rig.devices.config import CameraConfig
    from rig.devices.discovery import FoundCamera

_NONE = "none"


def setup(
    rig: RigOption = None,
    camera: Annotated[
        list[str] | None, typer.Option(metavar="ptpip://HOST:PORT", help="Instead of USB. Repeat it.")
    ] = None,
    box: Annotated[str | None, typer.Option(metavar="PORT", help="If it is not found by itself.")] = None,
) -> None:
    """Find the devices, name each camera as it blinks, and write the rig file. Run it again to swap a camera."""
    from pydantic import ValidationError

    from rig.devices.box.driver import TriggerBox
    from rig.devices.config import RigConfig, read_rig, rig_to_toml
    from rig.devices.discovery import capture_devices, find_cameras, likely_box_ports
    from rig.devices.ownership import owning_devices
    from rig.study.base import describe
    from rig.study.disk import Disk

    path = (rig or Path("rig.toml")).resolve()
    old = read_rig(path) if path.exists() else RigConfig.model_construct()
    try:
        with owning_devices(path, old):
            settings = {**dict(old), "cameras": _named_cameras(old.cameras, list(find_cameras(camera or [])))}
            if port := box or (not old.box and _choose("trigger box", likely_box_ports())):
                with closing(TriggerBox(port)) as driver:
                    driver.beep(0.2)
                settings["box"] = {"port": port}
            if source := not old.endoscope and _choose("endoscope's capture device", capture_devices()):
                settings["endoscope"] = {
                    "source": source,
                    "driver": "v4l2",
                    "width": 1920,
                    "height": 1080,
                    "input_format": "mjpeg",
                }
        Disk().write(path, rig_to_toml(RigConfig.model_validate(settings)).encode())
    except ValidationError as error:
        raise InputError(f"{path} was not written: {describe(error)}") from error
    say(f"Wrote {path}. Set zoom and the endoscope's mode there; then run `rig selftest`.")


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
    from rig.devices.config import find_rig_file, read_rig
    from rig.devices.ownership import owning_devices
    from rig.selftest.report import write_report
    from rig.selftest.run import self_test

    path = find_rig_file(rig)
    with owning_devices(path, config := read_rig(path)):
        learnt = self_test(
            config, path.parent, seconds, sys.stdin.isatty() if power_cycle is None else power_cycle, say
        )
    report = write_report(learnt, path)
    if as_json:
        print_json(learnt.model_dump(mode="json"))
    else:
        print_checks(learnt.model_dump()["findings"])
    say(f"The report is {report}.")
    raise typer.Exit(any(finding.level == "failure" for finding in learnt.findings))


def _named_cameras(known: list["CameraConfig"], found: list["FoundCamera"]) -> list["CameraConfig"]:
    """A new camera that is given a known name takes that one's place and settings."""
    from rig.devices.camera.driver import Camera
    from rig.devices.config import CameraConfig

    if problems := [f"A camera at {one.address} cannot be opened: {one.problem}." for one in found if one.problem]:
        raise RigError(" ".join(problems))
    present = {one.serial.upper() for one in found}
    cameras = {camera.name.upper(): camera for camera in known}
    for one in (one for one in found if one.serial.upper() not in {camera.serial.upper() for camera in known}):
        taken = {name for name, camera in cameras.items() if camera.serial.upper() in present}
        suggestion = next(name for name in (*cameras, *(f"C{number}" for number in range(1, 99))) if name not in taken)
        name = ""
        with closing(Camera(CameraConfig(name="new", serial=one.serial, address=one.address))) as driver:
            while not (name.isascii() and name.isalnum()) or name.upper() in taken:
                driver.blink()
                name = typer.prompt(
                    f"A free name for the {one.model} that just blinked (? to see it again)", suggestion
                ).strip()
        replaced = cameras.get(name.upper(), driver.config.changed(name=name))
        cameras[name.upper()] = replaced.changed(serial=one.serial, address=one.address)
    return sorted(cameras.values(), key=lambda camera: (len(camera.name), camera.name))


def _choose(what: str, options: list[str]) -> str | None:
    if not options:
        say(f"No {what} was found. If the rig has one, add it to the rig file by hand.")
        return None
    answers = {str(number): option for number, option in enumerate(options, start=1)}
    say("\n".join(f"{number}  {option}" for number, option in answers.items()))
    # No default: a laptop's own webcam looks just like a capture device, and would film faces.
    while (answer := typer.prompt(f"Which is the {what}? A number, or {_NONE}").strip().lower()) not in (
        *answers,
        _NONE,
    ):
        pass
    return answers.get(answer)
