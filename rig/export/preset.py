"""How clips are cut and listed. A preset is a TOML file that a lab can copy and edit."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from rig.study.base import Key, Label, Model, read_toml
from rig.study.protocol import built_in_or_file


class Preset(Model):
    schema_version: Literal[1] = 1
    name: Key
    shares: dict[Key, PositiveFloat] = Field(min_length=1, max_length=20)
    # The rate is the first view's, held within these.
    min_fps: float = Field(default=25, gt=0, le=240)
    max_fps: float = Field(default=25, gt=0, le=240)
    short_side: int | None = Field(default=None, ge=16, le=4320)
    # A gesture is one clip, unless it is cut into pieces of this many frames. A short piece is looped.
    clip_frames: int | None = Field(default=None, ge=2, le=1000)
    min_leftover_frames: int = Field(default=1, ge=1)
    idle: bool = False
    # "lists": multi-label lists of their own. "rows": further classes, with a row for each of a clip's labels.
    errors: Literal["lists", "rows"] = "lists"
    # Only these groups' clips are in the error lists. Empty means all.
    error_groups: list[Key] = []
    # Endoscopes are left out, unless `--view` names one or there is no other view.
    cameras_only: bool = False
    max_imbalance: float | None = Field(default=None, ge=1)
    view_lists: bool = False
    cross_view: dict[Key, list[Label]] = {}
    unlabelled: bool = False
    style: Literal["videomae", "slam", "surgbench"] = "videomae"
    # What a loader calls a label, and the order in which it numbers them.
    rename: dict[Key, Key] = {}
    order: list[Key] = []

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.min_fps > self.max_fps:
            raise ValueError("min_fps cannot be above max_fps")
        if self.cross_view and self.cross_view.keys() != self.shares.keys():
            raise ValueError(f"cross_view needs the views of each part: {', '.join(self.shares)}")
        return self


def read_preset(name_or_path: str) -> Preset:
    path = built_in_or_file("preset", Path(__file__).with_name("presets"), name_or_path)
    return read_toml(Preset, path)
