"""Who is in which part of a data set. Once someone has a part, they keep it."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from rig.dataset import Study
from rig.errors import InputError, RefusedError
from rig.study.base import read_json
from rig.study.derived import Split, derived_lock, keep
from rig.study.protocol import RECORD_SCOPE

SPLITS_FOLDER = "splits"


def stored_splits(root: Path) -> dict[str, Split]:
    return {path.stem: read_json(Split, path) for path in sorted((root / SPLITS_FOLDER).glob("[!.]*.json"))}


def split_of(study: Study, name: str, shares: Mapping[str, float], seed: int | None) -> Split:
    """Places whoever is new. That is everyone with a take, whatever the purpose, so that all exports agree."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise InputError(f"{name!r} cannot name a split. Use letters, digits and dashes.")
    path = study.root / SPLITS_FOLDER / f"{name}.json"
    groups = {one: person.group for one, person in study.people.items() if RECORD_SCOPE in person.scopes}

    def stored() -> Split:
        split = read_json(Split, path) if path.exists() else Split(seed=seed or 0, shares=dict(shares))
        if split.shares != shares or seed not in (None, split.seed):
            made = f"seed {split.seed} and shares {split.shares}"
            raise RefusedError(f"{path} was made with {made}, and nobody may move. Use those, or another --split name.")
        return split

    if groups.keys() <= (split := stored()).parts.keys():
        return split
    try:
        with derived_lock(study.root):
            split = extended(stored(), groups)
            keep(study.root, {f"{SPLITS_FOLDER}/{name}.json": split.to_json()})
    except OSError as error:
        raise RefusedError(f"{path} cannot be saved: {error.strerror}. Run `rig split` on a writable study.") from error
    return split


def extended(split: Split, groups: Mapping[str, str]) -> Split:
    """Within each group, newcomers go in a seeded order to whichever part is furthest below its share."""
    parts, total = dict(split.parts), sum(split.shares.values())
    for group in sorted(set(groups.values())):
        members = [one for one, own in groups.items() if own == group]
        counts = Counter(parts[one] for one in members if one in parts)
        newcomers = (one for one in members if one not in parts)
        for newcomer in sorted(newcomers, key=lambda one: hashlib.sha256(f"{split.seed}/{one}".encode()).digest()):
            lacking = {
                part: round(len(members) * share / total - counts[part], 9) for part, share in split.shares.items()
            }
            parts[newcomer] = max(lacking, key=lambda part: lacking[part])
            counts[parts[newcomer]] += 1
    return split.changed(parts=dict(sorted(parts.items())))
