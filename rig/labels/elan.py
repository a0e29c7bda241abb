"""Reading an ELAN project: one of ours, or anyone's."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pympi.Elan import Eaf

from rig.dataset import Study
from rig.errors import InputError
from rig.labels.importing import Entry, Sheet
from rig.labels.tiers import chosen_tiers
from rig.labels.times import Reading, from_view, timeline_in_words

TAKE_PROPERTY = "multicam-rig take"
BASE_PROPERTY = "multicam-rig labels"
_MAX_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Project:
    path: Path
    author: str
    # Each tier's annotations: start and end in milliseconds, and text.
    tiers: dict[str, list[tuple[int, int, str]]]
    # By each linked video's name, the time in it at which the project's timeline begins.
    offsets_ms: dict[str, int]
    # Only a project that we exported has these: its take, and the version of the labels that it began with.
    take_id: str | None
    base: int | None


def read_project(path: Path) -> Project:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than {_MAX_BYTES // 2**20} MiB. Check that it is the right file.")
    try:
        eaf = Eaf(str(path), suppress_version_warning=True)
        properties = dict(eaf.properties)
        videos = (one for one in eaf.media_descriptors if not one.get("MIME_TYPE", "").startswith("audio"))
        return Project(
            path=path,
            author=eaf.adocument.get("AUTHOR") or "",
            tiers={
                tier: [
                    (int(start), int(end), text or "")
                    for start, end, text, *_ in eaf.get_annotation_data_for_tier(tier)
                ]
                for tier in eaf.get_tier_names()
            },
            offsets_ms={video["MEDIA_URL"]: int(video.get("TIME_ORIGIN") or 0) for video in videos},
            take_id=properties.get(TAKE_PROPERTY),
            base=int(properties[BASE_PROPERTY]) if BASE_PROPERTY in properties else None,
        )
    except Exception as error:  # pympi raises no narrower kind.
        raise InputError(f"{path} is no usable ELAN file. Open it in ELAN, and save it again.") from error


def sheet_of(project: Project, study: Study, reading: Reading, tell: Callable[[str], None]) -> Sheet | None:
    """None if nobody has labelled anything in it yet."""
    path, texts = project.path, {tier: [text for *_, text in own] for tier, own in project.tiers.items()}
    tiers = chosen_tiers(path, texts, study.protocol, reading, tell)
    if not (annotations := [(tier, *annotation) for tier in tiers for annotation in project.tiers[tier]]):
        return None
    try:
        take = study.take(reading.take or project.take_id or " ".join([str(path.resolve()), *project.offsets_ms]))
    except InputError as error:
        unknown = f"{path} names no take of this study, or consent for it is withdrawn. Name the take with --take."
        raise (error if reading.take else InputError(unknown)) from None
    if project.take_id not in (None, take.manifest.take_id):
        raise InputError(f"{path} was made for another take than {take.name}. Leave out --take.")
    if project.take_id and reading.view:
        raise InputError(f"{path} was exported with aligned video, so its times are from the cue. Leave out --view.")
    offset_ms = _offset_ms(project, reading.view)
    edges_ms = np.array([annotation[1:3] for annotation in annotations], float) + offset_ms
    edges_s = from_view(edges_ms, "ms", take, reading.view) if reading.view else edges_ms / 1000
    entries = [
        Entry(f"{path}, tier {tier}, at {start_ms / 1000:.2f} s", text, *span_s)
        for (tier, start_ms, _, text), span_s in zip(annotations, edges_s.tolist(), strict=True)
    ]
    how = f"an ELAN project, {timeline_in_words(reading)}" + f", with its media offset of {offset_ms} ms" * bool(
        offset_ms
    )
    identity = hashlib.sha256(f"{path.resolve()} {project.author}".encode(errors="replace")).hexdigest()[:16]
    # An empty tier means that there are none; a tier that the project lacks says nothing.
    replaces = tuple(
        kind for kind in ("gesture", "error") if any(tier.strip().lower().startswith(kind) for tier in tiers)
    )
    return Sheet(path, take, entries, replaces, project.base, identity, how)


def _offset_ms(project: Project, view: str | None) -> int:
    own = [ms for name, ms in project.offsets_ms.items() if view and f"recording-{view.lower()}_" in name.lower()]
    if len(offsets_ms := set(own or project.offsets_ms.values())) > 1:
        raise InputError(
            f"The videos of {project.path} have different offsets, so its times could be in any of them. "
            "Name the stored video that counts with --view, or unlink the others in ELAN."
        )
    return offsets_ms.pop() if offsets_ms else 0
