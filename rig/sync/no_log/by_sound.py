"""Aligning clips by the sound that they share."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from rig.arrays import Floats
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.media.sound import mono_blocks
from rig.sync.evidence import Anchor, Doubt, Evidence
from rig.sync.timing.frame_clock import clocks_of

_NO_SOUND = "It has no sound to be aligned by. Record with the microphone on, or show every camera the same light."
_NOTHING_HEARD = "No sound is shared with {other}. Clap where every camera hears it."
_UNCLEAR = (
    "The sound fits more than one offset: it repeats, or little of it is shared. Clap where every camera hears it."
)
_BY_SOUND = (
    "It was aligned by sound, which lags the picture by an unknown amount. For finer times, use a flashing light."
)
# Sound travels 10 m in 29 ms. Broadcasting allows a camera's sound to be 40 ms early or 60 ms late (EBU R 37).
_TRAVEL_S, _CAMERA_OFFSET_S = 0.029, 0.1
# Loudness is compared, and not the waveform, since that survives echoes, unlike microphones and drifting clocks.
_STEP_S = 0.005
_RATE_HZ = 8000
_BANDS = 8
_BACKGROUND_S = 0.2
# In standard deviations of the match at all other offsets.
_CONVINCING_PEAK = 7.0
_RIVAL_SHARE = 0.75
_SAME_PEAK_S = 0.1
_PIECE_S = 60.0


@dataclass(frozen=True)
class Heard:
    """`onsets` has a row per band of pitch, and a column per step from `start_s`: how much louder it gets there."""

    evidence: Evidence
    onsets: Floats | None = None
    start_s: float = 0.0


def hear_clip(path: Path) -> Heard:
    try:
        clip = Clip.open(path)
        evidence = Evidence(path, clip.pts_s, clocks_of(clip)[-1], failure=_NO_SOUND)
        blocks = list(mono_blocks(path, _RATE_HZ)) if clip.has_audio else []
    except MediaError as error:
        return Heard(Evidence(path, failure=str(error)))
    if not blocks or len(samples := np.concatenate([block for _, block in blocks])) < _RATE_HZ or not samples.any():
        return Heard(evidence)
    return Heard(evidence, _onsets(samples), blocks[0][0])


def _onsets(samples: Floats) -> Floats:
    step = round(_STEP_S * _RATE_HZ)
    phases = 2 * np.pi * np.outer(np.arange(2 * step), np.arange(1, step)) / (2 * step)
    waves = (np.hanning(2 * step)[:, None] * np.hstack([np.cos(phases), np.sin(phases)])).astype(np.float32)
    bands = np.tile(np.floor(_BANDS * np.sqrt(np.arange(step - 1) / step)), 2)[:, None] == np.arange(_BANDS)
    steps = samples[: len(samples) // step * step].reshape(-1, step)
    power = (steps[:-1] @ waves[:step] + steps[1:] @ waves[step:]) ** 2 @ bands.astype(np.float32)
    # The floor keeps digital silence from counting as a deep change.
    loudness = np.log(power + np.median(power, axis=0) + 1e-4 * power.mean(axis=0) + 1e-12).T
    onsets = loudness - cv2.blur(loudness, (round(_BACKGROUND_S / _STEP_S), 1))
    return np.asarray(onsets / (onsets.std() + 1e-9), np.float32)


def align_by_sound(clip: Heard, first: Heard) -> Evidence:
    """Its anchors lead to the first clip's timestamps."""
    if clip.onsets is None or (clock := clip.evidence.clock) is None:
        return clip.evidence
    nothing = replace(clip.evidence, failure=_NOTHING_HEARD.format(other=first.evidence.path.name))
    if first.onsets is None:
        return nothing
    length = clip.onsets.shape[1]
    shift, strength, rival = _best_shift(clip.onsets, first.onsets)
    if strength < _CONVINCING_PEAK:
        return nothing
    if rival > _RIVAL_SHARE * strength:
        return replace(clip.evidence, failure=_UNCLEAR)
    # Each stretch gets a shift of its own, which shows drift, and any sound or frames that were lost.
    shifts, reach = {}, round((1 + clock.drift_limit * length * _STEP_S) / _STEP_S)
    for piece in np.array_split(np.arange(length), max(2, round(length * _STEP_S / _PIECE_S))):
        start = max(0, piece[0] + shift - reach)
        if (there := first.onsets[:, start : max(0, piece[-1] + shift + reach)]).size:
            own_shift, strength, rival = _best_shift(clip.onsets[:, piece], there)
            if strength > _CONVINCING_PEAK and rival < _RIVAL_SHARE * strength:
                shifts[float(piece.mean())] = start + own_shift - piece[0]
    error_s = _TRAVEL_S + _CAMERA_OFFSET_S + _STEP_S * float(np.ptp([shift, *shifts.values()]) + 1)
    anchors = [
        Anchor(clip.start_s + at * _STEP_S, float(first.start_s - clip.start_s + steps * _STEP_S), _STEP_S, error_s)
        for at, steps in (shifts or {length / 2: shift}).items()
    ]
    return replace(clip.evidence, anchors=anchors, doubts=[Doubt(_BY_SOUND, 0.0)])


def _best_shift(onsets: Floats, other: Floats) -> tuple[int, float, float]:
    """The steps from a place in `onsets` to the same in `other`, and how well that and the next best shift fit."""
    own_length, other_length = onsets.shape[1], other.shape[1]
    size = cv2.getOptimalDFTSize(own_length + other_length)
    match = np.fft.irfft((np.fft.rfft(other, size) * np.fft.rfft(onsets, size).conj()).sum(axis=0), size)
    shifts = np.arange(1 - own_length, other_length)
    overlaps = np.minimum(own_length, other_length - shifts) - np.maximum(0, -shifts)
    # Chance agreement grows with the root of the overlap.
    match = match[shifts] / np.sqrt(np.maximum(overlaps, overlaps.max() / 4))
    match /= match.std() + 1e-9
    best = int(match.argmax())
    rival = match[np.abs(shifts - shifts[best]) > _SAME_PEAK_S / _STEP_S].max(initial=0)
    return int(shifts[best]), float(match[best]), float(rival)
