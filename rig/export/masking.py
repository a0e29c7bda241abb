"""Changing a view's masks and a take's cuts, and seeing the result."""

import math
from dataclasses import dataclass

import cv2
from pydantic import ValidationError

from rig.dataset import Study, Take
from rig.errors import InputError
from rig.study.base import describe
from rig.study.derived import derived_lock
from rig.study.manifest import ENDOSCOPE, Stream
from rig.study.masks import Mask, Masks, Shape, Span, read_masks, write_masks
from rig.study.protocol import choose


@dataclass(frozen=True)
class MaskChange:
    """It concerns the shape of picture that `size` gives, or else `take`, or else the view's newest take."""

    crop: list[int] | None
    covers: list[list[int]]
    # Pictures of this shape need nothing hidden.
    is_whole: bool = False
    # Drop the view's masks, for all shapes, first.
    clear: bool = False
    size: list[int] | None = None
    take: str | None = None


def change_mask(study: Study, view: str, change: MaskChange) -> tuple[str, Mask | None]:
    """Covers are added to those that there are, so that no slip uncovers anything."""
    name = _view_named(study, view, may_be_new=change.size is not None)
    shape = _shape_meant(study, name, change)
    is_new_work = bool(change.crop or change.covers or change.is_whole)
    if is_new_work and not all(shape.size):
        raise InputError(f"{name} has no take yet to tell its picture size. Add --size, as in 1920x1080.")
    if not is_new_work and not change.clear:
        return name, study.masks.for_shape(name, shape)
    with derived_lock(study.root):
        stored = read_masks(study.root)
        views = dict(stored.views)
        own = [] if change.clear else list(views.get(name, []))
        if is_new_work:
            old = Masks(views={name: own}).for_shape(name, shape) if own else None
            new = _changed(name, old or Mask(**shape._asdict()), shape.size, change)
            own = [*(mask for mask in own if mask != old), new]
        views[name] = own
        write_masks(study.root, masks := stored.changed(views={view: kept for view, kept in views.items() if kept}))
    return name, masks.for_shape(name, shape)


def cover_part(study: Study, take: Take, view: str, part: tuple[float, float, float, float]) -> None:
    """`part` is left, top, right and bottom, as shares of the view's picture after its crop."""
    shown = take.view(view)
    width, height = size = shown.stored_size if shown.mask.is_empty else shown.mask.size
    crop_left, crop_top, crop_width, crop_height = shown.mask.kept(width, height)
    left, right = (crop_left + share * crop_width for share in part[::2])
    top, bottom = (crop_top + share * crop_height for share in part[1::2])
    box = [int(left), int(top), math.ceil(right) - int(left), math.ceil(bottom) - int(top)]
    change_mask(study, view, MaskChange(None, [box], size=list(size), take=take.name))


def change_cuts(take: Take, span_s: Span, is_cut: bool) -> None:
    """Cuts a span out of every view, or shows it again. The stored video stays whole."""
    start_s, end_s = round(max(span_s[0], 0), 6), round(min(span_s[1], take.duration_s), 6)
    if not start_s < end_s:
        raise InputError(
            f"{take.name} lasts {take.duration_s:.2f} s, and has nothing from {span_s[0]:g} to {span_s[1]:g} s."
        )
    with derived_lock(take.root):
        masks = read_masks(take.root)
        old = masks.cuts.get(take.manifest.take_id, [])
        parts = [
            part for first_s, last_s in old for part in ((first_s, min(last_s, start_s)), (max(first_s, end_s), last_s))
        ]
        spans: list[Span] = []
        for first_s, last_s in sorted([*(part for part in parts if part[0] < part[1]), *[(start_s, end_s)] * is_cut]):
            spans.append((spans.pop()[0] if spans and spans[-1][1] >= first_s else first_s, last_s))
        cuts = masks.cuts | {take.manifest.take_id: spans}
        write_masks(take.root, masks.changed(cuts={take_id: own for take_id, own in cuts.items() if own}))


def unchecked_takes(study: Study, view: str) -> dict[Shape, list[Take]]:
    """By their shape, the takes in which this view is left out for lack of a mask."""
    unchecked: dict[Shape, list[Take]] = {}
    for take, stream in _saved_streams(study, view):
        if study.masks.for_stream(stream) is None:
            unchecked.setdefault(Shape.of(stream), []).append(take)
    return unchecked


def preview_png(study: Study, view: str, change: MaskChange) -> bytes:
    shape = _shape_meant(study, view, change)
    shown = [
        (Shape.of(segment.stream) == shape, take, float(segment.clock_s.mean()) - take.views[view].cue_s)
        for take in ([study.take(change.take)] if change.take else _in_order(study))
        if view in take.views
        for segment in take.views[view].segments
    ]
    if not shown:
        raise InputError(f"{view} has no take to show. Record one, or give it a mask, first.")
    _, take, time_s = max(reversed(shown), key=lambda candidate: candidate[0])
    image = take.at(min(max(time_s, 0), take.duration_s), [view]).views[view].image
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()


def _changed(name: str, old: Mask, size: tuple[int, int], change: MaskChange) -> Mask:
    if change.is_whole and not old.is_empty:
        raise InputError(f"{name} has a mask for this shape. To drop all its masks, give --clear.")
    if not old.is_empty and size != old.size:
        raise InputError(f"{name}'s mask is for {old.size[0]}x{old.size[1]}. Give that --size, or --clear it.")
    try:
        covers = list(dict.fromkeys([*old.covers, *map(tuple, change.covers)]))
        return old.changed(size=size, crop=change.crop or old.crop, covers=covers)
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error)}") from error


def _shape_meant(study: Study, view: str, change: MaskChange) -> Shape:
    take = study.take(change.take) if change.take else None
    streams = [stream for own, stream in _saved_streams(study, view) if take in (None, own)]
    if take and not streams:
        raise InputError(f"{take.name} has no video of {view}. Name another take.")
    # A recording that changes its format has several shapes, and the one that lacks a mask is meant.
    unchecked = [stream for stream in streams if take and study.masks.for_stream(stream) is None]
    shape = Shape.of((unchecked[:1] or streams)[-1]) if streams else Shape((0, 0))
    return shape._replace(size=(change.size[0], change.size[1])) if change.size else shape


def _view_named(study: Study, name: str, may_be_new: bool) -> str:
    streams = [stream for take in study.takes(status=None) for stream in take.manifest.streams]
    known = list(dict.fromkeys([*(stream.view for stream in streams), *study.masks.views, ENDOSCOPE]))
    if name.lower() not in map(str.lower, known):
        if may_be_new and not streams:
            return name
        name = next((stream.view for stream in streams if stream.name.lower() == name.lower()), name)
    return choose("view", name, known)


def _saved_streams(study: Study, view: str) -> list[tuple[Take, Stream]]:
    return [(take, one) for take in _in_order(study) for one in take.manifest.streams if one.view == view and one.file]


def _in_order(study: Study) -> list[Take]:
    return sorted(study.takes(status=None), key=lambda take: take.manifest.order)
