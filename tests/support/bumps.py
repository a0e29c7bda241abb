"""Pairs of pictures of the bench, between which hands, tissue and light changed, and perhaps the camera."""

import cv2
import numpy as np

from rig.capture.camera_movement import Baseline
from rig.capture.selftest_results import CameraFacts
from rig.sim.bench import Renderer
from rig.sim.optics import camera_view

CHANGES = ("none", "turn", "roll", "zoom", "knock")


def disturbed(view, change, random):
    """The least that must be caught: 0.2 degrees about any axis, or 1 % of zoom. A knock is 1 to 8 degrees."""
    axis = np.array([0, 0, 1]) if change == "roll" else random.normal(size=3)
    degrees = {"turn": 0.2, "roll": 0.2, "knock": random.uniform(1, 8)}.get(change, 0)
    return view.disturbed(degrees * axis / np.linalg.norm(axis), 1 + (change == "zoom") * random.choice([-0.01, 0.01]))


def picture(view, random, width, is_in_use):
    rgb = Renderer(view, 0).rgb(random.uniform(0, 100), random.random() < 0.5)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    if is_in_use:
        # The tissue and all around it is pushed aside; a lamp is dimmed, and someone casts a shadow.
        area = (slice(140, 350), slice(180, 460))
        grey[area] = np.roll(grey, random.integers(-12, 13, 2), (0, 1))[area]
        shadow = cv2.circle(np.ones_like(grey), random.integers(0, 480, 2).tolist(), 140, random.uniform(0.5, 0.9), -1)
        slope = np.linspace(*random.uniform(0.6, 1.3, 2), grey.shape[1], dtype=np.float32)
        grey *= cv2.blur(shadow, (41, 41)) * slope
    grey = cv2.resize(grey, (width, width * 3 // 4), interpolation=cv2.INTER_AREA)
    noisy = np.clip(grey + random.normal(0, 1.5, grey.shape), 0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_GRAYSCALE)


def pair(seed, change, width):
    """The reference, the later picture, and the focal length in widths."""
    random = np.random.default_rng(seed)
    view = camera_view(seed % 5, 5, random)
    reference = picture(view, random, width, is_in_use=False)
    return reference, picture(disturbed(view, change, random), random, width, True), view.matrix[0, 0] / 640


def movement_in_pair(folder, seed, change, width, facts=None):
    reference, later, focal_share = pair(seed, change, width)
    cv2.imencode(".png", reference)[1].tofile(folder / "reference.png")
    return Baseline(folder / "reference.png", focal_share, facts or CameraFacts()).movement_in(later)
