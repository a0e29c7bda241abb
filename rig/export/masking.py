"""Changing a view's mask, and seeing the result."""

import cv2
from pydantic import ValidationError

from rig.dataset import Study
from rig.errors import InputError
from rig.study.base import describe
from rig.study.manifest import ENDOSCOPE
from rig.study.masks import Mask, set_mask
from rig.study.protocol import choose


def change_mask(
    study: Study, view: str, crop: list[int] | None, covers: list[list[int]], clear: bool, size: list[int] | None
) -> tuple[str, Mask]:
    """Covers are added to those that the view has, so that no slip uncovers anything."""
    takes = sorted(study.takes(status=None), key=lambda take: take.manifest.date)
    streams = [(one.view, one) for take in takes for one in take.manifest.streams]
    sizes = {name: (one.width, one.height) for name, one in streams if one.width}
    if view.lower() not in {name.lower() for name, _ in streams}:  # It may be the name of a further stream.
        view = next((name for name, one in streams if one.name.lower() == view.lower()), view)
    known = list(dict.fromkeys([*(name for name, _ in streams), *study.masks.views, ENDOSCOPE]))
    name = view if size and not takes and view.lower() not in map(str.lower, known) else choose("view", view, known)
    old = Mask() if clear else study.masks.of(name)
    if not crop and not covers:
        new = old
    elif not (measured := size or sizes.get(name)):
        raise InputError(f"{name} has no take yet to tell its picture size. Add --size, as in 1920x1080.")
    elif not old.is_empty and tuple(measured) != old.size:
        raise InputError(f"{name}'s mask is for {old.size[0]}x{old.size[1]}. Give that --size, or --clear it.")
    else:
        try:
            new = old.changed(
                size=measured, crop=crop or old.crop, covers=list(dict.fromkeys([*old.covers, *map(tuple, covers)]))
            )
        except ValidationError as error:
            raise InputError(f"{name}: {describe(error)}") from error
    if new != study.masks.of(name):
        set_mask(study.root, name, new)
    return name, new


def preview_png(study: Study, view: str) -> bytes:
    takes = [take for take in study.takes(status=None) if view in take.views]
    if not takes:
        raise InputError(f"{view} has no take to show. Record one first.")
    take = max(takes, key=lambda take: take.manifest.date)
    return cv2.imencode(".png", take.at(take.duration_s / 2, [view]).views[view].image[..., ::-1])[1].tobytes()
