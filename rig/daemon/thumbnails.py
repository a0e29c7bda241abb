"""Small pictures for the operator. They are made on request and never stored, so erasure has none to find."""

import asyncio
import base64
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2

from rig.arrays import Pixels
from rig.capture.controller import Controller
from rig.capture.looking import live_views
from rig.capture.states import Phase
from rig.daemon.views import Thumbnail
from rig.errors import DeviceError, MediaError
from rig.media.clip import middle_picture
from rig.study.decisions import find_take
from rig.study.masks import read_masks


async def thumbnails(controller: Controller, take_name: str | None, width_px: int) -> dict[str, Thumbnail]:
    pictures: dict[str, Pixels] = {}
    if take_name is not None:
        take = find_take(controller.store, take_name)

        async def look(name: str, video: Path) -> None:
            with suppress(MediaError):
                pictures[name] = await controller.workers.run(partial(middle_picture, video, width_px), 20)

        folder = controller.store.folder_of(take)
        await asyncio.gather(*(look(stream.name, folder / stream.file) for stream in take.streams if stream.file))
    elif controller.phase == Phase.IDLE:
        pictures = await live_views(controller.station)
    else:
        if controller.phase == Phase.RECORDING:
            pictures = await live_views(controller.station, is_filming=True)
        if endoscope := controller.station.endoscope:
            with suppress(DeviceError):
                pictures[endoscope.name] = endoscope.driver.preview()
    masks = read_masks(controller.store.root)
    return {name: _thumbnail(masks.of(name).cropped(picture), width_px) for name, picture in pictures.items()}


def _thumbnail(rgb: Pixels, width_px: int) -> Thumbnail:
    height_px = max(1, round(width_px * rgb.shape[0] / rgb.shape[1]))
    small = cv2.resize(rgb, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return Thumbnail(width=width_px, height=height_px, rgb_base64=base64.b64encode(small.tobytes()).decode())
