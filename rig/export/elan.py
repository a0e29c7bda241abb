"""Writing ELAN projects. Annotators get aligned copies, since ELAN cannot correct drift."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from pympi.Elan import Eaf

from rig.dataset import Take
from rig.errors import InputError
from rig.export import aligned
from rig.export.folder import Outcome
from rig.export.jobs import Job, Paths, recipe_of
from rig.export.render import Quality
from rig.export.run import Order, carry_out
from rig.labels.elan import BASE_PROPERTY, TAKE_PROPERTY
from rig.labels.importing import vocabulary_of
from rig.study.derived import IDLE, Interval
from rig.study.protocol import Protocol

_ERROR_TIERS = 3
_ABOUT = """
Open a folder's `.eaf` in ELAN. Mark gestures on the tier `gesture`; time left unmarked counts as idle. Errors that
overlap go on separate `error` tiers. Then run `rig labels import` on this folder.
"""


def export_elan(order: Order, fps: float, quality: Quality) -> Outcome:
    if not order.study.protocol.labels:
        raise InputError("The protocol has no labels. Add its vocabulary to protocol.toml.")
    takes = order.filmed_takes(fps)

    def jobs(take: Take) -> Iterator[Job]:
        views, protocol = order.views_of(take), order.study.protocol
        yield from aligned.aligned_jobs(take, views, fps, quality, has_mosaic=True)
        # ELAN shows four videos at once, so the mosaic comes first.
        videos = [aligned.mosaic_name(take)] * (len(views) > 1) + [aligned.video_name(take, view) for view in views]
        recipe = recipe_of(videos, protocol.labels, take.labels and take.labels.stored)
        yield Job((f"{take.name}/{take.name}.eaf",), recipe, partial(_write_project, take, protocol, videos))

    every = (job for take in takes for job in jobs(take))
    return carry_out(order, "elan", takes, every, aligned.ABOUT.format(fps=fps) + _ABOUT, fps=fps)


def _write_project(take: Take, protocol: Protocol, videos: list[str], paths: Paths, _threads: int) -> None:
    project = Eaf(author="")
    project.adocument["DATE"] = "1970-01-01T00:00:00+00:00"  # The format needs one, and an export carries none.
    project.header |= {"MEDIA_FILE": "", "TIME_UNITS": "milliseconds"}
    project.remove_tier("default")
    project.add_property(TAKE_PROPERTY, take.manifest.take_id)
    project.add_property(BASE_PROPERTY, str(take.labels.version if take.labels else 0))
    project.add_language("und", "http://cdb.iso.org/lg/CDB-00130975-001", "undetermined (und)")
    for video in videos:
        name = PurePosixPath(video).name
        project.add_linked_file(f"file:///{name}", f"./{name}", "video/mp4")
    known = [one for one in take.labels.stored.intervals if one.label != IDLE] if take.labels else []
    for kind, least_tiers in (("gesture", 1), ("error", _ERROR_TIERS)):
        if vocabulary := [label for label in vocabulary_of(protocol, take) if label.tier == kind]:
            project.add_controlled_vocabulary(kind)
            project.add_cv_description(kind, "und", kind)  # ELAN cannot load a vocabulary without one.
            for label in vocabulary:
                project.add_cv_entry(kind, f"{kind}-{label.id}", [(label.id, "und", label.name or label.id)])
            project.add_linguistic_type(kind)
            project.linguistic_types[kind]["CONTROLLED_VOCABULARY_REF"] = kind
            for number, intervals in enumerate(_in_tiers([one for one in known if one.tier == kind], least_tiers)):
                project.add_tier(tier := f"{kind} {number + 1}" if number else kind, kind)
                for one in intervals:
                    start_ms = round(one.start_s * 1000)
                    project.add_annotation(tier, start_ms, max(start_ms + 1, round(one.end_s * 1000)), one.label)
    (path,) = paths.values()
    path.unlink(missing_ok=True)  # Or it would be kept as a backup.
    project.to_file(path)


def _in_tiers(intervals: list[Interval], least: int) -> list[list[Interval]]:
    """ELAN allows no overlap within a tier."""
    tiers: list[list[Interval]] = [[] for _ in range(least)]
    for interval in intervals:
        if (free := next((tier for tier in tiers if not tier or tier[-1].end_s <= interval.start_s), None)) is None:
            tiers.append(free := [])
        free.append(interval)
    return tiers
