"""Reading a study or a hand-over from Python. It needs no daemon and writes nothing. See docs/python.md."""

from rig.dataset.clips import ClipDataset
from rig.dataset.study import Study, open_study
from rig.dataset.take import Frame, Instant, Take, Window
from rig.dataset.view import View

__all__ = ["ClipDataset", "Frame", "Instant", "Study", "Take", "View", "Window", "open_study"]
