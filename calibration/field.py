"""The round picture that an endoscope throws onto its sensor."""

import cv2
import numpy as np

from calibration import Array

_BLACK_LEVELS = 12


def round_field(brightest: Array) -> tuple[float, float, float] | None:
    """Its middle and radius, from each pixel's highest value over many pictures. None if the picture is not round."""
    lit = (cv2.medianBlur(brightest, 5) > np.percentile(brightest, 0.5) + _BLACK_LEVELS).astype(np.uint8)
    outlines = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return None
    rim = np.reshape(max(outlines, key=cv2.contourArea), (-1, 2)).astype(float)  # A tower's captions are smaller.
    rim = rim[((rim > 1) & (rim < np.array(lit.shape[::-1]) - 2)).all(axis=1)]
    if len(rim) < 0.3 * max(lit.shape):
        return None
    kept = np.ones(len(rim), bool)
    for _ in range(4):
        terms = np.linalg.lstsq(np.column_stack([2 * rim, np.ones(len(rim))])[kept], (rim**2).sum(axis=1)[kept])[0]
        distances = np.linalg.norm(rim - terms[:2], axis=1)
        radius = float(np.median(distances[kept]))
        kept = np.abs(distances - radius) <= np.percentile(np.abs(distances - radius), 70)
    is_round = np.abs(distances - radius)[kept].max() < 0.015 * radius and radius > 0.25 * min(lit.shape)
    return (float(terms[0]), float(terms[1]), radius + 0.5) if is_round else None
