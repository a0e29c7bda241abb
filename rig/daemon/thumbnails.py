"""Small pictures for the operator. They are made on request and never stored, so erasure has none to find."""

import base64
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2

from rig.arrays import Pixels
from rig.capture.concurrency import run_together
from rig.capture.controller import Controller
from rig.capture.states import Phase
from rig.capture.station import previews
from rig.daemon.views import Thumbnail
from rig.errors import MediaError
from rig.media.clip import middle_picture
from rig.study.decisions import find_take
from rig.study.masks import Mask, Masks, Shape, read_masks

# A source that is still opening is left for the next request, so that it does not hold up the others' pictures.
_PATIENCE_S = 3.0


async def thumbnails(controller: Controller, take_name: str | None, width_px: int) -> dict[str, Thumbnail]:
    """By view."""
    station, pictures = controller.station, dict[str, Pixels]()
    masks = read_masks(controller.store.root)
    if take_name is not None:
        take = find_take(controller.store, take_name)

        async def look(view: str, video: Path, mask: Mask) -> None:
            with suppress(MediaError):
                pictures[view] = mask.cropped(
                    await controller.workers.run(partial(middle_picture, video, width_px), 20)
                )

        saved = {stream.view: stream for stream in take.streams if stream.file and take.take_id not in masks.cuts}
        await run_together(
            look(view, controller.store.folder_of(take) / str(stream.file), mask)
            for view, stream in saved.items()
            if (mask := masks.for_stream(stream))
        )
    elif controller.phase == Phase.IDLE:
        pictures = await previews(station.sources_with_preview, _PATIENCE_S)
    elif controller.phase == Phase.RECORDING:
        filming = (source for source in station.sources if source.driver.status.state == "recording")
        pictures = await previews((one for one in filming if station.may_preview_in_take(one.driver)), _PATIENCE_S)
    if take_name is None:
        pictures = {view: live_mask(picture, view, masks).cropped(picture) for view, picture in pictures.items()}
    return {view: _thumbnail(picture, width_px) for view, picture in pictures.items()}


def live_mask(rgb: Pixels, view: str, masks: Masks) -> Mask:
    """A live view need not have its recordings' shape, and the operator at the bench must see it all the same."""
    return masks.for_shape(view, Shape((rgb.shape[1], rgb.shape[0]))) or masks.views[view][-1]


def _thumbnail(rgb: Pixels, width_px: int) -> Thumbnail:
    height_px = max(1, round(width_px * rgb.shape[0] / rgb.shape[1]))
    small = cv2.resize(rgb, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return Thumbnail(width=width_px, height=height_px, rgb_base64=base64.b64encode(small.tobytes()).decode())
