"""`rig.toml`: which devices make up the rig, and where they are."""

import operator
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator
lazy import tomlkit

from rig.devices.kind import SourceConfig
from rig.devices.kinds import DEFAULT_KIND, KINDS
from rig.devices.live.config import LiveConfig, LiveInputConfig
from rig.errors import InputError
from rig.study.base import Model, Text, nearest, read_toml
from rig.study.manifest import BOX, ENDOSCOPE, HOST

MAX_CAMERAS = 32
_ANY_KIND = reduce(operator.or_, (kind.config for kind in KINDS.values()))


def _of_its_kind(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    if (kind := str(table.get("kind", DEFAULT_KIND)).lower()) not in KINDS:
        raise ValueError(f"the kind {kind!r} is unknown. {nearest(kind, list(KINDS))}")
    return KINDS[kind].config.model_validate(table | {"kind": kind})


class BoxConfig(Model):
    port: Text = Field(min_length=1)


class RigConfig(Model):
    schema_version: Literal[1] = 1
    simulated: bool = False
    trigger: Literal["scheduled", "wired"] = "scheduled"
    light: Literal["box", "screen"] = "box"
    cameras: list[
        Annotated[SerializeAsAny[SourceConfig], BeforeValidator(_of_its_kind, json_schema_input_type=_ANY_KIND)]
    ] = Field(default=[], max_length=MAX_CAMERAS)
    box: BoxConfig | None = None
    endoscope: LiveInputConfig | None = None

    @property
    def sources(self) -> list[SourceConfig]:
        """`[endoscope]` is short for a live source named endo."""
        if self.endoscope is None:
            return self.cameras
        return [*self.cameras, LiveConfig(name=ENDOSCOPE, role="endoscope", **dict(self.endoscope))]

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for name, count in Counter([*(source.name.lower() for source in self.sources), BOX, HOST]).items():
            if count > 1:
                raise ValueError(f"cameras: the name {name!r} is already in use. Give each camera its own")
        users: dict[str, str] = {}
        for source in self.sources:
            if source.device and users.setdefault(source.device, source.name) != source.name:
                raise ValueError(f"{users[source.device]} and {source.name} are the same device. Give each its own")
        if not self.sources:
            raise ValueError("there is no camera and no endoscope. Add [[cameras]] or [endoscope]")
        if self.trigger == "wired" and not (self.box and self.light == "box"):
            raise ValueError('the wired trigger needs a [box], and light = "box"')
        return self

    def with_sources(self, sources: list[SourceConfig], **changes: object) -> RigConfig:
        """Writes the live endoscope named endo as `[endoscope]`."""
        for source in sources:
            if isinstance(source, LiveConfig) and (source.name, source.role) == (ENDOSCOPE, "endoscope"):
                others = [other for other in sources if other is not source]
                keys = source.model_dump(include=set(LiveInputConfig.model_fields))
                return self.changed(cameras=others, endoscope=keys, **changes)
        return self.changed(cameras=sources, endoscope=None, **changes)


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
    document = tomlkit.loads(tomlkit.dumps(config.model_dump(exclude_none=True, exclude=_empty_lists(config))))
    document["trigger"] = tomlkit.item(config.trigger).comment('or "wired": the box drops the USB 5 V line')
    document["light"] = tomlkit.item(config.light).comment('"box", or "screen": a page in a browser flashes instead')
    document["simulated"] = tomlkit.item(config.simulated).comment("simulated and real takes never share a study")
    return "# The devices of one rig. Keep this file private if a URL in it has a password.\n" + document.as_string()


def with_source_changed(rig_toml: str, name: str, settings: Mapping[str, int]) -> str:
    """Comments and layout stay as they are."""
    document: Any = tomlkit.loads(rig_toml)
    tables = {table["name"]: table for table in document.get("cameras", [])}
    if (table := tables.get(name, document.get("endoscope") if name == ENDOSCOPE else None)) is None:
        raise InputError(f"The rig file no longer has {name}. Restart the daemon.")
    table.update(settings)
    return tomlkit.dumps(document)


def _empty_lists(config: RigConfig) -> set[str]:
    """After `cameras = []`, TOML would refuse a `[[cameras]]` that someone adds by hand."""
    return set() if config.cameras else {"cameras"}
