"""For how many more minutes a battery, a card or the disk will last."""

from rig.checks import Check, Level, finding

_FEWEST_MINUTES = 3
_COMFORTABLE_MINUTES = 15


def time_left(supply: str, minutes: float) -> str:
    return f"{supply} {minutes:.0f} min" if minutes < 600 else f"{supply} {minutes / 60:.0f} h"


def check_supply(device: str, supply: str, minutes: float, remedy: str) -> Check:
    level: Level = "failure" if minutes < _FEWEST_MINUTES else "warning" if minutes < _COMFORTABLE_MINUTES else "ok"
    left = time_left(supply, minutes)
    return finding(device, supply, level, left if level == "ok" else f"{left} left. {remedy}")
