"""`rig.toml`: which devices make up the rig, and where they are."""

import re
from collections import Counter
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rig.errors import InputError
from rig.study.base import Label, Model, Text, read_toml
from rig.study.manifest import BOX, ENDOSCOPE, HOST

MAX_CAMERAS = 32
PTPIP_ADDRESS = re.compile(r"ptpip://(?P<host>[^:/\s]+)(?::(?P<port>\d{1,5}))?")


class CameraConfig(Model):
    name: Label
    serial: Text = Field(min_length=1)
    address: str = "usb"
    zoom_step: int = Field(default=0, ge=0, le=255)
    # 0 focuses once on what the camera sees, and locks there.
    focus_mm: int = Field(default=0, ge=0, le=65_535)

    @field_validator("address")
    @classmethod
    def _is_known(cls, address: str) -> str:
        match = PTPIP_ADDRESS.fullmatch(address)
        if address != "usb" and not (match and int(match["port"] or 0) < 2**16):
            raise ValueError(f'{address!r} must be "usb" or "ptpip://HOST:PORT"')
        return address


class BoxConfig(Model):
    port: Text = Field(min_length=1)


class EndoscopeConfig(Model):
    """Size, rate and format are asked of a device, and checked against whatever source."""

    source: Text = Field(min_length=1)
    driver: Literal["v4l2", "dshow", "avfoundation", "stream"]
    width: int | None = Field(default=None, gt=0)
    height: int | None = Field(default=None, gt=0)
    fps: float | None = Field(default=None, gt=0, le=240)
    input_format: Text | None = None

    @model_validator(mode="after")
    def _can_be_asked_for(self) -> Self:
        if self.driver in ("dshow", "avfoundation") and self.input_format == "mjpeg":
            raise ValueError(f"{self.driver} cannot be asked for mjpeg. Remove input_format; what it gives is recorded")
        if self.driver == "avfoundation" and not self.fps:
            raise ValueError("avfoundation needs fps. Add the source's rate")
        return self


class RigConfig(Model):
    schema_version: Literal[1] = 1
    simulated: bool = False
    trigger: Literal["scheduled", "wired"] = "scheduled"
    cameras: list[CameraConfig] = Field(default=[], max_length=MAX_CAMERAS)
    box: BoxConfig | None = None
    endoscope: EndoscopeConfig | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        names = [camera.name.lower() for camera in self.cameras] + [ENDOSCOPE, BOX, HOST]
        for kind, values in (("name", names), ("serial", [camera.serial.upper() for camera in self.cameras])):
            for value, count in Counter(values).items():
                if count > 1:
                    raise ValueError(f"cameras: the {kind} {value!r} is already in use. Give each camera its own")
        if not self.cameras and not self.endoscope:
            raise ValueError("there is no camera and no endoscope. Add [[cameras]] or [endoscope]")
        if self.trigger == "wired" and not self.box:
            raise ValueError("the wired trigger needs a [box]")
        return self


def find_rig_file(given: Path | None, study: Path | None = None) -> Path:
    candidates = [given] if given else [folder / "rig.toml" for folder in (study, Path()) if folder]
    for path in candidates:
        if path.is_file():
            return path.resolve()
    raise InputError(
        f"There is no rig file at {candidates[-1]}. Name yours with --rig FILE or RIG_CONFIG; "
        "`rig setup` writes one, as `rig sim DIR` does for simulated hardware."
    )


def read_rig(path: Path) -> RigConfig:
    return read_toml(RigConfig, path)


def rig_to_toml(config: RigConfig) -> str:
    import tomlkit

    document = tomlkit.loads(tomlkit.dumps(config.model_dump(exclude_none=True)))
    document["trigger"] = tomlkit.item(config.trigger).comment('or "wired": the box drops the USB 5 V line')
    document["simulated"] = tomlkit.item(config.simulated).comment("simulated and real takes never share a study")
    return (
        "# The devices of one rig. A camera is known by its PTP serial, wherever it is plugged in.\n"
        + document.as_string()
    )
