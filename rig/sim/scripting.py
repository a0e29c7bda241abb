"""CHDK's side of a simulated camera: one script at a time in Lua 5.1, run every 10 ms, and its two queues."""

import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lupa.lua51 import LuaRuntime

from rig.devices.chdk.session import (
    FLUSH_CAMERA_QUEUE,
    FLUSH_HOST_QUEUE,
    NO_KILL,
    SCRIPT_DID_NOT_COMPILE,
    SCRIPT_REFUSED,
    SCRIPT_STARTED,
    Delivery,
    MessageKind,
)
from rig.sim.camera_body import CARD_KIB, ZOOM_STEPS, CameraBody

QUEUE_MESSAGES = 15
_TICK_S = 0.01
_KEYS = {"video", "shoot_half", "shoot_full", "help", "menu", "set", "playback", "zoom_in", "zoom_out", "no_key"}
_LOCK_PROPERTIES = {3: "exposure", 11: "focus"}
_FLASH_MODE, _STAY_AWAKE = 143, 1221
_MESSAGE_OVERHEAD_BYTES = 24
_NO_SUCH_FILE = (None, b"no such file", 2)
_ENVIRONMENT = (Path(__file__).parent / "chdk.lua").read_bytes()


@dataclass(frozen=True)
class Posted:
    kind: int
    subtype: int
    script_id: int
    data: bytes


class ScriptHost:
    def __init__(self, body: CameraBody) -> None:
        self.body = body
        self.script_id = 0
        self.to_host: deque[Posted] = deque()
        self._to_script: deque[bytes] = deque()
        self._step: Callable[[], bool] | None = None
        self._lock = threading.RLock()

    @property
    def is_running(self) -> bool:
        return self._step is not None

    def run_keyboard_task(self) -> None:
        body, was = self.body, (False, False)
        while not body.world.closing.wait(_TICK_S - time.monotonic() % _TICK_S):
            is_off, is_swapped = now = body.has_fault("off"), body.has_fault("swapped")
            if (is_off and not was[0]) or is_swapped != was[1]:
                with self._lock:
                    self._switch_off()
            else:
                self.tick()
            was = now
        body.wait_until_idle()

    def tick(self) -> None:
        self.body.let_time_pass()
        with self._lock:
            if self._step and (self.body.has_fault("script-ends") or self.body.has_crashed or not self._step()):
                self._end()

    def execute(self, source: bytes, flags: int) -> int:
        with self._lock:
            if self._step and flags & NO_KILL:
                return SCRIPT_REFUSED
            self._end()
            if flags & FLUSH_CAMERA_QUEUE:
                self.to_host.clear()
            if flags & FLUSH_HOST_QUEUE:
                self._to_script.clear()
            self.script_id += 1
            self.body.is_in_alt = True
            lua = LuaRuntime(encoding=None, unpack_returned_tuples=True, register_eval=False, register_builtins=False)
            self._step, problem = lua.execute(_ENVIRONMENT, self._calls(lua), source.rstrip(b"\0"))
            if problem:
                self._queue(MessageKind.ERROR, 1, problem)
            return SCRIPT_DID_NOT_COMPILE if problem else SCRIPT_STARTED

    def deliver(self, script_id: int, message: bytes) -> Delivery:
        if not self.is_running:
            return Delivery.NO_SCRIPT
        if script_id not in (0, self.script_id):
            return Delivery.WRONG_SCRIPT
        if len(self._to_script) >= QUEUE_MESSAGES:
            return Delivery.QUEUE_FULL
        self._to_script.append(message)
        return Delivery.QUEUED

    def _end(self) -> None:
        self._step = None
        self.body.keys_down.clear()

    def _switch_off(self) -> None:
        self._end()
        self.script_id = 0
        self.to_host.clear()
        self._to_script.clear()
        self.body.wait_until_idle()
        self.body.restart()

    def _queue(self, kind: int, subtype: int, data: bytes) -> bool:
        if has_room := len(self.to_host) < QUEUE_MESSAGES:
            self.to_host.append(Posted(kind, subtype, self.script_id, data))
        return has_room

    def _post(self, kind: int, value: object, is_table: bool) -> bool:
        if isinstance(value, bytes):
            return self._queue(kind, 5 if is_table else 4, value)
        if value is None or isinstance(value, int | float):
            subtype = 1 if value is None else 2 if isinstance(value, bool) else 3
            return self._queue(kind, subtype, struct.pack("<i", int(value or 0)))
        return self._queue(kind, 0, b"function")

    def _calls(self, lua: Any) -> Any:
        body = self.body

        def key(name: bytes) -> str:
            if name.decode() not in _KEYS:
                raise ValueError(f"unknown key {name.decode()}")
            return name.decode()

        def is_metered() -> bool:
            return time.monotonic() - body.keys_down.get("shoot_half", float("inf")) > 0.1

        def set_prop(number: int, value: int) -> None:
            if number == _FLASH_MODE:
                body.is_flash_off = value == 2

        def set_config_value(number: int, value: int) -> None:
            if number == _STAY_AWAKE:
                body.stays_awake_outside_alt = value >= 2

        def listdir(path: bytes, *_: object) -> Any:
            folder = body.path_on_card(path.decode())
            if not folder or not folder.is_dir():
                return _NO_SUCH_FILE
            return lua.table_from([entry.name.encode() for entry in folder.iterdir()])

        def stat(path: bytes) -> Any:
            entry = body.path_on_card(path.decode())
            if not entry or not entry.exists():
                return _NO_SUCH_FILE
            found, is_dir = entry.stat(), entry.is_dir()
            size = 0 if is_dir else found.st_size - (2**31 if body.has_fault("huge-clip") else 0)
            times = dict.fromkeys((b"mtime", b"ctime"), int(found.st_mtime))
            return lua.table_from(
                {b"size": size, b"attrib": 16 if is_dir else 32, b"is_dir": is_dir, b"is_file": not is_dir} | times
            )

        def remove(path: bytes) -> object:
            entry = body.path_on_card(path.decode())
            if not entry or not entry.is_file():
                return _NO_SUCH_FILE
            body.remove(entry)
            return True

        def mkdir(path: bytes) -> object:
            entry = body.path_on_card(path.decode())
            if not entry or entry.exists() or not entry.parent.is_dir():
                return _NO_SUCH_FILE
            entry.mkdir()
            return True

        def force_usb(on: object) -> bool:
            body.usb_forced = bool(on)
            return True

        visible: dict[str, Callable[..., object]] = {
            "get_tick_count": lambda: body.tick_ms,
            "get_mode": lambda: (body.in_record_mode, False, 0x102 if body.in_record_mode else 0x202),
            "switch_mode_usb": lambda mode: body.switch_mode(bool(mode)),
            "post_levent_to_ui": lambda event: body.restore_screen() if event == 4482 else None,
            "set_capture_mode": lambda mode: body.in_record_mode and mode in (1, 2),
            "get_movie_status": lambda: body.movie_status,
            "get_video_recording": lambda: body.is_card_locked,
            "get_shooting": is_metered,
            "get_focus_ok": lambda: is_metered() and not body.has_fault("no-focus"),
            "get_propset": lambda: 6,
            "get_prop": lambda number: int(_LOCK_PROPERTIES.get(number) in body.locks),
            "set_prop": set_prop,
            "set_config_value": set_config_value,
            "get_meminfo": lambda: lua.table_from({b"free_size": body.free_heap_bytes}),
            "get_vbatt": lambda: 3270 if body.has_fault("low-battery") else 3960,
            "get_free_disk_space": lambda: body.free_kib,
            "get_disk_size": lambda: CARD_KIB,
            "get_zoom_steps": lambda: ZOOM_STEPS,
            "get_zoom": lambda: body.zoom_step,
            "set_zoom": lambda step: setattr(body, "zoom_step", step),
            "get_focus": lambda: body.focus_mm or 420,
            "set_focus": lambda distance_mm: setattr(body, "focus_mm", distance_mm),
            "set_aflock": lambda on: body.set_lock("focus", on),
            "set_aelock": lambda on: body.set_lock("exposure", on),
            "set_led": lambda _, on: setattr(body, "blinks", body.blinks + on),
            "get_usb_power": lambda _: int(body.world.line_is_high),
            "usb_force_active": force_usb,
            "set_config_autosave": lambda _: None,
            "set_exit_key": key,
            "get_alt_mode": lambda: body.is_in_alt,
            "enter_alt": lambda: setattr(body, "is_in_alt", True),
            "os_listdir": listdir,
            "os_stat": stat,
            "os_mkdir": mkdir,
            "os_remove": remove,
        }
        hidden: dict[str, object] = {
            "names": " ".join(visible).encode(),
            "card_is_locked": lambda: body.is_card_locked,
            "leak": lambda message: body.leak(_MESSAGE_OVERHEAD_BYTES + len(str(message))),
            "press_key": lambda name: body.press(key(name)),
            "release_key": lambda name: body.keys_down.pop(key(name), None),
            "take_message": lambda: self._to_script.popleft() if self._to_script else None,
            "post": self._post,
            "post_error": lambda text: self._queue(MessageKind.ERROR, 2, text),
        }
        return lua.table_from({name.encode(): call for name, call in (visible | hidden).items()})
