"""A live source's keys in the rig file."""

import sys
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from rig.devices.kind import SourceConfig
from rig.study.base import Model, Text

Driver = Literal["v4l2", "dshow", "avfoundation", "stream"]
_DRIVERS: dict[str, Driver] = {"win32": "dshow", "darwin": "avfoundation"}
SYSTEM_DRIVER = _DRIVERS.get(sys.platform, "v4l2")


class LiveInputConfig(Model):
    """Size, rate and format are asked of a device, and checked against what any source gives."""

    source: Text = Field(min_length=1, repr=False)
    # By default, "stream" for a URL and the system's own driver for anything else.
    driver: Driver | None = None
    width: int | None = Field(default=None, gt=0)
    height: int | None = Field(default=None, gt=0)
    fps: float | None = Field(default=None, gt=0, le=240)
    input_format: Text | None = None
    # For a webcam on Linux. Without a value, each is locked wherever the camera's automatics have put it.
    exposure_s: float | None = Field(default=None, ge=0.0001, le=1)
    focus: int | None = Field(default=None, ge=0)
    white_balance_k: int | None = Field(default=None, ge=1000, le=20_000)
    gain: int | None = Field(default=None, ge=0)
    mains_hz: Literal[50, 60] | None = None

    @property
    def is_url(self) -> bool:
        return "://" in self.source

    @property
    def chosen_driver(self) -> Driver:
        return self.driver or ("stream" if self.is_url else SYSTEM_DRIVER)

    @property
    def controls(self) -> dict[str, float]:
        return self.model_dump(
            include={"exposure_s", "focus", "white_balance_k", "gain", "mains_hz"}, exclude_none=True
        )

    @model_validator(mode="after")
    def _can_be_asked_for(self) -> Self:
        driver = self.chosen_driver
        if driver in ("dshow", "avfoundation") and self.input_format == "mjpeg":
            raise ValueError(f"{driver} cannot be asked for mjpeg. Remove input_format; what it gives is recorded")
        if driver == "avfoundation" and not self.fps:
            raise ValueError("avfoundation needs fps. Add the source's rate")
        if self.controls and driver != "v4l2":
            raise ValueError(f"{min(self.controls)} can only be set through v4l2. Remove it, and set it on the camera")
        if self.is_url:
            try:
                _ = urlsplit(self.source).port
            except ValueError:
                remedy = "In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"
                raise ValueError(f"source is no valid URL. {remedy}") from None
        return self


class LiveConfig(LiveInputConfig, SourceConfig):
    kind: Literal["live"] = "live"

    @property
    def device(self) -> str | None:
        """A network camera serves many clients at once."""
        if self.chosen_driver == "v4l2":
            return str(Path(self.source).resolve())
        return None if self.chosen_driver == "stream" else self.source

    @property
    def lens(self) -> dict[str, int | None]:
        return {"focus": self.focus} if self.chosen_driver == "v4l2" else {}
