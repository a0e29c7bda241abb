"""A loopback port that serves each connection in a thread, until the world closes."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from rig.errors import DeviceError
from rig.sim.world import World


class Listener:
    def __init__(self, world: World, serve: Callable[[socket.socket], None], preferred_port: int) -> None:
        self._world, self._serve = world, serve
        try:
            self._socket = socket.create_server(("127.0.0.1", preferred_port))
        except OSError:
            self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.settimeout(0.1)
        self.port: int = self._socket.getsockname()[1]

    def run(self) -> None:
        links: dict[threading.Thread, socket.socket] = {}
        with self._socket:
            while not self._world.closing.is_set():
                with suppress(TimeoutError):
                    link = self._socket.accept()[0]
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    thread = threading.Thread(target=self._serve_until_lost, args=(link,))
                    links = {other: held for other, held in links.items() if other.is_alive()} | {thread: link}
                    thread.start()
        for thread, link in links.items():
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _serve_until_lost(self, link: socket.socket) -> None:
        with link, suppress(OSError, DeviceError):
            self._serve(link)
