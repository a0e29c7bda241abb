"""Whether the study's disk can take a recording."""

import shutil

from rig.capture.station import Station
from rig.checks import Check, outcome
from rig.devices.supplies import check_supply
from rig.study.disk import RESERVED_DISK_BYTES
from rig.study.home import work_folder
from rig.study.manifest import HOST
from rig.study.store import Store


def check_disk_space(station: Station, store: Store) -> Check:
    try:
        free_bytes = max(0, shutil.disk_usage(store.root).free - RESERVED_DISK_BYTES)
    except OSError as error:
        return outcome(HOST, "disk", f"{store.root} cannot be reached: {error.strerror}. Check the disk.")
    bytes_per_minute = sum(source.driver.disk_bytes_per_minute for source in station.sources)
    return check_supply(HOST, "disk", free_bytes / max(bytes_per_minute, 1e6), "Free some space.")


def check_writing(store: Store) -> Check:
    probe = work_folder(store.root) / "test-write"
    try:
        store.disk.keep_reserve()
        store.disk.write(probe, bytes(4096))
        probe.unlink()
    except OSError as error:
        return outcome(HOST, "writing", f"{store.root} cannot be written: {error.strerror}. Check the disk.")
    return outcome(HOST, "writing", None, "test write")
