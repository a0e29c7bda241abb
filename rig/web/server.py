"""Serving the pages on this computer only."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import cv2
import uvicorn

from rig.errors import InputError
from rig.web.app import make_app
from rig.web.library import Library

# A browser keeps a rater's name and unsaved work by port, so it is the same whenever it is free.
_USUAL_PORT = 8421


def serve(root: Path, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Until a signal ends it. `on_ready` is given the address, which holds the secret."""
    cv2.setNumThreads(1)  # Work is shared out by view.
    library, secret = Library(root), secrets.token_urlsafe(18)
    with _listen(port) as listener:
        config = uvicorn.Config(make_app(library, secret), log_level="warning", timeout_graceful_shutdown=2)
        config.ws_per_message_deflate = False  # JPEG does not shrink.
        on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/")
        uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Choose another, or leave --port out."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
