"""One camera. Calls block, and come one at a time."""

import hashlib
import math
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rig.arrays import Pixels
from rig.devices.chdk.config import ChdkConfig
from rig.devices.chdk.finder import open_camera
from rig.devices.chdk.live_view import decode_live_view
from rig.devices.chdk.ptp import PtpError, Sink
from rig.devices.chdk.resident import Resident
from rig.devices.chdk.session import ChdkSession
from rig.errors import DeviceError

DOWNLOAD_LIMIT_BYTES = 2**31
MAX_CLIPS_ON_CARD = 20_000
_MOVIE_RECORDING = 4
_EMPTY_MV, _FULL_MV = 3250, 4000
_CLIP_PATH = re.compile(r"[A-Za-z0-9_]{1,12}/[A-Za-z0-9_]{1,12}\.[A-Za-z0-9]{3}")
_TICK_SAMPLES = 5
_CLOSING_CLIP_S = 60


@dataclass(frozen=True)
class CameraStatus:
    tick_ms: int
    # The script's view: idle, armed, starting, recording or stopping.
    phase: str
    token: str
    movie_status: int
    battery_mv: int
    # Negative if the script began in mid-take, when the card cannot be asked.
    free_bytes: int
    zoom_step: int
    is_prepared: bool
    locks_hold: bool
    free_memory_bytes: int

    @property
    def is_filming(self) -> bool:
        return self.phase == "recording"

    @property
    def has_token(self) -> bool:
        return self.token != "-"

    @property
    def is_status_odd(self) -> bool:
        return self.is_filming and self.movie_status != _MOVIE_RECORDING

    @property
    def is_idle(self) -> bool:
        return self.phase == "idle" and self.movie_status <= 1

    @property
    def battery_share(self) -> float:
        return min(1.0, max(0.0, (self.battery_mv - _EMPTY_MV) / (_FULL_MV - _EMPTY_MV)))


class ChdkCamera:
    """Connects when first used, and again after any failure of the link."""

    def __init__(
        self, config: ChdkConfig, usb_backend: Any = None, is_take_open: Callable[[], bool] = lambda: False
    ) -> None:
        self.config = config
        self.model: str | None = None
        # A camera that may be filming is never reset, however silent.
        self.may_be_filming = False
        # During a take, a search of the USB bus could otherwise reset a neighbour that is filming.
        self._is_take_open = is_take_open
        self._usb_backend = usb_backend
        self._link: tuple[ChdkSession, Resident] | None = None
        self._tick_lead_ms: float | None = None
        self._stopped_by_s = math.inf

    def close(self) -> None:
        if self._link:
            self._link[0].close(reset_port=self._may_reset)
        self._link = None

    def status(self) -> CameraStatus:
        with self._talking() as (_, script):
            words = script.ask("status").split()
            # An older script, which is adopted in mid-take, reports neither its locks nor its memory.
            tick, phase, token, movie, battery, free_kib, zoom, prepared, locks, memory = [*words, "1", "-1"][:10]
            status = CameraStatus(
                tick_ms=int(tick),
                phase=phase,
                token=token,
                movie_status=int(movie),
                battery_mv=int(battery),
                free_bytes=int(free_kib) * 1024,
                zoom_step=int(zoom),
                is_prepared=prepared == f"{self.config.zoom_step}:{self.config.focus_mm}",
                locks_hold=locks == "1",
                free_memory_bytes=int(memory),
            )
        self.may_be_filming = not status.is_idle
        if status.is_idle:
            self._stopped_by_s = math.inf
        return status

    def prepare(self) -> None:
        """Enters record mode, zooms, and locks focus and exposure. Instant while the locks still hold."""
        with self._talking() as (_, script):
            script.ask("prepare", self.config.zoom_step, self.config.focus_mm, patience_s=20)

    def wake(self) -> None:
        """Enters record mode, without which the live view is black."""
        with self._talking() as (_, script):
            script.ask("wake", patience_s=20)

    def sync_ticks(self) -> None:
        """A reply can only be late, so the sample that shows the camera furthest ahead is the truest."""
        self._tick_lead_ms = max(self.status().tick_ms - time.monotonic() * 1000 for _ in range(_TICK_SAMPLES))

    def start(self, token: str, at_s: float | None, limit_s: float) -> None:
        """Arms the camera for a time on the take clock or, without one, for the 5 V line to drop."""
        self.may_be_filming, self._stopped_by_s = True, time.monotonic() + limit_s + _CLOSING_CLIP_S
        with self._talking() as (_, script):
            script.ask("start", token, "line" if at_s is None else self._tick_at(at_s), round(limit_s * 1000))

    def stop(self, at_s: float | None = None) -> None:
        with self._talking() as (_, script):
            script.ask("stop", "now" if at_s is None or self._tick_lead_ms is None else self._tick_at(at_s))

    def clips(self) -> list[str]:
        """Paths below DCIM. Names that Canon would not write are left out: they cannot be ours."""
        names: list[str] = []
        with self._talking() as (_, script):
            while True:
                total, *page = script.ask("list", len(names) + 1, patience_s=15).split("\n")
                if int(total) > MAX_CLIPS_ON_CARD:
                    raise DeviceError(f"its card holds more than {MAX_CLIPS_ON_CARD:,} clips. Use another card.")
                names += page
                if len(names) >= int(total) or not page:
                    return sorted(filter(_CLIP_PATH.fullmatch, names))

    def card_id(self) -> str:
        """Marks the card if it is new to us. Formatting makes it a new one."""
        with self._talking() as (_, script):
            return script.ask("card", secrets.token_hex(4).upper(), patience_s=10)

    def size_of(self, clip: str) -> int:
        with self._talking() as (_, script):
            return int(script.ask("size", _checked(clip), patience_s=5)) % 2**32  # Negative from 2 GiB.

    def download(self, clip: str, size_bytes: int, sink: Sink | None = None) -> str:
        """The SHA-256 of what arrived."""
        digest, received = hashlib.sha256(), 0
        sink_error: OSError | None = None

        def take(piece: bytes) -> None:
            nonlocal received, sink_error
            received += len(piece)
            if received > size_bytes:
                raise PtpError(f"it sends more of {clip} than there is")
            digest.update(piece)
            try:
                if sink and not sink_error:
                    sink(piece)
            except OSError as error:  # The camera cannot be told to stop, so the rest is read and discarded.
                sink_error = error

        with self._talking() as (session, _):
            if not 0 < size_bytes < DOWNLOAD_LIMIT_BYTES:
                problem = (
                    "is empty. Check the card"
                    if not size_bytes
                    else "is past CHDK's 2 GiB limit. Put the card in a reader and run `rig import`"
                )
                raise DeviceError(f"{clip} {problem}.")
            if not session.download(f"A/DCIM/{_checked(clip)}", take) == received == size_bytes:
                raise DeviceError(f"only {received} of the {size_bytes} bytes of {clip} arrived. Check its cable.")
        if sink_error:
            raise sink_error
        return digest.hexdigest()

    def remove(self, clip: str) -> None:
        with self._talking() as (_, script):
            script.ask("remove", _checked(clip), patience_s=10)

    def live_view(self) -> Pixels:
        with self._talking() as (session, _):
            return decode_live_view(session.display_data())

    def blink(self) -> None:
        with self._talking() as (_, script):
            script.ask("blink", patience_s=5)

    def _tick_at(self, time_s: float) -> int:
        assert self._tick_lead_ms is not None, "ticks are synced before each take"
        return (round(time_s * 1000 + self._tick_lead_ms) + 2**31) % 2**32 - 2**31

    @property
    def _may_reset(self) -> bool:
        self.may_be_filming &= time.monotonic() < self._stopped_by_s  # Its script ends every take.
        return not (self.may_be_filming or self._is_take_open())

    def _drop_link(self) -> None:
        """After a failure, when nothing more may be sent."""
        if self._link:
            self._link[0].transport.close()
        self._link = None

    @contextmanager
    def _talking(self) -> Iterator[tuple[ChdkSession, Resident]]:
        if self._link is None:
            session, info = open_camera(self.config, self._may_reset, self._usb_backend)
            self.model, self._link = info.model, (session, Resident(session))
            try:
                self._link[1].start()
            except DeviceError:
                self._drop_link()
                raise
        try:
            yield self._link
        except PtpError:
            self._drop_link()
            raise
        except ValueError as error:
            raise DeviceError("its script gave a garbled answer. Switch it off and on.") from error


def _checked(clip: str) -> str:
    if not _CLIP_PATH.fullmatch(clip):
        raise DeviceError(f"{clip!r} is no path of a clip. Check the manifest.")
    return clip
