"""Several raters' labels of one take, and how the reference follows from them."""

from pathlib import Path

from rig.dataset.labels import Labels, labels_file, read_labels, versions_by_rater
from rig.study.derived import Labelling


def files_of(root: Path, new: Labelling) -> dict[str, bytes]:
    """The files that keep a new version. Until an import or a review says otherwise, the first rater's labels count."""
    if new.origin != "rater":
        return {labels_file(new.take_id, new.version): new.to_json()}
    files = {labels_file(new.take_id, new.version, new.rater): new.to_json()}
    reference = read_labels(root, new.take_id)
    is_theirs = reference and (reference.stored.origin, reference.stored.rater) == ("rater", new.rater)
    if is_theirs or (reference is None and new.intervals):
        copy = new.changed(version=reference.version + 1 if reference else 1)
        files[labels_file(copy.take_id, copy.version)] = copy.to_json()
    return files


def opinions_on(root: Path, take_id: str) -> dict[str, Labels]:
    """Each rater's newest labels, by name. Labels that were imported without a name count as one more rater's."""
    versions, opinions = versions_by_rater(root, take_id), {}
    references = (read_labels(root, take_id, version) for version in reversed(versions.get(None, [])))
    if imported := next((labels for labels in references if labels and labels.stored.origin == "import"), None):
        opinions[imported.stored.rater] = imported
    for rater in sorted(filter(None, versions)):
        if (labels := read_labels(root, take_id, rater=rater)) and labels.stored.intervals:  # Some only answer forms.
            opinions[rater] = labels
    return opinions
