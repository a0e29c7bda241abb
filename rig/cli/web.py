"""`rig web`: the pages in a browser."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from rig.cli.common import WithParentOption, say
from rig.cli.selection import DataOption
from rig.study.home import find_data
lazy from rig.processes import when_parent_ends
lazy from rig.web.server import serve


def web(
    study: DataOption = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8421, or any that is free.")] = None,
    with_parent: WithParentOption = False,
) -> None:
    """Serve the live monitor, the player and labelling to a browser on this computer, and print their address."""

    def announce(address: str) -> None:
        print(address, flush=True)
        say("Open that address in a browser. Keep it private: it opens the study's video. Ctrl-C ends this.")

    if with_parent:
        when_parent_ends(lambda: os._exit(0))
    if sys.platform != "win32":
        os.nice(5)  # A recording on this computer comes first.
    with suppress(KeyboardInterrupt):
        serve(find_data(study), port, announce)
