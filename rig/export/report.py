"""Pages to look at a study through, which need nothing but a browser."""

import math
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
from rig.export.aligned import calibration_documents, video_job
from rig.export.folder import Outcome
from rig.export.jobs import Job, Paths, document, recipe_of
from rig.export.render import Quality, even_size
from rig.export.run import Order, carry_out
from rig.export.scrubbing import scrubbed
from rig.study.manifest import FLASHES_FILE, UNDECIDED, Stream
from rig.study.masks import Masks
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


def write_report(order: Order, has_video: bool) -> Outcome:
    templates = Environment(loader=PackageLoader("rig.export"), autoescape=True, undefined=StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    study, takes = order.study, sorted(order.takes, key=lambda take: take.manifest.date)
    jobs = [
        document(name, (Path(__file__).with_name("templates") / name).read_bytes())
        for name in ("report.css", "player.js")
    ]
    for take in takes:
        has_player = has_video and bool(take.views and take.frame_count())
        pictures = list(_picture_job(take, study.masks)) if has_video else []
        page = templates.get_template("take.html").render(
            study=study,
            take=take,
            problems=problems_of(take),
            has_player=has_player,
            has_picture=bool(pictures),
            fps=DEFAULT_FPS,
            intervals=[one.model_dump() for one in take.labels.stored.intervals] if take.labels else [],
        )
        jobs += [document(f"{take.name}/index.html", page), *pictures]
        jobs += calibration_documents(
            take, {view.name: even_size(view.size) for view in take.views.values()}, take.name
        )
        if has_player:
            jobs.append(video_job(take, list(take.views.values()), DEFAULT_FPS, _PREVIEW, [], f"{take.name}/views.mp4"))
    troubled = [(take, problems) for take in takes if (problems := problems_of(take))]
    index = templates.get_template("index.html").render(
        study=study,
        simulated=any(take.manifest.simulated for take in takes),
        troubled=[pair for pair in troubled if pair[0].status not in ("rejected", "practice")],
        set_aside=[pair for pair in troubled if pair[0].status in ("rejected", "practice")],
        damage=[scrubbed(line) for line in study.damage],
        progress=list(_progress(study, takes)),
        dots=list(_dots(takes)),
        rows=[(take, take_row(take)) for take in takes],
    )
    return carry_out(order, "report", takes, [*jobs, document("index.html", index)], _ABOUT)


def problems_of(take: Take) -> list[str]:
    manifest = take.manifest
    found = [*manifest.complaints, *manifest.warnings]
    found += [f"{name} was overridden." for name in manifest.overrides]
    found += [f"{one.name}: {one.drops} frames dropped." for one in manifest.streams if one.drops]
    found += [f"{view}: its card has not been imported." for view in manifest.awaited_views]
    found += ["It awaits a decision."] * (manifest.status in UNDECIDED)
    return [str(scrubbed(line)) for line in found]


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
    saved = [stream for stream in take.manifest.streams if stream.file]
    try:
        log = FlashLog.read(take.folder / FLASHES_FILE)
    except InputError:
        return  # Nothing was flashed.
    if videos := {take.folder / str(stream.file): stream for stream in saved}:
        recipe = recipe_of([(stream.sha256, stream.sync) for stream in saved], masks)
        yield Job((f"{take.name}/sync.png",), recipe, partial(_draw, videos, log, masks), _PICTURE_WEIGHT * len(saved))


def _draw(videos: dict[Path, Stream], log: FlashLog, masks: Masks, paths: Paths, _threads: int) -> None:
    """The bursts are found again, to be drawn. The verdict is the take's own, which had more to go on."""
    clips = [
        replace(clip, verdict=sync.verdict, reason=sync.reason, error_bound_s=None, rate=None)
        if (sync := videos[clip.path].sync).verdict != "unchecked"
        else clip
        for clip in sync_clips(list(videos), log).clips
    ]
    (path,) = paths.values()
    path.write_bytes(draw_take(clips, lambda video, rgb: masks.of(videos[video].name).blacked_out(rgb)))
