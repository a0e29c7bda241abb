"""Keeping labels that are being made in the browser."""

from collections.abc import Sequence
from pathlib import Path

from rig.dataset import Study, Take
from rig.dataset.labels import read_labels
from rig.errors import RefusedError, StaleError
from rig.labels.importing import Entry, Sheet, checked_intervals
from rig.labels.raters import files_of
from rig.study.derived import Interval, Labelling, derived_lock, keep


def save_edit(
    study: Study,
    take: Take,
    intervals: Sequence[Interval],
    rater: str,
    is_review: bool,
    is_finished: bool,
    base_version: int,
) -> Labelling:
    """A review changes the reference, and anything else the rater's own labels.

    `base_version` is the version that the edit began from, or 0. An edit that is sent twice is kept once.
    """
    entries = [Entry(f"At {one.start_s:.2f} s", one.label, one.start_s, one.end_s) for one in intervals]
    checked = checked_intervals(study.protocol, take, [Sheet(Path("The page"), take, entries)], [])
    with derived_lock(study.root):
        if not take.folder.exists():
            raise RefusedError(f"{take.name} was moved or erased just now. Load the page again.")
        latest = read_labels(study.root, take.manifest.take_id, rater=None if is_review else rater)
        version = latest.version if latest else 0
        new = Labelling(
            take_id=take.manifest.take_id,
            version=version + 1,
            intervals=checked,
            rater=rater,
            origin="review" if is_review else "rater",
            is_finished=is_finished,
        )
        if latest and latest.stored == new.changed(version=version):
            return latest.stored
        if version != base_version:
            raise StaleError("These labels were changed elsewhere, perhaps in another tab.")
        keep(study.root, files_of(study.root, new))
    return new
