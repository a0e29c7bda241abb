"""The player that the pages and the offline report share."""

import re
from pathlib import Path

STATIC_FOLDER = Path(__file__).with_name("static")


def report_script() -> str:
    """The modules as one plain script, since a browser loads no module from a file."""
    modules = [
        (STATIC_FOLDER / f"{name}.js").read_text("utf-8") for name in ("dom", "tiles", "timeline", "player", "report")
    ]
    return re.sub(r"^import .*\n|^export ", "", "\n".join(modules), flags=re.MULTILINE)
