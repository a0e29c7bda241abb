"""What the operator should know while a take is rolling."""

from collections.abc import Iterator

from rig.capture.checks import Check, finding
from rig.capture.preflight import NO_SIGNAL
from rig.capture.station import CameraDevice
from rig.capture.supplies import CAMERA_BYTES_PER_S, supplies_of
from rig.devices.camera.driver import DOWNLOAD_LIMIT_BYTES
from rig.devices.endoscope.files import RecorderStatus
from rig.study.manifest import BOX, ENDOSCOPE, HOST

_NOTICE_S = 120.0


def camera_alerts(camera: CameraDevice, filmed_s: float) -> Iterator[Check]:
    if camera.status is None:
        yield finding(camera.name, "link", "warning", "No answer. It is probably still filming; check its cable.")
    elif not camera.status.is_filming:
        yield finding(camera.name, "filming", "failure", "STOPPED filming. Stop the take, and check card and battery.")
    elif camera.status.is_status_odd:
        yield finding(camera.name, "status", "warning", "Its status is unusual. It is probably still filming.")
    yield from (check.changed(level="warning") for check in supplies_of(camera, filmed_s) if check.level == "failure")


def endoscope_alerts(status: RecorderStatus | None, problem: str | None) -> Iterator[Check]:
    if status is None:
        yield finding(ENDOSCOPE, "filming", "failure", f"NOT recording; retrying. {problem or ''}")
    elif status.picture == "no_signal":
        yield finding(ENDOSCOPE, "signal", "failure", NO_SIGNAL)
    elif status.picture == "frozen":
        yield finding(
            ENDOSCOPE, "frozen", "warning", "The picture is not changing. Check that the tower is not paused."
        )


def box_alerts(problem: str | None, has_restarted: bool) -> Iterator[Check]:
    if problem:
        yield finding(BOX, "link", "failure", f"{problem} Without it, sync is only coarse.")
    elif has_restarted:
        yield finding(BOX, "reset", "warning", "It restarted, and works again. Check its cable.")


def time_alerts(filmed_s: float, left_s: float, has_cameras: bool) -> Iterator[Check]:
    if left_s < min(_NOTICE_S, filmed_s):
        yield finding(HOST, "time", "warning", f"The take reaches the protocol's limit, and stops, in {left_s:.0f} s.")
    if has_cameras and (filmed_s + _NOTICE_S) * CAMERA_BYTES_PER_S > DOWNLOAD_LIMIT_BYTES:
        yield finding(
            HOST, "size", "warning", "Clips are nearing 2 GiB. Past that, they need a card reader and `rig import`."
        )
