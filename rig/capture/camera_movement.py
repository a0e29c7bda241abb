"""Whether a camera still looks where it did when it was calibrated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from calibration.motion import motion_between
from rig.arrays import Pixels
from rig.capture.selftest_results import CameraFacts, SelfTestResults
from rig.media.clip import Clip
from rig.study.manifest import Movement
from rig.study.store import Store

# A live view is cropped and scaled otherwise than a movie, so each has a reference of its own.
PictureKind = Literal["live", "movie"]

# Half of what must be caught.
_TURN_DEGREES, _ZOOM_PERCENT = 0.1, 0.5
_ROOM_FOR_RETURN = 1.5


def reference_name(camera: str, kind: PictureKind) -> str:
    return f"references/{camera}-{kind}.png"


@dataclass(frozen=True)
class Baseline:
    reference: Path
    focal_share: float
    facts: CameraFacts

    def movement_in(self, grey: Pixels) -> Movement:
        reference = cv2.imdecode(np.fromfile(self.reference, np.uint8), cv2.IMREAD_GRAYSCALE)
        if reference is None or (motion := motion_between(reference, grey, self.focal_share)) is None:
            return Movement(has_turned=True, has_zoomed=True)
        turn_limit = max(_TURN_DEGREES, _ROOM_FOR_RETURN * (self.facts.return_degrees or 0))
        zoom_limit = max(_ZOOM_PERCENT, _ROOM_FOR_RETURN * abs(self.facts.return_zoom_percent or 0))
        return Movement(
            turn_degrees=round(motion.turn_degrees, 3),
            zoom_percent=round(100 * motion.zoom, 2),
            has_turned=motion.turn_degrees > turn_limit,
            has_zoomed=100 * abs(motion.zoom) > zoom_limit,
        )

    def movements_in(self, clip: Clip) -> list[Movement]:
        """Near the start and near the end, the least first."""
        found = [self.movement_in(clip.picture(clip.keyframe_near(share)).planes()[0]) for share in (0.07, 0.97)]
        return sorted(found, key=lambda one: (bool(one.warning), one.turn_degrees is None, one.turn_degrees))


def baseline_for(
    store: Store, results: SelfTestResults, calibration_id: str | None, camera: str, kind: PictureKind
) -> Baseline | None:
    record = store.calibrations.get(calibration_id or "")
    if record is None or (view := record.view(camera)) is None:
        return None
    path = store.root / record.folder / reference_name(camera, kind)
    return Baseline(path, view.focal_px / view.width, results.of(view.serial)) if path.exists() else None
