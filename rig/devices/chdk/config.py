"""A CHDK camera's keys in the rig file."""

import re
from typing import Literal

from pydantic import Field, field_validator

from rig.devices.kind import SourceConfig
from rig.study.base import Text

PTPIP_ADDRESS = re.compile(r"ptpip://(?P<host>[^:/\s]+)(?::(?P<port>\d{1,5}))?")


class ChdkConfig(SourceConfig):
    kind: Literal["chdk"] = "chdk"
    serial: Text = Field(min_length=1)
    address: str = "usb"
    zoom_step: int = Field(default=0, ge=0, le=255)
    # 0 focuses once on what the camera sees, and locks there.
    focus_mm: int = Field(default=0, ge=0, le=65_535)

    @property
    def device(self) -> str:
        return self.serial.upper()

    @property
    def lens(self) -> dict[str, int | None]:
        return {"zoom_step": self.zoom_step, "focus_mm": self.focus_mm}

    @field_validator("address")
    @classmethod
    def _is_known(cls, address: str) -> str:
        match = PTPIP_ADDRESS.fullmatch(address)
        if address != "usb" and not (match and int(match["port"] or 0) < 2**16):
            raise ValueError('write "usb" or "ptpip://HOST:PORT". A network camera needs kind = "live"')
        return address
