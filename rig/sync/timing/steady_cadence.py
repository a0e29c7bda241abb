"""Which of a slower source's pictures each frame of a capture card shows, as when 25 fps is captured at 30.

A card's frame shows the source's latest picture. So it all follows from the source's rate and from its phase against
the card, which creeps. Dynamic programming finds the path of the phase that best explains which frames look repeated.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rig.arrays import Floats

_PHASES = (np.arange(60) + 0.5) / 60
# In the units of `stillness`: one frame alone can cast doubt on the phase, but cannot move it there and back.
_STEP_COST = 3.0
# The correlation between stillness and repeats, below which there is no cadence.
_LEAST_AGREEMENT = 0.25
_MOST_GUESSES = 3


@dataclass(frozen=True)
class Pictures:
    """The number of the source's picture in each frame, if it runs at `ratio` times the card's rate."""

    ratio: float
    numbers: Floats
    # A repeat could as well be a frame earlier or later, because nothing moves there.
    is_doubtful: bool


def steady_cadences(ticks: Floats, stillness: Floats, ratios: Floats) -> Iterator[Pictures]:
    """Likeliest first. `ticks` counts the card's frames, dropped ones too. `stillness` is high for repeats."""
    stillness = stillness - stillness.mean()
    if not len(ratios) or not stillness.any():
        return
    (best_scores,) = deque(_best_scores(ticks, stillness, ratios), maxlen=1)
    agreements = best_scores.max(axis=1) / (len(ticks) * stillness.std() * np.sqrt(ratios * (1 - ratios)))
    for best in np.argsort(-agreements)[:_MOST_GUESSES]:
        if agreements[best] > max(_LEAST_AGREEMENT, 0.8 * agreements.max()):
            yield _pictures(ticks, stillness, float(ratios[best]))


def _is_repeat(ticks: Floats, frame: int, ratios: Floats) -> Floats:
    """Ratios by phases."""
    before, now = (np.floor(ratios[:, None] * ticks[at] + _PHASES) for at in (max(frame - 1, 0), frame))
    return np.asarray((before == now) * bool(frame), np.float32)


def _best_scores(ticks: Floats, stillness: Floats, ratios: Floats, backwards: bool = False) -> Iterator[Floats]:
    """For each frame in turn, the score of the best path to each phase, that frame included."""
    scores = np.zeros((len(ratios), len(_PHASES)))
    earlier, later = np.roll(np.arange(len(_PHASES)), 1), np.roll(np.arange(len(_PHASES)), -1)
    for frame in range(len(ticks))[:: -1 if backwards else 1]:
        scores = np.maximum(scores, np.maximum(scores[:, earlier], scores[:, later]) - _STEP_COST)
        scores += stillness[frame] * _is_repeat(ticks, frame, ratios)
        yield scores


def _pictures(ticks: Floats, stillness: Floats, ratio: float) -> Pictures:
    ratios = np.array([ratio])
    forward, backward = (np.concatenate(list(_best_scores(ticks, stillness, ratios, back))) for back in (False, True))
    repeats = np.concatenate([_is_repeat(ticks, frame, ratios) for frame in range(len(ticks))])
    # The best path through each phase of each frame.
    scores = forward + backward[::-1] - stillness[:, None] * repeats
    margins = np.where(repeats, scores, -np.inf).max(axis=1) - np.where(repeats, -np.inf, scores).max(axis=1)
    is_repeat = margins > 0
    # Across a dropped frame, only the phase can say how many pictures went by.
    phases = _PHASES[scores.argmax(axis=1)][1:]
    passed = np.floor(ratio * ticks[1:] + phases) - np.floor(ratio * ticks[:-1] + phases)
    steps = np.where(np.diff(ticks) == 1, ~is_repeat[1:], passed)
    return Pictures(ratio, np.cumsum(np.append(0, steps)), bool(np.abs(margins).min() < _STEP_COST / 4))
