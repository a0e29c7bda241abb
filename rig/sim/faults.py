"""Faults that can be switched on in a running simulator, through a file in its folder."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rig.errors import InputError
from rig.study.protocol import choose

FAULTS_FILE = "faults.json"
BENCH = "bench"
RECORDING = "recording"
# What the names of the simulator's other cameras begin with.
NETWORK_CAMERA, ACTION_CAMERA = "net", "gopro"

CAMERA_FAULTS = {
    "covered": "a hand hides the LED",
    "unplugged": "the USB cable is out; the camera goes on filming",
    "off": "no power: the clip ends, and the camera restarts when power returns",
    "silent": "no answer over USB while filming",
    "odd-status": "an undocumented movie status while filming",
    "lost-frame": "one frame goes missing, with no trace in the timestamps",
    "low-battery": "the battery is nearly empty",
    "card-full": "the card is full, and a clip in progress ends",
    "card-error": "the card cannot be read",
    "corrupt-transfer": "downloads have the right length and wrong bytes",
    "short-transfer": "downloads break off halfway",
    "huge-clip": "clips report a size past 2 GiB",
    "no-chdk": "CHDK did not boot",
    "black-screen": "photo software listed the card, which blocks record mode",
    "script-ends": "the running script is aborted",
    "bumped": "it is turned by half a degree",
    "zoomed": "its lens is zoomed in by 3 %",
    "swapped": "a spare camera, with another serial and lens, is in its place",
    "no-focus": "it meters, but finds no focus",
    "locks-lost": "its focus and exposure locks end with each clip",
    "standby-status": "between clips it reports status 6, which also means not recording",
    "other-model": "it is another PowerShot",
}
LIVE_FAULTS = {
    "covered": "a hand hides the LED",
    "unplugged": "the capture device is gone",
    "stalled": "reads hang, as when HDMI is pulled",
    "no-signal": "colour bars at full rate",
    "frozen": "the same picture at full rate",
    "bumped": "it is turned by half a degree",
}
ACTION_CAMERA_SWITCHES = {RECORDING: "someone has started it", "covered": "a hand hides the LED"}
BOX_FAULTS = {
    "unplugged": "no answer on the port",
    "reset": "the box restarts",
    "garbled": "some lines arrive damaged",
    "pedal": "the foot pedal is down",
}
BENCH_SCENES = {
    "board-waved": "someone moves the default calibration board over the bench",
    "board-laid": "that board lies on the bench",
}
_DEMO_FAULTS = {
    "Cover the LED for C2": ("C2", "covered"),
    "Unplug C3": ("C3", "unplugged"),
    "Take out the battery of C4": ("C4", "off"),
    "Make C5 lose a frame": ("C5", "lost-frame"),
    "Unplug the network camera": ("net1", "unplugged"),
    "Pull the endoscope's HDMI": ("endo", "no-signal"),
    "Unplug the trigger box": ("box", "unplugged"),
    "Bump C1": ("C1", "bumped"),
    "Wave the calibration board": (BENCH, "board-waved"),
    "Lay the board on the bench": (BENCH, "board-laid"),
}


def faults_of(device: str) -> dict[str, str]:
    others = {"endo": LIVE_FAULTS, NETWORK_CAMERA: LIVE_FAULTS, ACTION_CAMERA: ACTION_CAMERA_SWITCHES}
    return (others | {"box": BOX_FAULTS, BENCH: BENCH_SCENES}).get(device.lower().rstrip("0123456789"), CAMERA_FAULTS)


def read_faults(folder: Path) -> dict[str, list[str]]:
    """Every device of the simulator, and the faults that it has now."""
    try:
        return dict(json.loads((folder / FAULTS_FILE).read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is no simulator's folder. Start one with `rig sim {folder}`.") from error


def write_faults(folder: Path, faults: dict[str, list[str]]) -> None:
    partial = folder / f".{FAULTS_FILE}"
    partial.write_text(json.dumps(faults), encoding="utf-8")
    partial.replace(folder / FAULTS_FILE)


def set_fault(folder: Path, device: str, fault: str, is_on: bool) -> None:
    faults = read_faults(folder)
    device = choose("simulated device", device, list(faults))
    fault = choose("fault", fault, list(faults_of(device)))
    faults[device] = sorted(set(faults[device]) - {fault} | ({fault} if is_on else set()))
    write_faults(folder, faults)


@dataclass(frozen=True)
class FaultSwitches:
    """A few telling faults for a newcomer to try in the demo, and hands for the cameras that need them."""

    folder: Path

    def states(self) -> dict[str, bool]:
        active = read_faults(self.folder)
        return {label: fault in active[device] for label, (device, fault) in _DEMO_FAULTS.items() if device in active}

    def switch(self, label: str, is_on: bool) -> None:
        set_fault(self.folder, *_DEMO_FAULTS[label], is_on)

    def press_record(self, cameras: Iterable[str], is_on: bool) -> None:
        """Returns when each camera has opened or closed its file."""
        for camera in cameras:
            set_fault(self.folder, camera, RECORDING, is_on)
            give_up_s = time.monotonic() + 20
            while any(self.card_of(camera).glob("DCIM/*/.unfinished")) != is_on and time.monotonic() < give_up_s:
                time.sleep(0.05)

    def card_of(self, camera: str) -> Path:
        return self.folder / "cards" / camera
