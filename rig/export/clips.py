"""Labelled clips, split by participant, with the lists that training code reads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from rig.dataset import Take
from rig.errors import RefusedError
from rig.export.aligned import calibration_documents, tables_job
from rig.export.cutting import Piece, artefacts_of, pieces_of
from rig.export.folder import Outcome
from rig.export.jobs import Job, document, recipe_of
from rig.export.lists import Lists, samples_of
from rig.export.preset import Preset
from rig.export.render import Quality, even_size, recipe_of_view, write_cuts
from rig.export.run import Order, carry_out
from rig.export.splits import split_of
from rig.study.derived import Split
from rig.tables import format_table

_INDEX = [
    "path",
    "part",
    "participant",
    "group",
    "take",
    "view",
    "clip",
    "start_s",
    "end_s",
    "frames",
    "gesture",
    "errors",
    "first_frame",
    "max_residual_s",
]
_ABOUT = """
Clips are in `clips/`, a folder per participant; equal numbers in a take are the same moments in different views.
Nobody is in more than one part: {parts}. `clips.csv` describes every clip, and `artefacts.csv` names those with
dropped or repeated frames, no signal, or an operator's mark. `frames/` has a table for each take and view,
with every frame's residual (exposure less instant). A clip begins at the row that its `first_frame` names.

Lists hold a path from this folder, a space and a class: a line of `label_map.txt`, from 0. `lists/` has any others.
"""
_ABOUT_SLAM = """
Here the lists at the top are SLAM's three columns instead. `looped_clips.csv` gives the first repeated frame, from 1.
"""


def export_clips(order: Order, preset: Preset, quality: Quality, split_name: str | None, seed: int | None) -> Outcome:
    takes = order.filmed_takes(preset.max_fps)
    if (bare := sum(not take.is_labelled for take in takes)) == len(takes) > 0 and not order.out.exists():
        left_out = f" Left out for lack of consent: {', '.join(order.study.left_out)}." * bool(order.study.left_out)
        raise RefusedError(f"None of these takes has labels. Run `rig labels import` first.{left_out}")
    if bare and not preset.unlabelled:
        order.tell(f"Left out for lack of labels: {bare} takes. `rig ls --unlabelled` names them.")
    if preset.cameras_only and not order.views:
        cameras = {view.name: None for take in takes for view in take.views.values() if not view.is_endoscope}
        order = replace(order, views=list(cameras))
    split = split_of(order.study, split_name or preset.name, preset.shares, seed)
    pieces = [piece for take in takes for piece in pieces_of(take, order.views_of(take), preset, order.tell)]
    samples = samples_of(pieces, preset, split)
    listed = {sample.path for sample in samples}
    pieces = [piece for piece in pieces if piece.cut.name in listed or piece.gesture is None]
    for part in preset.shares:
        if not any(sample.part == part for sample in samples):
            order.tell(f"The part {part!r} has no labelled clip: too few participants, or none of its takes labelled.")
    if preset.error_groups and not any(take.group in preset.error_groups for take in takes):
        order.tell(f"The error lists are empty, since nobody here is in the group {' or '.join(preset.error_groups)}.")
    lists = Lists(order.study.protocol, preset, split, samples)
    jobs = [*_jobs(pieces, preset, quality, split), *lists.documents([one for one in pieces if one.gesture is None])]
    about = _ABOUT.format(parts=", ".join(preset.shares)) + _ABOUT_SLAM * (preset.style == "slam")
    return carry_out(order, "clips", list(dict.fromkeys(piece.take for piece in pieces)), jobs, about)


def _jobs(pieces: Sequence[Piece], preset: Preset, quality: Quality, split: Split) -> Iterator[Job]:
    flawed: list[list[object]] = []
    index: list[list[object]] = []
    for (take, _), group in groupby(pieces, lambda piece: (piece.take, piece.view.name)):
        own = list(group)
        view, fps, cuts = own[0].view, own[0].fps, [piece.cut for piece in own]
        size = even_size(view.size, preset.short_side)
        recipe = recipe_of(recipe_of_view(view), fps, cuts, size, quality)
        weight = sum(cut.length for cut in cuts) * view.size[0] * view.size[1]
        yield Job(
            tuple(cut.name for cut in cuts),
            recipe,
            partial(write_cuts, view, fps, cuts, size, quality),
            weight,
            take.name,
        )
        yield tables_job(take, [view], fps, "frames")
        residuals_s = np.abs(view.nearest(take.timeline(fps))[1])
        for piece in own:
            worst_s = np.nanmax(residuals_s[piece.cut.first : piece.cut.stop])
            index.append([*_index_row(piece, split), piece.cut.first, f"{worst_s:.6f}"])
        artefacts = artefacts_of(take, view)
        for piece in own:
            counts = {
                kind: int(np.diff(np.searchsorted(times_s, piece.span_s))[0]) for kind, times_s in artefacts.items()
            }
            flawed += [[piece.cut.name, " ".join(kind for kind in counts if counts[kind])]] * any(counts.values())
    calibrations: dict[str | None, Take] = {}
    for take in dict.fromkeys(piece.take for piece in pieces):
        # One take may lack a view that the next has.
        if len(take.views) > len(calibrations.setdefault(take.manifest.calibration_id, take).views):
            calibrations[take.manifest.calibration_id] = take
    for name, take in calibrations.items():
        sizes = {view.name: even_size(view.size, preset.short_side) for view in take.views.values()}
        yield from calibration_documents(take, sizes, f"calibration/{name}")
    yield document("artefacts.csv", format_table(["path", "artefacts"], flawed))
    yield document("clips.csv", format_table(_INDEX, index))


def _index_row(piece: Piece, split: Split) -> list[object]:
    take, (start_s, end_s) = piece.take, piece.span_s
    whose = [split.parts[take.participant], take.participant, take.group, take.name, piece.view.name, piece.number]
    return [
        piece.cut.name,
        *whose,
        f"{start_s:.4f}",
        f"{end_s:.4f}",
        piece.cut.length,
        piece.gesture,
        " ".join(piece.errors),
    ]
