"""Canon's side of a simulated camera: modes, keys, the card, and the movie that it films."""

import struct
import threading
import time
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.media.writer import Encoding, VideoWriter
from rig.sim.bench import Renderer
from rig.sim.optics import BUMP_DEGREES, Optics
from rig.sim.sensor import Sensor
from rig.sim.world import World

NEVER_FILMED, STOPPED, ODD, RECORDING, STOPPING, STANDBY = 0, 1, 3, 4, 5, 6
ZOOM_STEPS = 64
# As on the ELPH 130, a sibling.
FREE_HEAP_BYTES = 1_700_000
_DISPLAY_SLEEPS_AFTER_S = 0.5
CARD_KIB = 16 * 2**20
_FOLDER = "DCIM/100___01"
_SERIAL_DIGITS = "0123456789ABCDEF"


@dataclass(frozen=True)
class Traits:
    """What makes each camera its own."""

    name: str
    serial: str
    view: Optics
    rate: Fraction
    drift_ppm: float
    exposure_s: float
    start_delay_s: float
    gop: int
    audio_rate_hz: int
    index_first: bool

    @classmethod
    def drawn(cls, name: str, view: Optics, random: np.random.Generator) -> Traits:
        return cls(
            name=name,
            serial="".join(random.choice(list(_SERIAL_DIGITS), 32)),
            view=view,
            rate=Fraction(30000, 1001),
            drift_ppm=random.uniform(-50, 50),
            exposure_s=1 / random.choice([30, 50, 60, 100, 125]),
            start_delay_s=random.uniform(0.3, 0.7),
            gop=int(random.choice([12, 15, 30])),
            audio_rate_hz=int(random.choice([12_000, 44_100])),
            index_first=bool(random.integers(2)),
        )

    def of_a_spare(self) -> Traits:
        """Another camera of the same model, put on the same mount."""
        view = self.view.disturbed(np.array([1.5, 2.0, -1.0]), zoom=1.04)
        return replace(self, serial=self.serial[::-1], view=view, drift_ppm=-self.drift_ppm)


class CameraBody:
    def __init__(self, traits: Traits, world: World) -> None:
        self.traits = self._own_traits = traits
        self.world = world
        self.card = world.folder / "cards" / traits.name
        self.blinks = 0
        self._random = np.random.default_rng(int(traits.serial[:8], 16))
        self._renderers: dict[tuple[bool, bool], Renderer] = {}
        self._lens_return_degrees = np.zeros(3)
        self._filming: threading.Thread | None = None
        self._stop_s = np.inf
        self.power_on()

    def power_on(self) -> None:
        self._booted_s = time.monotonic() - self._random.uniform(2, 60)
        self._record_mode_from_s = np.inf
        self._movie_status = NEVER_FILMED
        self._deleted_in_record_mode = self._screen_restored = False
        self.has_crashed = self.usb_forced = self.is_in_alt = False
        self.zoom_step = self.focus_mm = 0
        self.free_heap_bytes = FREE_HEAP_BYTES
        self.is_flash_off = self.stays_awake_outside_alt = self._is_display_asleep = False
        self._was_metered_for_flash = False
        self._in_alt_until_s = time.monotonic()
        self.locks: set[str] = set()
        self.keys_down: dict[str, float] = {}

    def restart(self) -> None:
        """A lens that was retracted never returns to quite the same place."""
        self._lens_return_degrees = self._random.normal(0, 0.015, 3)
        self._renderers = {}
        self.traits = self._own_traits.of_a_spare() if self.has_fault("swapped") else self._own_traits
        self.power_on()

    def skip(self, seconds: float) -> None:
        """Moves its clock on, so that a day can be simulated in minutes."""
        self._booted_s -= seconds

    def leak(self, size_bytes: int) -> None:
        self.free_heap_bytes -= size_bytes
        self.has_crashed |= self.free_heap_bytes <= 0

    def let_time_pass(self) -> None:
        """Only ALT mode keeps the display awake, unless CHDK has been told otherwise."""
        if self.is_in_alt or self.stays_awake_outside_alt:
            self._in_alt_until_s = time.monotonic()
        self._is_display_asleep |= (
            self.in_record_mode and time.monotonic() - self._in_alt_until_s > _DISPLAY_SLEEPS_AFTER_S
        )

    def set_lock(self, name: str, is_on: bool) -> None:
        (self.locks.add if is_on and self.in_record_mode else self.locks.discard)(name)
        self._was_metered_for_flash = "exposure" in self.locks and not self.is_flash_off

    @property
    def _renderer(self) -> Renderer:
        state = is_bumped, is_zoomed = self.has_fault("bumped"), self.has_fault("zoomed")
        if not (renderer := self._renderers.get(state)):
            turn_degrees = self._lens_return_degrees + is_bumped * BUMP_DEGREES
            view = self.traits.view.disturbed(turn_degrees, 1.03 if is_zoomed else 1)
            renderer = self._renderers[state] = Renderer(view, int(self.traits.serial[:8], 16))
        return renderer

    def _picture(self, time_s: float, lit_share: float) -> Pixels:
        rgb = self._renderer.rgb(time_s, lit_share, self.has_fault("covered"), self.world.board_at(time_s))
        return rgb // 3 if self._was_metered_for_flash else rgb

    def has_fault(self, fault: str) -> bool:
        return self.world.has_fault(self.traits.name, fault)

    @property
    def tick_ms(self) -> int:
        return int((time.monotonic() - self._booted_s) / (1 + self.traits.drift_ppm * 1e-6) * 100) * 10

    @property
    def in_record_mode(self) -> bool:
        return time.monotonic() >= self._record_mode_from_s

    @property
    def movie_status(self) -> int:
        if self._movie_status <= STOPPED and self.has_fault("standby-status"):
            return STANDBY
        return ODD if self._movie_status == RECORDING and self.has_fault("odd-status") else self._movie_status

    @property
    def is_card_locked(self) -> bool:
        return self._movie_status > STOPPED

    @property
    def is_filming(self) -> bool:
        return self._filming is not None and self._filming.is_alive()

    @property
    def free_kib(self) -> int:
        used_kib = sum(path.stat().st_size for path in self.card.glob("DCIM/*/*")) // 1024
        return 0 if self.has_fault("card-full") else CARD_KIB - used_kib

    def switch_mode(self, to_record: bool) -> None:
        if to_record and (self._screen_restored or not self.has_fault("black-screen")):
            self._record_mode_from_s = min(self._record_mode_from_s, time.monotonic() + 0.2)
        elif not to_record and not self.is_filming:
            self.has_crashed = self._deleted_in_record_mode
            self._record_mode_from_s = np.inf
            self.locks.clear()

    def restore_screen(self) -> None:
        self._screen_restored = True

    def press(self, key: str) -> None:
        if not self.is_in_alt:
            return
        is_new = key not in self.keys_down and not self._is_display_asleep  # The first key only wakes it.
        self._is_display_asleep = False
        self.keys_down.setdefault(key, time.monotonic())
        if key != "video" or not is_new or not self.in_record_mode:
            return
        if self.is_filming:
            self._stop_s = min(self._stop_s, time.monotonic() + 0.05)
        elif not self.has_fault("card-full"):
            self._stop_s = np.inf
            self._filming = threading.Thread(target=self._film, name=f"{self.traits.name} movie")
            self._filming.start()

    def path_on_card(self, path: str) -> Path | None:
        if not (path + "/").startswith("A/") or ".." in path or self.has_fault("card-error"):
            return None
        return self.card / path[2:].strip("/")

    def remove(self, path: Path) -> None:
        path.unlink()
        self._deleted_in_record_mode |= self.in_record_mode

    def wait_until_idle(self) -> None:
        self._stop_s = min(self._stop_s, time.monotonic())
        if self._filming:
            self._filming.join()

    def stock_card(self) -> None:
        """A new card comes with somebody's old clip on it."""
        if not self.card.exists():
            (self.card / _FOLDER).mkdir(parents=True)
            with self._writer(self.card / _FOLDER / f"MVI_{self._random.integers(1, 9990):04}.MOV") as writer:
                for frame in range(8):
                    writer.write(self._renderer.i420(self._renderer.rgb(frame / 30, 0)))

    def live_view(self) -> bytes:
        now_s = time.monotonic()
        rgb = self._picture(now_s, self.world.lit_share(now_s - 0.06, now_s - 0.04))
        ycrcb = cv2.cvtColor(
            cv2.resize(rgb * self.in_record_mode, (720, 240), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2YCrCb
        )
        luma, chroma = ycrcb[..., 0].reshape(240, -1, 4), ycrcb[:, 1::4, 1:].astype(np.uint8) ^ 0x80
        groups = np.dstack([chroma[..., 1], luma[..., 0], chroma[..., 0], luma[..., 1:]])
        header = struct.pack("<8i", 2, 2, 0, 0, 0, 32, 68, 0) + struct.pack("<9i", 0, 104, 720, 720, 240, 0, 0, 0, 0)
        return header + struct.pack("<9i", 1, 0, 720, 720, 240, 0, 0, 0, 0) + groups.tobytes()

    def _writer(self, path: Path) -> VideoWriter:
        traits = self.traits
        encoding = Encoding(
            pixel_format="yuvj420p",
            options={"preset": "ultrafast", "profile": "baseline", "crf": "22", "g": str(traits.gop)},
            container="mov",
            container_options={"movflags": "faststart"} if traits.index_first else {},
            audio_rate_hz=traits.audio_rate_hz,
        )
        return VideoWriter(path, *traits.view.size, traits.rate, encoding)

    def _next_path(self) -> Path:
        """Numbers are never reused and wrap after 9999, so the newest clip need not have the highest."""
        counter = self.card.with_suffix(".counter")
        last = (
            int(counter.read_text())
            if counter.exists()
            else max(int(path.stem[4:]) for path in self.card.glob("DCIM/*/MVI_*"))
        )
        counter.write_text(str(last % 9999 + 1))
        return self.card / _FOLDER / f"MVI_{last % 9999 + 1:04}.MOV"

    def _film(self) -> None:
        traits = self.traits
        period_s = (1 + traits.drift_ppm * 1e-6) / float(traits.rate)
        # The sensor free-runs, so the first frame is the next one to come round.
        first = int(
            (time.monotonic() + traits.start_delay_s + self._random.uniform(0, 0.1) - self._booted_s) / period_s
        )
        end_s, path, has_lost_frame = self._booted_s + first * period_s, self._next_path(), False
        truth_s: list[float] = []
        sensor = Sensor(traits.name)
        hum = (2000 * np.sin(np.arange(traits.audio_rate_hz) * 2 * np.pi * 220 / traits.audio_rate_hz)).astype(np.int16)
        with self._writer(path) as writer:
            while len(truth_s) < 2 or (end_s < self._stop_s and not self.has_fault("card-full")):
                time.sleep(max(0.0, end_s - time.monotonic()))
                self._movie_status = RECORDING if time.monotonic() < self._stop_s else STOPPING
                if self.has_fault("lost-frame") and not has_lost_frame:
                    has_lost_frame = True
                else:
                    lit_share = self.world.lit_share(end_s - traits.exposure_s, end_s)
                    truth_s.append(end_s - traits.exposure_s / 2)
                    picture = self._picture(truth_s[-1], lit_share)
                    if not self.has_fault("covered"):
                        sensor.smear(picture, self._renderer, self.world, end_s, period_s)
                    writer.write(self._renderer.i420(picture))
                    if len(truth_s) % 30 == 1:
                        writer.write_audio(hum)
                end_s += period_s
            self._movie_status = STOPPING
        self.world.record_truth(f"{traits.name}_{path.stem}", {"time_s": truth_s, "drift_ppm": traits.drift_ppm})
        if self.has_fault("locks-lost"):
            self.locks.clear()
        time.sleep(0.1)
        self._movie_status = STOPPED
