"""Labelled clips for training, in the shape that a PyTorch DataLoader takes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rig.dataset.study import Study
from rig.dataset.take import Take
from rig.study.derived import IDLE, Interval


class ClipDataset:
    """One item per gesture, with `frames` instants spread evenly over it.

    An item has `video` (view, time, height, width, RGB; uint8), `label` (a place in `gestures`), `errors` (0 or 1 for
    each of `errors`), `times_s`, `residuals_s` (view, time) and `take`. Takes that lack one of `views` are left out.
    """

    def __init__(
        self,
        study: Study,
        takes: Iterable[Take] | None = None,
        frames: int = 16,
        size: tuple[int, int] = (224, 224),
        views: Sequence[str] | None = None,
        idle: bool = False,
    ) -> None:
        labelled = [take for take in (study.takes() if takes is None else takes) if take.labels]
        self.gestures = study.protocol.label_ids("gesture") + [IDLE] * idle
        self.errors = study.protocol.label_ids("error")
        self.views = list(views or dict.fromkeys(name for take in labelled for name in take.views))
        self._frames, self._size = frames, size
        self._items: list[tuple[Take, Interval]] = [
            (take, interval)
            for take in labelled
            if take.labels and take.views.keys() >= set(self.views)
            for interval in take.labels.gestures
            if interval.label in self.gestures
        ]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        take, interval = self._items[index]
        assert take.labels
        times_s = interval.start_s + (np.arange(self._frames) + 0.5) / self._frames * (
            interval.end_s - interval.start_s
        )
        instants, errors = (
            list(take.read(times_s, self.views, self._size)),
            take.labels.errors_during(interval.start_s, interval.end_s),
        )
        return {
            "video": np.array([[one.views[name].image for one in instants] for name in self.views]),
            "label": self.gestures.index(interval.label),
            "errors": np.array([error in errors for error in self.errors], np.float32),
            "times_s": times_s,
            "residuals_s": np.array([[one.views[name].residual_s for one in instants] for name in self.views]),
            "take": take.name,
        }
