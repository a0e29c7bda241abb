"""The study as it is now. It is read again whenever consent, masks or takes may have changed."""

import math
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from rig.dataset import Study, Take, open_study
from rig.dataset.decoding import close_decoders
from rig.study.home import EXPORT_FILE, PROTOCOL_FILE
from rig.study.journal import JOURNAL_FILE
from rig.study.ledger import AUDIT_FILE
from rig.study.masks import MASKS_FILE

_WATCHED_FILES = (AUDIT_FILE, JOURNAL_FILE, MASKS_FILE, PROTOCOL_FILE, EXPORT_FILE)
_DECODERS_KEPT_S = 15.0


class Library:
    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, threading.Lock()
        self._stamps, self._used_s = self._current_stamps(), time.monotonic()
        self._study = self._open()
        self.title = self._study.protocol.title

    @property
    def is_read_only(self) -> bool:
        return not os.access(self.root, os.W_OK)

    @property
    def study(self) -> Study:
        with self._lock:
            self._used_s = time.monotonic()
            if (stamps := self._current_stamps()) != self._stamps:
                self._study, self._stamps = self._open(), stamps
            return self._study

    def take(self, name: str) -> Take:
        take = self.study.take(name)
        take.forget_labels()  # They change without the study being read again.
        return take

    def let_go_if_unused(self) -> None:
        if time.monotonic() - self._used_s > _DECODERS_KEPT_S or self._current_stamps() != self._stamps:
            close_decoders()

    def _open(self) -> Study:
        """Someone who judges a take must see a view however rough its sync. The page says how rough."""
        close_decoders()
        return open_study(self.root, sync_within_frames=math.inf)

    def _current_stamps(self) -> dict[str, tuple[int, int, int]]:
        stamps = {}
        for name in _WATCHED_FILES:
            with suppress(OSError):
                found = (self.root / name).stat()
                stamps[name] = found.st_ino, found.st_size, found.st_mtime_ns
        return stamps
