"""Errors that users see. Each message names the file or device, the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class RigError(Exception):
    """It ran and the answer is no."""

    exit_status = 1


class InputError(RigError):
    """A file, name or option cannot be used as given."""

    exit_status = 2


class RefusedError(RigError):
    """A rule forbids this now. Nothing was changed."""


class StaleError(RefusedError):
    """The request was meant for a step that has passed."""


class PreflightError(RefusedError):
    """A device is unfit for a take, and nobody has overridden it."""


class StudyBusyError(RefusedError):
    """Another process is writing the study."""


class StudyMovedError(RefusedError):
    """The study's folder is no longer where this process opened it."""


class NoDaemonError(RigError):
    """No daemon answers."""


class DeviceError(RigError):
    """A device is absent, silent or answered wrongly."""


class MediaError(RigError):
    """A video cannot be read or written."""


@contextmanager
def writing_to(
    place: object, remedy: str = "Choose another folder", kind: type[RigError] = InputError
) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"{place} cannot be written: {error.strerror}. {remedy}.") from error
