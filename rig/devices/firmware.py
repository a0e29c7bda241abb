"""Where the camera's script and the box's source are, in a wheel or in a checkout."""

from pathlib import Path


def firmware_folder() -> Path:
    package = Path(__file__).parent.parent
    inside = package / "firmware_scripts"
    return inside if inside.is_dir() else package.parent / "firmware_scripts"
