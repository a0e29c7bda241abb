"""One line of a preflight, or one alert during a take."""

from typing import Literal

from rig.study.base import Model

Level = Literal["ok", "warning", "failure"]


class Check(Model):
    device: str
    subject: str
    level: Level
    text: str
