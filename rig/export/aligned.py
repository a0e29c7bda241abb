"""Every view of a take on one constant-rate timeline, from the cue to the stop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from calibration.formats import ANIPOSE_FILE, exports
from rig.dataset import Take, View
from rig.dataset.decoding import Size
from rig.dataset.view import NO_FRAME
from rig.export.folder import Outcome
from rig.export.jobs import Job, Paths, document, recipe_of
from rig.export.mosaic import Mosaic
from rig.export.render import Quality, even_size, recipe_of_view, shots
from rig.export.run import Order, carry_out

MOSAIC_WIDTH_PX = 1440
_COLUMNS = "frame,time_s,source_stream,source_frame,residual_s,gesture,errors"
_ROWS_AT_ONCE = 10_000
ABOUT = """
A folder per take. Frame n of every `*_video.mp4` in it shows the instant n / {fps:g} s after the cue to begin.
`*_frames.csv` gives each frame's source frame, its residual (exposure less instant) and its labels.
Where a view has no frame, the picture is black and those cells are empty.
"""


def export_aligned(order: Order, fps: float, quality: Quality, has_mosaic: bool) -> Outcome:
    takes = order.filmed_takes(fps)
    jobs = (job for take in takes for job in aligned_jobs(take, order.views_of(take), fps, quality, has_mosaic))
    return carry_out(order, "aligned", takes, jobs, ABOUT.format(fps=fps), fps=fps)


def video_name(take: Take, view: View) -> str:
    return f"{take.name}/{take.manifest.file_name(view.name, 'video.mp4')}"


def mosaic_name(take: Take) -> str:
    return f"{take.name}/{take.name}_mosaic.mp4"


def aligned_jobs(take: Take, views: list[View], fps: float, quality: Quality, has_mosaic: bool) -> Iterator[Job]:
    if has_mosaic and len(views) > 1:  # One job, so that each source is decoded once.
        yield video_job(take, views, fps, quality, [video_name(take, view) for view in views], mosaic_name(take))
    else:
        yield from (video_job(take, [view], fps, quality, [video_name(take, view)], None) for view in views)
    yield tables_job(take, views, fps, take.name)
    yield from calibration_documents(take, {view.name: even_size(view.size) for view in views}, take.name)


def tables_job(take: Take, views: list[View], fps: float, folder: str) -> Job:
    names = tuple(f"{folder}/{take.manifest.file_name(view.name, 'frames.csv')}" for view in views)
    recipe = recipe_of([*map(recipe_of_view, views)], fps, take.duration_s, take.labels and take.labels.stored)
    weight = 1000 * take.frame_count(fps) * len(views)
    return Job(names, recipe, partial(_write_tables, take, views, fps), weight, take.name)


def calibration_documents(take: Take, sizes: dict[str, Size], folder: str) -> Iterator[Job]:
    """For the pictures as they are exported: cropped, and scaled to `sizes`."""
    cameras = [
        camera.cropped((0, 0, *even_size(camera.size)), sizes[name])
        for name, camera in take.calibration.items()
        if name in sizes
    ]
    files = defaultdict(list)
    for camera in cameras:  # An endoscope is in a world of its own.
        files[f"{camera.name}-{ANIPOSE_FILE}" if take.views[camera.name].is_endoscope else ANIPOSE_FILE].append(camera)
    for name, group in files.items():
        yield document(f"{folder}/{name}", exports(group, {"id": take.manifest.calibration_id})[ANIPOSE_FILE])


def video_job(take: Take, views: list[View], fps: float, quality: Quality, names: list[str], mosaic: str | None) -> Job:
    """With no `names`, only the mosaic is written."""
    count, outputs = take.frame_count(fps), (*names, *filter(None, [mosaic]))
    recipe = recipe_of([*map(recipe_of_view, views)], fps, count, quality, outputs)
    weight = count * sum(view.size[0] * view.size[1] for view in views)
    return Job(outputs, recipe, partial(_write_videos, views, fps, count, quality, names, mosaic), weight, take.name)


def _write_videos(
    views: list[View],
    fps: float,
    count: int,
    quality: Quality,
    names: Sequence[str],
    mosaic_file: str | None,
    paths: Paths,
    threads: int,
) -> None:
    mosaic = Mosaic(views, MOSAIC_WIDTH_PX)
    sizes = [even_size(view.size) for view in views] if names else mosaic.view_sizes
    times_s = np.arange(count) / fps
    sources = [shots(view, view.nearest(times_s)[0], size) for view, size in zip(views, sizes, strict=True)]
    with ExitStack() as resources:
        writers = {}
        for instant in zip(*sources, strict=True):
            outputs = dict(zip(names, instant, strict=False)) | (
                {mosaic_file: mosaic.of(instant)} if mosaic_file else {}
            )
            for name, shot in outputs.items():
                if name not in writers:
                    size = (shot.planes[0].shape[1], shot.planes[0].shape[0])
                    writers[name] = resources.enter_context(
                        quality.writer(paths[name], size, fps, shot.appearance, threads)
                    )
                writers[name].write(shot.i420)


def _write_tables(take: Take, views: list[View], fps: float, paths: Paths, _threads: int) -> None:
    labels = take.labels
    for view, path in zip(views, paths.values(), strict=True):
        with path.open("w", encoding="utf-8", newline="\n") as table:
            print(_COLUMNS, file=table)
            for first in range(0, take.frame_count(fps), _ROWS_AT_ONCE):
                ticks = np.arange(first, min(first + _ROWS_AT_ONCE, take.frame_count(fps)))
                frames, residuals_s = (column.tolist() for column in view.nearest(ticks / fps))
                for tick, frame, residual_s in zip(ticks.tolist(), frames, residuals_s, strict=True):
                    (segment, number), time_s = view.locate(frame), tick / fps
                    source = ",," if frame == NO_FRAME else f"{segment.stream.name},{number},{residual_s:.6f}"
                    labelled = (
                        f"{labels.gesture_at(time_s) or ''},{' '.join(labels.errors_at(time_s))}" if labels else ","
                    )
                    table.write(f"{tick},{time_s:.6f},{source},{labelled}\n")
