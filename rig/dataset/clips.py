"""Labelled clips for training, in the shape that a PyTorch DataLoader takes."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rig.dataset.study import Study
from rig.dataset.take import Take, listed
from rig.errors import InputError
from rig.study.derived import IDLE, Interval


class ClipDataset:
    """One item per gesture, with `frames` instants spread evenly over it.

    An item has `video` (view, time, height, width, RGB; uint8), `label` (a place in `gestures`), `errors` (0 or 1 for
    each of `errors`), `times_s`, `residuals_s` (view, time) and `take`. `views` are by default those that most takes
    have. Takes that lack one are left out, with a warning, and so are gestures that show a burst.

    Only those who consented to `training` are in it, unless `for_training` is False.
    """

    def __init__(
        self,
        study: Study,
        takes: Iterable[Take] | None = None,
        frames: int = 16,
        size: tuple[int, int] = (224, 224),
        views: Sequence[str] | None = None,
        idle: bool = False,
        for_training: bool = True,
    ) -> None:
        left_out = set((study.for_training() if for_training else study).left_out)
        offered = study.takes() if takes is None else takes
        labelled = [take for take in offered if take.participant not in left_out and take.is_labelled]
        self.gestures = _classes(study.protocol.label_ids("gesture") + [IDLE] * idle, "gesture", labelled)
        self.errors = _classes(study.protocol.label_ids("error"), "error", labelled)
        usual = Counter(tuple(take.views) for take in labelled if take.views)
        self.views = listed(views) or list(max(usual, key=usual.__getitem__, default=()))
        whole = [take for take in labelled if take.views and take.views.keys() >= set(self.views)]
        if not whole:
            without = f" Participants left out for lack of consent: {len(left_out)}." * bool(left_out)
            raise InputError(f"No labelled take has the views {self.views}. `rig ls --labelled` lists theirs.{without}")
        if lacking := len(labelled) - len(whole):
            warnings.warn(f"Takes left out for lack of one of {self.views}: {lacking}.", stacklevel=2)
        self._frames, self._size = frames, size
        self._items: list[tuple[Take, Interval]] = [
            (take, interval)
            for take in whole
            if take.labels
            for interval in take.labels.gestures
            if interval.label in self.gestures
            and not take.shows_burst(interval.start_s, interval.end_s)
            and not take.is_cut(interval.start_s, interval.end_s)
        ]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        take, interval = self._items[index]
        assert take.labels
        times_s = interval.start_s + (np.arange(self._frames) + 0.5) / self._frames * (
            interval.end_s - interval.start_s
        )
        instants = list(take.read(times_s, self.views, self._size))
        errors = take.labels.errors_during(interval.start_s, interval.end_s)
        return {
            "video": np.array([[one.views[name].image for one in instants] for name in self.views]),
            "label": self.gestures.index(interval.label),
            "errors": np.array([error in errors for error in self.errors], np.float32),
            "times_s": times_s,
            "residuals_s": np.array([[one.views[name].residual_s for one in instants] for name in self.views]),
            "take": take.name,
        }


def _classes(current: list[str], tier: str, takes: list[Take]) -> list[str]:
    """A label that has since left the protocol comes last, and renumbers no other."""
    used = {one.label for take in takes if take.labels for one in take.labels.stored.intervals if one.tier == tier}
    return [*current, *sorted(used - {IDLE, *current})]
