"""The kinds of source. Each is a package here, whose `kind.py` has its `KIND`."""

from importlib import import_module

from rig.devices.kind import Kind

_PACKAGES = [
    "chdk",
    "live",
    "manual",
]
DEFAULT_KIND = "chdk"
KINDS: dict[str, Kind] = {name: import_module(f"rig.devices.{name}.kind").KIND for name in _PACKAGES}
