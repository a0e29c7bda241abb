"""A simulated trigger box on a loopback port. The contract tests hold it and the firmware to one behaviour."""

import select
import socket
import threading
import time
from itertools import accumulate

import numpy as np

from rig.devices.box.lines import EVENT, PROTOCOL_VERSION, LineReader, encode_line
from rig.sim.world import World

_BOOTLOADER_S = 0.4
_LEAD_US = 20_000
_MAX_STATES = 127
_STATE_RANGE_US = range(5000, 250_001, 4)
_LONGEST_PULSE_MS = 10_000
_OUTPUTS = {"LED": "led", "BEEP": "buzzer", "DROP": "cut"}


class SimulatedBox:
    def __init__(self, world: World, random: np.random.Generator) -> None:
        # When each output last changed, or is going to.
        self.edges_s: dict[str, list[float]] = {"led": [], "buzzer": [], "cut": []}
        self._world, self._random = world, random
        self._rate = 1 + random.uniform(-0.004, 0.004)  # A ceramic resonator.
        self._link: socket.socket | None = None
        self._in_use = threading.Lock()
        self._restart()

    def box_us(self, time_s: float) -> int:
        return round((time_s - self._booted_s) * self._rate * 1e6)

    def serve(self, link: socket.socket) -> None:
        """Like an Arduino, it restarts when its port is opened, and has room for one program at a time."""
        if self._in_use.acquire(timeout=1):
            try:
                self._link = link
                self._restart()
                self._run(link)
            finally:
                self._in_use.release()

    def _run(self, link: socket.socket) -> None:
        was = dict.fromkeys(("reset", "pedal", "unplugged"), False)
        while not self._world.closing.is_set():
            data = b""
            if select.select([link], [], [], 0.005)[0] and not (data := link.recv(256)):
                return
            heard_s = time.monotonic()
            now = {name: self._world.has_fault("box", name) for name in was}
            began, was = {name for name in now if now[name] and not was[name]}, now
            if "reset" in began or now["unplugged"]:
                self._restart()
            elif heard_s >= self._booted_s:
                if "pedal" in began:
                    self._send(EVENT, "PEDAL")
                while self._reports and self._reports[0][0] <= heard_s:
                    self._send(EVENT, *self._reports.pop(0)[1])
                for words in self._reader.feed(data):
                    self._answer(words, heard_s)

    def _restart(self) -> None:
        self._booted_s = time.monotonic() + _BOOTLOADER_S
        self._reader = LineReader()
        self._states_us: list[int] = []
        self._reports: list[tuple[float, tuple[object, ...]]] = [(self._booted_s, ("BOOT", PROTOCOL_VERSION))]
        self._last: tuple[str, str] | None = None
        self._world.light([])
        self._world.line_low_until_s = 0.0

    def _send(self, *words: object) -> None:
        line = encode_line(*words)
        if self._world.has_fault("box", "garbled") and self._random.random() < 0.08:
            line = line.replace(b" ", b"#", 1)
        if self._link:
            self._link.sendall(line)

    def _answer(self, words: list[str], heard_s: float) -> None:
        request_id, verb, *arguments = words
        if verb == "TIME":
            self._send(request_id, "TIME", f"{self.box_us(heard_s) % 2**32:010}")
        elif verb == "HELLO":
            self._last = None
            self._send(request_id, "OK", PROTOCOL_VERSION)
        else:
            if not self._last or self._last[0] != request_id:
                self._last = (request_id, self._obey(verb, *(int(word) for word in arguments if word.isdecimal())))
            self._send(*self._last)

    def _obey(self, verb: str, number: int = 0, *states_us: int) -> str:
        now_s = time.monotonic()
        if verb in ("LOAD", "PLAY", "LED") and self._reports:
            return "ERR busy"
        if verb == "LOAD":
            return self._load(number, states_us)
        if verb == "PLAY":
            return self._play(number, now_s)
        if verb not in _OUTPUTS:
            return "ERR verb"
        if number > _LONGEST_PULSE_MS:
            return "ERR range"
        until_s = now_s + number / 1000 / self._rate
        if verb == "LED":
            self._world.light([(now_s, until_s)])
        elif verb == "DROP":
            self._world.line_low_until_s = until_s
        self.edges_s[_OUTPUTS[verb]] = [now_s, until_s]
        return "OK"

    def _load(self, first: int, states_us: tuple[int, ...]) -> str:
        if first > len(self._states_us):
            return "ERR gap"
        if first + len(states_us) > _MAX_STATES or not all(state in _STATE_RANGE_US for state in states_us):
            return "ERR range"
        self._states_us[first:] = states_us
        return "OK"

    def _play(self, count: int, now_s: float) -> str:
        if count != len(self._states_us) or count % 2 == 0:
            return "ERR count"
        edges_us = list(accumulate(self._states_us, initial=self.box_us(now_s) + _LEAD_US))
        edges_s = [self._booted_s + edge_us / 1e6 / self._rate for edge_us in edges_us]
        self._world.light(list(zip(edges_s[::2], edges_s[1::2], strict=True)))
        self.edges_s["led"] = edges_s
        self._reports = [
            (edge_s, ("EDGE", edge, 1 - edge % 2, edge_us % 2**32))
            for edge, (edge_s, edge_us) in enumerate(zip(edges_s, edges_us, strict=True))
        ]
        self._reports.append((edges_s[-1], ("DONE", len(edges_s))))
        return "OK"
