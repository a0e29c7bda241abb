"""Locking a webcam's exposure, focus and white balance on Linux, which FFmpeg cannot do."""

import os
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
lazy import fcntl

# From the kernel's videodev2.h and v4l2-controls.h.
_GET_CONTROL, _SET_CONTROL = 0xC008561B, 0xC008561C
_USER, _CAMERA = 0x980900, 0x9A0900
CONTROL_IDS = {
    "automatic_exposure": _CAMERA + 1,
    "exposure_100us": _CAMERA + 2,
    "exposure_lowers_rate": _CAMERA + 3,
    "focus": _CAMERA + 10,
    "automatic_focus": _CAMERA + 12,
    "automatic_white_balance": _USER + 12,
    "automatic_gain": _USER + 18,
    "gain": _USER + 19,
    "mains_filter": _USER + 24,
    "white_balance_k": _USER + 26,
}
# The value that switches each automatic off.
_MANUAL = {
    "automatic_exposure": 1,
    "exposure_lowers_rate": 0,
    "automatic_focus": 0,
    "automatic_white_balance": 0,
    "automatic_gain": 0,
}
_LOCKED = ("exposure_100us", "focus", "white_balance_k", "gain")
_MAINS_FILTERS = {50: 1, 60: 2}


class Controls:
    """A second handle on the device, which works while it streams."""

    def __init__(self, device: str) -> None:
        self._descriptor = os.open(device, os.O_RDWR)

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self) -> dict[str, int]:
        """Only the controls that the device has."""
        values = {}
        for name, control_id in CONTROL_IDS.items():
            with suppress(OSError):
                values[name] = self._request(_GET_CONTROL, control_id, 0)
        return values

    @property
    def is_automatic(self) -> bool:
        return any(value != _MANUAL.get(name, value) for name, value in self.read().items())

    def lock(self, configured: Mapping[str, float]) -> list[str]:
        """Takes the rig file's keys. Gives the controls that did not read back as they were set."""
        now = self.read()
        wanted = {name: value for name, value in _MANUAL.items() if name in now} | _as_controls(configured)
        # The automatics go off first. A camera may then fall back to an older manual value, so the present one is set.
        for name, value in (wanted | {name: now[name] for name in _LOCKED if name in now} | wanted).items():
            with suppress(OSError):
                self._request(_SET_CONTROL, CONTROL_IDS[name], value)
        after = self.read()
        return [name for name, value in wanted.items() if after.get(name) != value]

    def _request(self, request: int, control_id: int, value: int) -> int:
        assert sys.platform != "win32"
        return int(struct.unpack("Ii", fcntl.ioctl(self._descriptor, request, struct.pack("Ii", control_id, value)))[1])


def _as_controls(configured: Mapping[str, float]) -> dict[str, int]:
    controls = {name: round(value) for name, value in configured.items() if name in CONTROL_IDS}
    if "exposure_s" in configured:
        controls["exposure_100us"] = round(configured["exposure_s"] * 10_000)
    if "mains_hz" in configured:
        controls["mains_filter"] = _MAINS_FILTERS[round(configured["mains_hz"])]
    return controls
