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
from rig.study.masks import read_masks

# A source that is still opening is left for the next request, so that it does not hold up the others' pictures.
_PATIENCE_S = 3.0


async def thumbnails(controller: Controller, take_name: str | None, width_px: int) -> dict[str, Thumbnail]:
    """By view."""
    station, pictures = controller.station, dict[str, Pixels]()
    if take_name is not None:
        take = find_take(controller.store, take_name)

        async def look(view: str, video: Path) -> None:
            with suppress(MediaError):
                pictures[view] = await controller.workers.run(partial(middle_picture, video, width_px), 20)

        videos = {one.view: controller.store.folder_of(take) / one.file for one in take.streams if one.file}
        await run_together(look(view, video) for view, video in videos.items())
    elif controller.phase == Phase.IDLE:
        pictures = await previews(station.sources_with_preview, _PATIENCE_S)
    elif controller.phase == Phase.RECORDING:
        filming = (source for source in station.sources if source.driver.status.state == "recording")
        pictures = await previews((one for one in filming if station.may_preview_in_take(one.driver)), _PATIENCE_S)
    masks = read_masks(controller.store.root)
    return {view: _thumbnail(masks.of(view).cropped(picture), width_px) for view, picture in pictures.items()}


def _thumbnail(rgb: Pixels, width_px: int) -> Thumbnail:
    height_px = max(1, round(width_px * rgb.shape[0] / rgb.shape[1]))
    small = cv2.resize(rgb, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return Thumbnail(width=width_px, height=height_px, rgb_base64=base64.b64encode(small.tobytes()).decode())
