"""Finding out why a rig does not work, and packing what a helper would need to know."""

import asyncio
import json
import platform
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path

from rig.capture.checks import Check, finding, outcome
from rig.capture.preflight import check_signal
from rig.capture.station import Station
from rig.daemon.client import Client
from rig.devices.box.driver import TriggerBox
from rig.devices.camera.driver import Camera
from rig.devices.config import RigConfig, find_rig_file, read_rig
from rig.devices.discovery import bus_of_capture_device, find_cameras, usb_buses
from rig.devices.firmware import firmware_folder
from rig.devices.ownership import owning_devices
from rig.errors import InputError, NoDaemonError, RigError, writing_to
from rig.study.home import log_file, login_name
from rig.study.manifest import HOST
from rig.study.protocol import Recording


def examine(root: Path | None, rig_file: Path | None) -> list[Check]:
    """Through the study's daemon if it runs, since it holds the devices."""
    checks = list(_host_checks())
    with suppress(NoDaemonError), Client(root or Path()) as client:
        devices = client.status()["devices"]
        return checks + [
            finding(one["name"], "link", one["level"], f"{one['state']}. {one['detail']}") for one in devices
        ]
    checks += _cameras_on_usb()
    try:
        path = find_rig_file(rig_file, root)
        config = read_rig(path)
        scope = config.endoscope
        checks += bandwidth_checks(usb_buses(), bus_of_capture_device(scope.source) if scope else None)
        with owning_devices(path, config):
            return checks + asyncio.run(_device_checks(config))
    except RigError as error:
        return [*checks, finding(HOST, "rig file", "failure", str(error))]


def write_bundle(target: Path, root: Path | None, rig_file: Path | None, checks: list[Check]) -> None:
    """Only versions, checks, the rig file and the daemon's logs, which never hold notes or answers."""
    versions = {one.name: one.version for one in metadata.distributions()}
    files = {
        "host.json": json.dumps(
            {"python": sys.version, "platform": platform.platform(), "packages": versions}, indent=1
        ),
        "checks.json": json.dumps([check.model_dump() for check in checks], indent=1),
    }
    with suppress(InputError):
        files["rig.toml"] = find_rig_file(rig_file, root).read_text("utf-8", "replace")
    if root:
        files |= {
            path.name: path.read_text("utf-8", "replace")
            for path in log_file(root).parent.glob(f"{log_file(root).name}*")
        }
    remedy = "Name another file with --out"
    with writing_to(target, remedy), zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, _scrubbed(text, root))


def _scrubbed(text: str, root: Path | None) -> str:
    for private, public in ((root, "<study>"), (Path.home(), "<home>")):
        text = text.replace(str(private), public) if private and len(str(private)) > 1 else text
    text = re.sub(rf"\b{re.escape(login_name())}\b", "<user>", text)
    return re.sub(r"(?<![A-Za-z0-9])P\d{3,6}(?!\d)", "<participant>", text)


def _host_checks() -> Iterator[Check]:
    yield finding(
        HOST, "software", "ok", f"multicam-rig {metadata.version('multicam-rig')}, Python {platform.python_version()}"
    )
    yield finding(HOST, "firmware", "ok", f"in {firmware_folder()}")
    opencvs = sorted(
        {one.name for one in metadata.distributions() if one.name.lower().replace("_", "-").startswith("opencv-")}
    )
    if len(opencvs) > 1:
        remedy = f"They overwrite each other. Uninstall {' and '.join(opencvs)}, then install opencv-python-headless."
        yield finding(HOST, "OpenCV", "failure", f"{len(opencvs)} OpenCV packages are installed. {remedy}")


def _cameras_on_usb() -> Iterator[Check]:
    """Their serials are what the rig file needs."""
    for camera in find_cameras():
        found = (
            f"A Canon device is there, but {camera.problem}."
            if camera.problem
            else f"{camera.model}, serial {camera.serial}"
        )
        yield finding("USB", "camera", "warning" if camera.problem else "ok", found)


def bandwidth_checks(cameras: list[tuple[int, bool]], capture_bus: int | None) -> Iterator[Check]:
    if slow := sum(is_slow for _, is_slow in cameras):
        remedy = "Downloads will take thirty times as long. Use a USB 2 hub, and sound cables."
        yield finding("USB", "bandwidth", "warning", f"Cameras that run at USB 1 speed: {slow}. {remedy}")
    if any(bus == capture_bus for bus, _ in cameras):
        remedy = "Move it to a port on another bus, as `lsusb -t` shows them."
        yield finding(
            "USB", "bandwidth", "warning", f"The capture device shares bus {capture_bus} with cameras. {remedy}"
        )


async def _device_checks(config: RigConfig) -> list[Check]:
    with tempfile.TemporaryDirectory() as work, closing(Station(config, Recording(), Path(work))) as station:
        jobs = [camera.attempt(_read_card) for camera in station.cameras]
        await asyncio.gather(*jobs, *([station.box.attempt(TriggerBox.check)] if station.box else []))
        links = [outcome(one.name, "link", one.problem, "answers") for one in (*station.cameras, station.box) if one]
        return links + await check_signal(station)


def _read_card(camera: Camera) -> None:
    if camera.status().is_idle:
        camera.clips()
