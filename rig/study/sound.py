"""Finding sound that a study holds without consent."""

import re
from collections.abc import Iterator
from pathlib import Path

from rig.errors import MediaError
from rig.media.clip import open_video
from rig.study.consent import latest_event
from rig.study.contents import Contents
from rig.study.manifest import Manifest, Stream
from rig.study.protocol import AUDIO_SCOPE

# What a live source's recorder writes into a take's incoming folder. It never has sound.
LIVE_RECORDING = re.compile(r"\w+-\d{5}\.(mkv|csv|json)")


def unconsented_streams(study: Contents) -> Iterator[tuple[Manifest, Stream]]:
    for take in list(study.takes.values()):
        if (with_sound := [stream for stream in take.streams if stream.audio]) and _has_declined(study, take):
            yield from ((take, stream) for stream in with_sound)


def unconsented_downloads(study: Contents) -> Iterator[Path]:
    """Cameras' files that a kill left among a take's incoming files. Their originals are still on the cards."""
    for folder in study.root.glob("sub-*/ses-*/incoming-*"):
        take = study.takes.get(folder.name.removeprefix("incoming-"))
        if take is None or not take.keep_audio or _has_declined(study, take):
            yield from (path for path in folder.iterdir() if _may_have_sound(path))


def _has_declined(study: Contents, take: Manifest) -> bool:
    """Sound cannot be put back. So only their own answer removes it, and no lost record or edited protocol does."""
    event = latest_event(study, take.participant)
    return event is not None and event.scopes.get(AUDIO_SCOPE) is False


def _may_have_sound(path: Path) -> bool:
    if LIVE_RECORDING.fullmatch(path.name) or path.suffix.lower() not in (".mov", ".mp4", ".avi"):
        return False
    try:
        with open_video(path) as (container, _):
            return bool(container.streams.audio)
    except MediaError:  # It was cut off before its index.
        return True
