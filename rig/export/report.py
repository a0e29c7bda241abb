"""Pages to look at a study through, which need nothing but a browser."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rig.dataset import Study, Take
from rig.dataset.summary import take_row
from rig.dataset.take import DEFAULT_FPS
from rig.errors import InputError
from rig.export.aligned import MOSAIC_WIDTH_PX, calibration_documents, video_job
from rig.export.folder import Outcome
from rig.export.jobs import Job, Paths, document, recipe_of
from rig.export.mosaic import Mosaic
from rig.export.render import Quality, even_size
from rig.export.run import Order, carry_out
from rig.export.scrubbing import scrubbed
from rig.player import STATIC_FOLDER, report_script
from rig.player.description import Document, describe_labels, describe_take
from rig.study.manifest import FLASHES_FILE, UNDECIDED, Stream
from rig.study.masks import Mask, Masks
from rig.sync.engine import sync_clips
from rig.sync.flashes import FlashLog
from rig.sync.picture import draw_take

_PREVIEW = Quality(crf=24, speed="superfast")
_PICTURE_WEIGHT = 3e7
_ABOUT = "Open `index.html` in a browser."


@dataclass(frozen=True)
class _Dot:
    """One stream in the plot of sync. Without a bound, its sync failed."""

    place: int
    take: str
    stream: str
    verdict: str
    bound_ms: float | None

    @property
    def decades(self) -> float:
        """Above a millisecond, held within the plot."""
        return min(max(math.log10(self.bound_ms or 1), -1), 2.3)


def write_report(order: Order, has_video: bool, scope: str | None = None) -> Outcome:
    """`scope` names the one session that it is about, if it is not about the whole study."""
    templates = Environment(loader=PackageLoader("rig.export"), autoescape=True, undefined=StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    study, takes = order.study, sorted(order.takes, key=lambda take: take.manifest.order)
    styles = STATIC_FOLDER / "player.css", Path(__file__).with_name("templates") / "report.css"
    jobs = [document("report.css", b"".join(map(Path.read_bytes, styles))), document("player.js", report_script())]
    problems = {take: problems_of(take, order.bad_takes.get(take.name)) for take in takes}
    for take in takes:
        is_readable = take.name not in order.bad_takes and not _lost_videos(take)
        has_player = has_video and is_readable and bool(take.views and take.frame_count())
        pictures = list(_picture_job(take, study.masks)) if has_video and is_readable and not take.cuts else []
        page = templates.get_template("take.html").render(
            study=study,
            take=take,
            problems=problems[take],
            player=_for_player(study, take) if has_player else None,
            has_picture=bool(pictures),
        )
        jobs += [document(f"{take.name}/index.html", page), *pictures]
        if is_readable:
            sizes = {view.name: even_size(view.size) for view in take.views.values()}
            jobs += calibration_documents(take, sizes, take.name)
        if has_player:
            jobs.append(video_job(take, list(take.views.values()), DEFAULT_FPS, _PREVIEW, [], f"{take.name}/views.mp4"))
    troubled = [(take, own) for take, own in problems.items() if own]
    sound = [take for take in takes if take.name not in order.bad_takes]
    index = templates.get_template("index.html").render(
        study=study,
        scope=scope,
        summary=_summary(study, sound, is_whole_study=not scope),
        simulated=any(take.manifest.simulated for take in takes),
        troubled=[pair for pair in troubled if pair[0].status not in ("rejected", "practice")],
        set_aside=[pair for pair in troubled if pair[0].status in ("rejected", "practice")],
        damage=[scrubbed(line) for line in study.damage],
        progress=[] if scope else list(_progress(study, sound)),
        dots=list(_dots(sound)),
        rows=[(take, take_row(take)) for take in sound],
    )
    kind = "session-report" if scope else "report"
    return carry_out(order, kind, takes, [*jobs, document("index.html", index)], _ABOUT)


def _for_player(study: Study, take: Take) -> Document:
    tiles = Mosaic(list(take.views.values()), MOSAIC_WIDTH_PX).boxes
    views = [
        {"name": name, "width_px": width, "aspect": width / height}
        for name, (_, _, width, height) in zip(take.views, tiles, strict=True)
    ]
    own: Document = {"views": views, "tiles": tiles, "video": "views.mp4", "labels": describe_labels(take.labels)}
    return describe_take(study.protocol, take, DEFAULT_FPS) | own


def _summary(study: Study, takes: Sequence[Take], is_whole_study: bool) -> str:
    accepted = [take for take in takes if take.status == "accepted"]
    people = len({take.participant for take in takes})
    planned = max(people, sum(group.target for group in study.protocol.groups) * is_whole_study)
    trials = planned * sum(task.repetitions for task in study.protocol.tasks)
    text = f"{len(accepted)} of {trials} trials are done, by {people} of {planned} participants."
    syncs = [stream.sync for take in accepted for stream in take.manifest.streams if stream.file]
    if not (measured := [sync for sync in syncs if sync.verdict != "unchecked"]):
        return f"{text} Sync was not measured in any accepted take."
    bounds_s = [sync.error_bound_s or 0 for sync in measured if sync.verdict == "pass"]
    text += f" Sync passed in {len(bounds_s)} of their {len(measured)} videos."
    return text + f" In those, no frame's time is more than {max(bounds_s, default=0) * 1e3:.1f} ms out." * bool(
        bounds_s
    )


def problems_of(take: Take, damage: str | None) -> list[str]:
    manifest = take.manifest
    found = [*manifest.complaints, *manifest.warnings, *_lost_videos(take)]
    found += [f"It cannot be read: {damage.replace(f'{take.folder}{os.sep}', '')}"] if damage else []
    found += [f"{name} was overridden." for name in manifest.overrides]
    for stream in manifest.streams:
        found += [f"{stream.name}: {stream.drops} frames dropped."] if stream.drops else []
        for kind, words in (("frozen", "a frozen picture"), ("no_signal", "no signal")):
            if frames := sum(fault.stop - fault.start for fault in stream.picture_faults if fault.kind == kind):
                found.append(f"{stream.name}: {words} in {frames} of {stream.frames} frames.")
        if stream.state != "missing" and stream.name in take.left_out and not stream.complaint:
            found.append(f"{stream.name} is in no export: {take.left_out[stream.name]}.")
    found += ["It awaits a decision."] * (manifest.status in UNDECIDED)
    return [str(scrubbed(line)) for line in found]


def _lost_videos(take: Take) -> list[str]:
    """Going by sizes alone, which is quick."""
    videos = {take.folder / stream.file: stream for stream in take.manifest.streams if stream.file}
    return [
        f"{stream.name}: its video is missing or cut short. Restore it from a backup."
        for video, stream in videos.items()
        if not video.is_file() or video.stat().st_size != stream.size_bytes
    ]


def _progress(study: Study, takes: Sequence[Take]) -> Iterator[dict[str, object]]:
    trials = sum(task.repetitions for task in study.protocol.tasks)
    for group in study.protocol.groups:
        own = [take for take in takes if take.group == group.id]
        accepted = [take for take in own if take.status == "accepted"]
        yield {
            "label": group.label,
            "target": group.target,
            "recorded": len({take.participant for take in own}),
            "finished": sum(count >= trials for count in Counter(take.participant for take in accepted).values()),
            "accepted": len(accepted),
            "labelled": sum(take.is_labelled for take in accepted),
            "minutes": sum(take.duration_s for take in accepted) / 60,
        }


def _dots(takes: Sequence[Take]) -> Iterator[_Dot]:
    for place, take in enumerate(takes):
        for stream in take.manifest.streams:
            if stream.state == "saved" and (sync := stream.sync).verdict != "unchecked":
                yield _Dot(place, take.name, stream.name, sync.verdict, sync.error_bound_s and sync.error_bound_s * 1e3)


def _picture_job(take: Take, masks: Masks) -> Iterator[Job]:
    saved = [stream for stream in take.manifest.streams if stream.file and masks.for_stream(stream)]
    try:
        log = FlashLog.read(take.folder / FLASHES_FILE)
    except InputError:
        return  # Nothing was flashed.
    if videos := {take.folder / str(stream.file): stream for stream in saved}:
        recipe = recipe_of([(stream.sha256, stream.sync) for stream in saved], masks)
        yield Job(
            (f"{take.name}/sync.png",),
            recipe,
            partial(_draw, videos, log, masks),
            _PICTURE_WEIGHT * len(saved),
            take.name,
        )


def _draw(videos: dict[Path, Stream], log: FlashLog, masks: Masks, paths: Paths, _threads: int) -> None:
    """The bursts are found again, to be drawn. The verdict is the take's own, which had more to go on."""
    clips = [
        replace(clip, verdict=sync.verdict, reason=sync.reason, error_bound_s=None, rate=None)
        if (sync := videos[clip.path].sync).verdict != "unchecked"
        else clip
        for clip in sync_clips(list(videos), log).clips
    ]
    (path,) = paths.values()
    path.write_bytes(draw_take(clips, lambda video, rgb: (masks.for_stream(videos[video]) or Mask()).blacked_out(rgb)))
