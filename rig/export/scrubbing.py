"""What is taken out of a manifest, a protocol or a message before it leaves the lab."""

import re

import tomlkit

from rig.study.manifest import ConsentBasis, Manifest, Stream
from rig.study.protocol import Protocol

_PATH_OR_SERIAL = re.compile(
    r"""\w+://\S*[^\s:.,]|(?<![\w/])(?:[A-Za-z]:)?[/\\][^:'"\n]*[^\s:'".,]|\b[0-9A-Fa-f]{12,}\b"""
)
_WITHHELD = "withheld"


def scrubbed(message: str | None) -> str | None:
    """The rig's own messages can name a device's address or a folder."""
    return message and _PATH_OR_SERIAL.sub("…", message)


def without_details(take: Manifest) -> Manifest:
    return take.changed(
        started_utc=None,
        operator=_WITHHELD,
        reason=None,
        interruption=scrubbed(take.interruption),
        overrides=dict.fromkeys(take.overrides, _WITHHELD),
        streams=[_stream_without_details(stream) for stream in take.streams],
    )


def _stream_without_details(stream: Stream) -> Stream:
    sync = stream.sync.changed(reason=scrubbed(stream.sync.reason))
    return stream.changed(serial=None, card=None, problem=scrubbed(stream.problem), sync=sync)


def without_consent_record(take: Manifest, scopes: list[str]) -> Manifest:
    return take.changed(consent=ConsentBasis(kind=take.consent.kind, reference=_WITHHELD, scopes=scopes))


def shareable_protocol(protocol: Protocol) -> str:
    """The form's text names people, and a briefing may name a path."""
    form = protocol.consent.changed(text=_WITHHELD, ethics_reference="", waiver=None)
    return tomlkit.dumps(protocol.changed(consent=form, briefing=[], translations={}).model_dump(exclude_none=True))
