"""Child processes that outlive their terminal but not their parent, and never keep it waiting."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

# For Popen, so that neither Ctrl-C nor a closed terminal reaches the child. The flags are a new group and no window.
DETACHED: dict[str, Any] = {"creationflags": 0x08000200} if sys.platform == "win32" else {"start_new_session": True}


def when_parent_ends(action: Callable[[], object]) -> None:
    """However the parent dies, its end of our standard input closes."""
    # On Windows, loading a library hangs while a read of standard input itself is pending.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(pipe, 1)
        action()

    threading.Thread(target=wait, daemon=True).start()


def end_with_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def open_quietly(path_or_address: str) -> bool:
    """In the desktop's own program for it, whose messages must not reach our terminal. False if none could start."""
    if sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    opener = [sys.executable, "-P", "-c", "import sys, typer; sys.exit(typer.launch(sys.argv[1]))", path_or_address]
    quiet = subprocess.DEVNULL
    return subprocess.run(opener, stdin=quiet, stdout=quiet, stderr=quiet, **DETACHED).returncode == 0
