"""The daemon's end of the flashing page. It has a small server of its own, which can serve nothing but that page."""

import ipaddress
import json
import logging
import queue
import secrets
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from rig.devices.box.clock import BoxClock
from rig.devices.light import Burst, Light
from rig.errors import DeviceError

LOOPBACK = "127.0.0.1"
_NOT_OPEN = "The light's page is not showing. Open it from the monitor (press l), and keep it in view."
_FILES = {"": ("light.html", "text/html"), "light.js": ("light.js", "text/javascript")}
_PING_EVERY_S, _SILENT_S = 0.05, 2.0
_FEWEST_PINGS = 5
_MAX_MESSAGE_BYTES = 2**14
# A screen draws the patch's top before its bottom, and its pixels turn on and off unequally fast.
_DISPLAY_ERROR_S = 0.002
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class ScreenLight(Light):
    """The page that was opened last is the light."""

    def __init__(self) -> None:
        self.resets = 0
        self._secret, self._servers = secrets.token_urlsafe(12), dict[str, Server]()
        self._page: _Page | None = None

    def address(self, host: str = LOOPBACK) -> str:
        """Nothing listens on an address before it is asked for here."""
        if host not in self._servers:
            try:
                self._servers[host] = serve(
                    self._attend, host, 0, process_request=self._answer, max_size=_MAX_MESSAGE_BYTES, logger=_QUIET
                )
            except OSError as error:
                raise DeviceError(f"The light's page cannot be served on {host}: {error.strerror}.") from error
            threading.Thread(target=self._servers[host].serve_forever, daemon=True).start()
        return f"http://{host}:{self._servers[host].socket.getsockname()[1]}/{self._secret}/"

    def check(self) -> None:
        self._shown_page()

    def play(self, states_us: Sequence[int]) -> Burst:
        return self._shown_page().play(states_us)

    def light(self, duration_s: float) -> None:
        self._shown_page().send(light_ms=duration_s * 1e3)

    def beep(self, duration_s: float) -> None:
        self._shown_page().send(beep_ms=duration_s * 1e3)

    def drop_5v(self, duration_s: float) -> None:
        raise DeviceError("A screen cannot trigger cameras. Use the scheduled trigger.")

    def close(self) -> None:
        if self._page:
            self._page.connection.close()
        while self._servers:
            self._servers.popitem()[1].shutdown()

    def _shown_page(self) -> _Page:
        if (page := self._page) is None or not page.is_showing:
            raise DeviceError(_NOT_OPEN)
        return page

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets the request become a WebSocket."""
        secret, _, name = request.path.removeprefix("/").partition("/")
        own = "{}:{}".format(*connection.local_address)
        origins = request.headers.get_all("Origin")
        is_ours = request.headers.get_all("Host") == [own] and origins in ([], [f"http://{own}"])
        if not (is_ours and secrets.compare_digest(secret.encode(errors="replace"), self._secret.encode())):
            return connection.respond(403, "Open the light from the rig's monitor.\n")
        if name == "socket":
            return None
        if name not in _FILES:
            return connection.respond(404, "There is only the light here.\n")
        response = connection.respond(200, Path(__file__).with_name(_FILES[name][0]).read_text("utf-8"))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = f"{_FILES[name][1]}; charset=utf-8"
        return response

    def _attend(self, connection: ServerConnection) -> None:
        replaced, self._page = self._page, (page := _Page(connection))
        if replaced:
            replaced.connection.close(reason="Another page is the light now.")
        with suppress(ConnectionClosed, ValueError, TypeError, KeyError, OverflowError):
            page.listen()


class _Page:
    def __init__(self, connection: ServerConnection) -> None:
        self.connection, self._clock, self._lock = connection, BoxClock(), threading.Lock()
        self._shown_s = 0.0
        self._edges_ms: queue.SimpleQueue[list[float]] = queue.SimpleQueue()

    @property
    def is_showing(self) -> bool:
        return len(self._clock) >= _FEWEST_PINGS and time.monotonic() - self._shown_s < _SILENT_S

    def send(self, **message: object) -> None:
        try:
            self.connection.send(json.dumps(message))
        except ConnectionClosed as error:
            raise DeviceError(_NOT_OPEN) from error

    def play(self, states_us: Sequence[int]) -> Burst:
        self._edges_ms = edges = queue.SimpleQueue[list[float]]()
        self.send(states_ms=[state_us / 1e3 for state_us in states_us])
        with suppress(queue.Empty):
            if len(edges_ms := edges.get(timeout=sum(states_us) / 1e6 + _SILENT_S)) == len(states_us) + 1:
                with self._lock:
                    own_s = np.array([self._clock.unwrap_s(round(edge_ms * 1e3)) for edge_ms in edges_ms])
                    times_s, error_s = self._clock.to_take_clock(own_s)
                return Burst(own_s, times_s, float(error_s) + _DISPLAY_ERROR_S)
        raise DeviceError("The light's page was hidden or closed during a burst. Keep it in view.")

    def listen(self) -> None:
        while True:
            sent_s = time.monotonic()
            self.connection.send('{"ping": true}')
            while "now_ms" not in (message := self._receive()):
                self._edges_ms.put(list(map(float, message["edges_ms"])))
            with self._lock:
                self._clock.add_ping(sent_s, round(message["now_ms"] * 1e3), time.monotonic())
            self._shown_s = sent_s if message["is_showing"] else 0.0
            time.sleep(_PING_EVERY_S)

    def _receive(self) -> dict[str, Any]:
        return dict(json.loads(self.connection.recv()))


def local_network_address() -> str:
    """This computer's address on a private network, for a phone to reach it by."""
    is_up = {name: stats.isup for name, stats in psutil.net_if_stats().items()}
    addresses = [
        ipaddress.ip_address(found.address)
        for name, all_found in psutil.net_if_addrs().items()
        for found in all_found
        if found.family == socket.AF_INET and is_up.get(name)
    ]
    usable = [one for one in addresses if one.is_private and not one.is_loopback and not one.is_link_local]
    if not usable:
        raise DeviceError("This computer is on no private network. Connect it to the same Wi-Fi as the phone.")
    # Containers and virtual machines mostly get addresses that begin with 172.
    return str(min(usable, key=lambda address: str(address).startswith("172.")))
