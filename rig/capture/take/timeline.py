"""A take's flashes and events, saved as they happen."""

import hashlib
import logging
import time
from collections.abc import Iterable

from rig.capture.take import suspension
from rig.study.disk import partial_of, sha256_of
from rig.study.manifest import EVENT_COLUMNS, EVENTS_FILE, FLASH_COLUMNS, FLASHES_FILE, Manifest
from rig.study.store import Store
from rig.tables import as_text_cell, format_table

log = logging.getLogger(__name__)
_HEADERS = {FLASHES_FILE: FLASH_COLUMNS, EVENTS_FILE: EVENT_COLUMNS}


class Timeline:
    """Carries on from what is on disk, if anything. It takes monotonic times, and adds any suspension to them."""

    def __init__(self, store: Store, take: Manifest) -> None:
        self._store, self._disk, self._folder = store, store.disk, store.folder_of(take)
        self._suspended_before_s, self._suspended_s = suspension.suspended_since_boot_s(), 0.0
        self._tables = {
            name: (self._folder / name).read_bytes() if (self._folder / name).exists() else format_table(header, [])
            for name, header in _HEADERS.items()
        }

    @property
    def suspended_s(self) -> float:
        """How long the computer has been suspended since the take began."""
        suspended_s = suspension.suspended_since_boot_s() - self._suspended_before_s
        if suspended_s > self._suspended_s + suspension.SHORTEST_SUSPENSION_S:
            self._suspended_s = suspended_s
        return self._suspended_s

    def now_s(self) -> float:
        return time.monotonic() + self.suspended_s

    def add_event(self, event: str, note: str = "", at_s: float | None = None) -> None:
        at_s = self.now_s() if at_s is None else at_s + self.suspended_s
        self._add(EVENTS_FILE, [(f"{at_s:.6f}", event, as_text_cell(note))])

    def add_flashes(self, times_s: Iterable[float]) -> None:
        suspended_s = self.suspended_s
        self._add(FLASHES_FILE, [(f"{time_s + suspended_s:.6f}", 1 - edge % 2) for edge, time_s in enumerate(times_s)])

    @property
    def has_flashes(self) -> bool:
        return self._tables[FLASHES_FILE].count(b"\n") > 1

    def time_of(self, event: str) -> float | None:
        rows = (line.split(b",") for line in self._tables[EVENTS_FILE].splitlines())
        return next((float(row[0]) for row in rows if row[1] == event.encode()), None)

    def seal(self) -> dict[str, str]:
        """Saves both tables for good, and gives their hashes."""
        self._store.check_in_place()
        hashes = {name: hashlib.sha256(table).hexdigest() for name, table in self._tables.items()}
        for name, table in self._tables.items():
            partial_of(self._folder / name).unlink(missing_ok=True)  # Left by a kill in mid-write.
            if not (self._folder / name).exists() or sha256_of(self._folder / name) != hashes[name]:
                self._disk.write(self._folder / name, table)
        return hashes

    def _add(self, name: str, rows: list[tuple[object, ...]]) -> None:
        self._tables[name] += format_table(_HEADERS[name], rows).partition(b"\n")[2]
        try:
            if self._store.is_in_place:
                self._disk.write(self._folder / name, self._tables[name])
        except OSError as error:  # The cameras are still filming, and `seal` tries again.
            log.warning("%s could not be saved: %s", name, error.strerror)
