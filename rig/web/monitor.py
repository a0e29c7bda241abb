"""The live pictures, fetched from the daemon, with what a technician needs to aim and focus."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import segno
from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from calibration.boards import DEFAULT_SPEC, Board
from calibration.detection import Detector
from rig.arrays import Pixels
from rig.daemon.client import Client
from rig.errors import RigError
from rig.player.description import Document
from rig.study.base import Model
from rig.web.library import Library
from rig.web.pictures import bundle

_CLIPPED_LEVEL = 250
# Enough for the page's head, and nothing about the participant.
_SHOWN_OF_STATUS = ("number", "simulated", "phase", "failure", "devices", "checks", "alerts", "take", "light")


class BenchOrder(Model):
    """The only commands that a page may give the daemon."""

    name: Literal["preflight", "set-lens", "light-address", "reference-picture"]
    arguments: dict[Literal["source", "settings", "for_phone"], Any] = {}


def order_bench(library: Library, order: BenchOrder) -> Document:
    with Client(library.root) as client:
        answer = client.call(order.name, **{str(key): value for key, value in order.arguments.items()})
    if order.name == "light-address":
        return {"address": answer, "qr": segno.make(answer).svg_data_uri(scale=6, light="white")}
    return {"answer": answer}


async def stream_status(socket: WebSocket, root: Path) -> None:
    """Each message from the page asks for the next snapshot."""
    await socket.accept()
    number = None
    with Client(root) as client, suppress(WebSocketDisconnect):
        async for _ in socket.iter_text():
            try:
                snapshot = await run_in_threadpool(client.status, number)
                number, shown = snapshot["number"], {key: snapshot[key] for key in _SHOWN_OF_STATUS}
            except RigError as error:
                number, shown = None, {"problem": str(error)}
            await socket.send_json(shown)


async def stream_pictures(socket: WebSocket, root: Path) -> None:
    """Each message from the page asks for a source's next picture, so that a slow page is never behind."""
    await socket.accept()
    with Client(root) as client, suppress(WebSocketDisconnect):
        viewer = _Viewer(client, socket.path_params["source"])
        async for wishes in socket.iter_json():
            await socket.send_bytes(await run_in_threadpool(viewer.next_picture, wishes))


class _Viewer:
    def __init__(self, client: Client, source: str) -> None:
        self._client, self._source = client, source
        self._checksum: int | None = None
        self._detector: Detector | None = None

    def next_picture(self, wishes: dict[str, bool]) -> bytes:
        try:
            preview = self._client.call("preview", "", source=self._source, after=self._checksum)
        except RigError as error:
            self._checksum = None
            return bundle({"problem": str(error)}, [])
        if preview is None:
            return bundle({}, [])
        self._checksum, jpeg = preview["checksum"], base64.b64decode(preview["jpeg_base64"])
        facts: Document = {}
        if wishes.get("figures") or wishes.get("board"):
            grey = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)
            facts = _figures(grey) | ({"corners": self._corners(grey)} if wishes.get("board") else {})
        return bundle(facts, [jpeg])

    def _corners(self, grey: Pixels) -> list[list[float]]:
        """The printed board's corners, as shares of the picture."""
        self._detector = self._detector or Detector(Board.parse(DEFAULT_SPEC))
        corners = self._detector.corners(grey) / grey.shape[::-1]
        return list(corners[~np.isnan(corners).any(axis=1)].round(3).tolist())


def _figures(grey: Pixels) -> Document:
    """Sharpness is the strength of the strongest fine detail against the picture's contrast. Noise is blurred away."""
    detail = np.abs(cv2.Laplacian(cv2.GaussianBlur(grey, (3, 3), 0), cv2.CV_16S))[::2, ::2]
    sharpness = 100 * np.percentile(detail, 99) / max(float(grey[::4, ::4].std()), 8)
    return {"sharpness": round(sharpness), "clipped_share": float(np.mean(grey >= _CLIPPED_LEVEL))}
