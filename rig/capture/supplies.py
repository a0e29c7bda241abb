"""For how many more minutes batteries, cards and the disk will last."""

import shutil

from rig.capture.checks import Check, Level, finding
from rig.capture.station import CameraDevice, Station
from rig.devices.endoscope.recorder import RESERVED_DISK_BYTES
from rig.study.manifest import HOST
from rig.study.store import Store

CAMERA_BYTES_PER_S = 1.5e6
_ENDOSCOPE_BYTES_PER_S = 8e6
# Canon's figure for a full NB-11L is about an hour of filming.
_FULL_BATTERY_MINUTES = 55
_FEWEST_MINUTES = 3
_COMFORTABLE_MINUTES = 15


def _minutes_check(device: str, subject: str, minutes: float, remedy: str) -> Check:
    level: Level = "failure" if minutes < _FEWEST_MINUTES else "warning" if minutes < _COMFORTABLE_MINUTES else "ok"
    left = f"{subject} {minutes:.0f} min" if minutes < 600 else f"{subject} {minutes / 60:.0f} h"
    return finding(device, subject, level, left if level == "ok" else f"{left} left. {remedy}")


def supplies_of(camera: CameraDevice, filmed_s: float = 0.0) -> list[Check]:
    if (status := camera.status) is None:
        return []
    battery_minutes = status.battery_share * _FULL_BATTERY_MINUTES
    card_minutes = max(0.0, status.free_bytes / CAMERA_BYTES_PER_S - filmed_s) / 60
    battery = _minutes_check(camera.name, "battery", battery_minutes, "Change it, or use mains.")
    card = _minutes_check(camera.name, "card", card_minutes, "Clear verified clips, or change the card.")
    return [battery, card] if status.free_bytes >= 0 else [battery]


def disk_check(station: Station, store: Store) -> Check:
    # A clip is on disk twice while its sound is dropped.
    bytes_per_s = 2 * CAMERA_BYTES_PER_S * len(station.cameras) + _ENDOSCOPE_BYTES_PER_S * bool(station.endoscope)
    free_bytes = max(0, shutil.disk_usage(store.root).free - RESERVED_DISK_BYTES)
    return _minutes_check(HOST, "disk", free_bytes / max(bytes_per_s, 1) / 60, "Free some space.")
