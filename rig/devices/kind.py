"""What a package provides to add a kind of source."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rig.checks import Check
from rig.devices.source import Source
from rig.study.base import Label, Model
from rig.study.manifest import Role


class SourceConfig(Model):
    """One `[[cameras]]` table. Each kind adds its own keys."""

    name: Label
    kind: str
    role: Role = "camera"

    @property
    def device(self) -> str | None:
        """Names what only one program can use at a time, if anything."""
        return None

    @property
    def lens(self) -> dict[str, int | None]:
        """Those of its keys that set zoom and focus, if the rig can set any."""
        return {}


@dataclass(frozen=True)
class Host:
    """What the program that runs a source offers it."""

    # A folder of the source's own, which the next daemon will be given too.
    work_folder: Path
    is_take_open: Callable[[], bool] = lambda: False


class Technician(Protocol):
    """Whoever runs `rig setup`."""

    # Addresses and names that they gave as options.
    addresses: Sequence[str]
    hand_started: Sequence[str]

    def tell(self, text: str) -> None: ...

    def ask(self, question: str) -> str | None:
        """None if they pass."""

    def ask_name(
        self, question: str, taken: Iterable[str], suggestion: str | None = None, show: Callable[[], None] | None = None
    ) -> str | None:
        """A valid name that is not taken; or None, where there is no suggestion. `show` points the device out."""


@dataclass(frozen=True)
class Kind:
    config: type[SourceConfig]
    open: Callable[[Any, Host], Source]
    # Given all the rig's sources so far, finds new ones. One that gets a known name takes that source's place.
    set_up: Callable[[Sequence[SourceConfig], Technician], Iterable[SourceConfig]]
    # What `rig doctor` should say about this computer, given the rig's sources.
    diagnose: Callable[[Sequence[SourceConfig]], Iterable[Check]] = lambda _: ()
