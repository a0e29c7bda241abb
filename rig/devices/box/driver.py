"""The trigger box over a serial port. A thread listens; calls block."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import serial

from rig.devices.box.clock import BoxClock
from rig.devices.box.lines import EVENT, PROTOCOL_VERSION, LineReader, encode_line
from rig.devices.box.ports import open_port
from rig.devices.light import Burst, Light
from rig.errors import DeviceError

_BAUD, _BITS_PER_BYTE = 115_200, 10
# Opening the port resets an Arduino, whose bootloader then waits up to 2 s.
_BOOT_S = 4.0
_ANSWER_S = 0.3
_TRIES = 4
_PING_EVERY_S = 0.05
_SILENT_S = 2.0
_STATES_PER_LINE = 8


def _ping(ping_id: str) -> bytes:
    """As long as its answer, so that both take equally long on the wire."""
    return encode_line(ping_id, "TIME", "0" * 10)


class TriggerBox(Light):
    def __init__(self, port: str, on_pedal: Callable[[], object] = lambda: None) -> None:
        self.port, self.on_pedal = port, on_pedal
        # Counts restarts other than the one that opening the port causes.
        self.resets = 0
        self._serial: serial.Serial | None = None
        self._listener: threading.Thread | None = None
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._ids = itertools.cycle(range(1, 2**16))
        self._clock = BoxClock()
        self._answers: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        self._pings_sent_s: dict[str, float] = {}
        self._edges_s: dict[int, float] = {}
        self._burst_over = threading.Event()
        self._greeted = False
        self._heard_s = 0.0

    def check(self) -> None:
        """Connects if need be."""
        if self._listener and self._listener.is_alive() and time.monotonic() - self._heard_s < _SILENT_S:
            return
        self.close()
        try:
            self._serial = open_port(self.port, baudrate=_BAUD, timeout=0.01, write_timeout=1, exclusive=True)
        except (OSError, ValueError) as error:
            raise self._error(
                f"it cannot be opened ({error}). Check its cable, and that you may use serial ports"
            ) from error
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._serial.set_low_latency_mode(True)  # An FTDI chip otherwise holds answers back for 16 ms.
        self._clock, self._greeted = BoxClock(), False
        self._listener = threading.Thread(target=self._listen, args=(self._serial,), name="box", daemon=True)
        self._listener.start()
        try:
            version = self._ask("HELLO", tries=round(_BOOT_S / _ANSWER_S))
            if version != [str(PROTOCOL_VERSION)]:
                raise self._error("its firmware speaks another protocol. Flash firmware_scripts/trigger_box again")
        except DeviceError:
            self.close()
            raise
        self._greeted = True

    def close(self) -> None:
        port, self._serial = self._serial, None
        if self._listener:
            self._listener.join()
        if port:
            port.close()
        self._listener = None

    def load(self, states_us: Sequence[int]) -> None:
        self.check()
        for first in range(0, len(states_us), _STATES_PER_LINE):
            self._ask("LOAD", first, *states_us[first : first + _STATES_PER_LINE])

    def play(self, states_us: Sequence[int]) -> Burst:
        """Returns when the LED is dark again."""
        self.load(states_us)
        resets, self._edges_s = self.resets, {}
        self._burst_over.clear()
        self._ask("PLAY", len(states_us))
        planned_s = np.cumsum([0, *states_us]) / 1e6
        self._burst_over.wait(1.02 * planned_s[-1] + 0.5)
        with self._lock:
            if self.resets != resets or max(self._edges_s, default=0) < len(states_us) - 1 or len(self._clock) < 2:
                raise self._error("it restarted or fell silent during a burst. Check its cable")
            # The timer keeps the code exactly, so an edge whose line was garbled follows from the others.
            start_s = np.median(
                [at_s - planned_s[edge] for edge, at_s in self._edges_s.items() if edge < len(planned_s)]
            )
            box_times_s = np.array([self._edges_s.get(edge, start_s + at_s) for edge, at_s in enumerate(planned_s)])
            times_s, error_s = self._clock.to_take_clock(box_times_s)
            # The time that a ping spends on the wire is known. A link that is quicker than that has no such wire.
            wire_s = _BITS_PER_BYTE * len(_ping("1")) / _BAUD
            return Burst(box_times_s, times_s, float(error_s - wire_s if error_s > wire_s else error_s))

    def light(self, duration_s: float) -> None:
        self._pulse("LED", duration_s)

    def beep(self, duration_s: float) -> None:
        self._pulse("BEEP", duration_s)

    def drop_5v(self, duration_s: float) -> None:
        self._pulse("DROP", duration_s)

    def _pulse(self, verb: str, duration_s: float) -> None:
        self.check()
        self._ask(verb, round(duration_s * 1000))

    def _ask(self, *words: object, tries: int = _TRIES) -> list[str]:
        request_id = str(next(self._ids))
        for _ in range(tries):
            self._write(encode_line(request_id, *words))
            give_up_s = time.monotonic() + _ANSWER_S
            with suppress(queue.Empty):
                while (answer := self._answers.get(timeout=max(0, give_up_s - time.monotonic())))[0] != request_id:
                    pass
                if answer[1] != "OK":
                    raise self._error(f"it refused {words[0]} ({' '.join(answer[2:])})")
                return answer[2:]
        raise self._error("it does not answer. Check its cable, and that it runs firmware_scripts/trigger_box")

    def _write(self, line: bytes) -> None:
        try:
            if (port := self._serial) is None:
                raise OSError("the port is closed")
            with self._writing:  # Pings come from another thread.
                port.write(line)
        except OSError as error:
            raise self._error(f"writing failed ({error}). Check its cable") from error

    def _listen(self, port: serial.Serial) -> None:
        reader, ping_due_s = LineReader(), 0.0
        with suppress(OSError, DeviceError):  # The next call finds this thread gone, and reconnects.
            while self._serial is port:
                if self._greeted and time.monotonic() >= ping_due_s:
                    ping_id = str(next(self._ids))
                    ping = _ping(ping_id)
                    self._pings_sent_s = {ping_id: time.monotonic()}
                    self._write(ping)
                    ping_due_s = time.monotonic() + _PING_EVERY_S
                data = port.read(max(1, port.in_waiting))
                heard_s = time.monotonic()
                for words in reader.feed(data):
                    self._heard_s = heard_s
                    with self._lock, suppress(ValueError):
                        self._hear(words, heard_s)

    def _hear(self, words: list[str], heard_s: float) -> None:
        match words:
            case [ping_id, "TIME", box_us]:
                if ping_id in self._pings_sent_s:
                    self._clock.add_ping(self._pings_sent_s[ping_id], int(box_us), heard_s)
            case [sender, *_] if sender != EVENT:
                self._answers.put(words)
            case [_, "EDGE", edge, _, box_us]:
                self._edges_s[int(edge)] = self._clock.unwrap_s(int(box_us))
            case [_, "DONE", _]:
                self._burst_over.set()
            case [_, "BOOT", _]:
                self.resets += self._greeted
                self._clock = BoxClock()
                self._burst_over.set()
            case [_, "PEDAL"]:
                self.on_pedal()

    def _error(self, problem: str) -> DeviceError:
        return DeviceError(f"Trigger box at {self.port}: {problem}.")
