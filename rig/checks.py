"""One line of a preflight, or one alert during a take."""

from collections.abc import Container, Iterable
from typing import Literal

from rig.study.base import Model

Level = Literal["ok", "warning", "failure"]


class LedSpot(Model):
    """Where a view shows the LED, as shares of its width and height."""

    x: float
    y: float
    is_too_bright: bool


class Check(Model):
    device: str
    subject: str
    level: Level
    text: str
    led: LedSpot | None = None


def finding(device: str, subject: str, level: Level, text: str) -> Check:
    return Check(device=device, subject=subject, level=level, text=text)


def outcome(device: str, subject: str, problem: str | None, fine: str = "") -> Check:
    return finding(device, subject, "failure" if problem else "ok", problem or fine)


def failures(checks: Iterable[Check], excused: Container[str] = ()) -> list[Check]:
    return [check for check in checks if check.level == "failure" and check.device not in excused]


def in_words(checks: Iterable[Check]) -> str:
    return " ".join(dict.fromkeys(f"{check.device}: {check.text}" for check in checks))


UNKNOWN_READOUT = (
    "Times hold for the LED's row of the picture. A rolling shutter exposes other rows up to a frame earlier or later."
)
