"""Which USB bus a device is on. Linux only."""

import re
from pathlib import Path


def bus_of_video_device(device: str, sysfs: Path = Path("/sys")) -> int | None:
    place = (sysfs / "class" / "video4linux" / Path(device).resolve().name / "device").resolve()
    return next((int(part[3:]) for part in place.parts if re.fullmatch(r"usb\d+", part)), None)
