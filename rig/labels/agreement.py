"""How well raters agree: Cohen's kappa over frames, and the segmental F1 and edit scores of Lea et al. (CVPR 2017)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby

import numpy as np

from rig.arrays import Flags, Floats
from rig.dataset import Take
from rig.dataset.labels import ROUNDING_S, Labels
from rig.labels.raters import opinions_on
from rig.study.derived import IDLE, Interval

Row = dict[str, object]
# Two segments of one label match if they overlap by this share of their union.
_OVERLAPS_PERCENT = (10, 25, 50)


@dataclass
class _LabelCounts:
    """Frames, and segments, that the first rater gave this label, that the second did, and that both did."""

    tier: str = "gesture"
    frames: Counter[str] = field(default_factory=Counter)
    segments: Counter[str] = field(default_factory=Counter)
    matches: Counter[int] = field(default_factory=Counter)


@dataclass
class _PairCounts:
    takes: int = 0
    # By tier, the frames of the takes that were compared.
    frames: Counter[str] = field(default_factory=Counter)
    edit_scores: list[float] = field(default_factory=list)
    labels: dict[str, _LabelCounts] = field(default_factory=lambda: defaultdict(_LabelCounts))

    def add(self, first: Labels, second: Labels, times_s: Floats) -> None:
        self.takes += 1
        tiers = {"error": (first.errors, second.errors)}
        if first.gestures and second.gestures:  # A rater who marked only errors has no opinion on gestures.
            tiers["gesture"] = first.gestures, second.gestures
            self.edit_scores.append(edit_score(*map(_sequence, tiers["gesture"])))
        for tier, both in tiers.items():
            self.frames[tier] += len(times_s)
            for label in {interval.label for intervals in both for interval in intervals}:
                ours, theirs = ([one for one in intervals if one.label == label] for intervals in both)
                in_ours, in_theirs = _covered(ours, times_s), _covered(theirs, times_s)
                counts = self.labels[label]
                counts.tier = tier
                covered = {"first": in_ours, "second": in_theirs, "both": in_ours & in_theirs}
                counts.frames.update({who: int(frames.sum()) for who, frames in covered.items()})
                counts.segments.update(first=len(ours), second=len(theirs))
                counts.matches.update(_matches(ours, theirs))


def agreement(takes: Iterable[Take], label_order: Sequence[str]) -> dict[str, list[Row]]:
    """For each pair of raters, over all the takes that both have finished; and the same for each label."""
    pairs: dict[tuple[str, str], _PairCounts] = defaultdict(_PairCounts)
    for take in takes:
        opinions = opinions_on(take.root, take.manifest.take_id)
        for first, second in combinations(sorted(name for name in opinions if opinions[name].stored.is_finished), 2):
            pairs[first, second].add(opinions[first], opinions[second], take.timeline())
    places = {label: place for place, label in enumerate(label_order)}
    return {
        "pairs": [{"raters": " ".join(pair), **_of_pair(counts)} for pair, counts in sorted(pairs.items())],
        "labels": [
            {"raters": " ".join(pair), "label": label, **_of_label(counts.labels[label], counts)}
            for pair, counts in sorted(pairs.items())
            for label in sorted(counts.labels, key=lambda label: (places.get(label, len(places)), label))
        ],
    }


def disagreements(opinions: Sequence[Labels], duration_s: float) -> list[tuple[float, float]]:
    """The spans in which not all raters give the same gesture and the same errors."""
    edges = {edge_s for labels in opinions for one in labels.stored.intervals for edge_s in (one.start_s, one.end_s)}
    edges_s, spans_s = sorted({0.0, duration_s, *edges}), list[tuple[float, float]]()
    for start_s, end_s in zip(edges_s, edges_s[1:], strict=False):
        gestures = {labels.gesture_at(start_s) for labels in opinions if labels.gestures}
        errors = {tuple(labels.errors_at(start_s)) for labels in opinions}
        if max(len(gestures), len(errors)) > 1 and end_s - start_s > ROUNDING_S:
            spans_s.append((spans_s.pop()[0] if spans_s and spans_s[-1][1] == start_s else start_s, end_s))
    return spans_s


def edit_score(first: Sequence[str], second: Sequence[str]) -> float:
    """1 less the Levenshtein distance as a share of the longer sequence."""
    places, other = np.arange(len(second) + 1), np.array(second, str)
    distances = places
    for row, label in enumerate(first, start=1):
        without_insertions = np.hstack([[row], np.minimum(distances[1:] + 1, distances[:-1] + (other != label))])
        distances = np.minimum.accumulate(without_insertions - places) + places
    return 1 - float(distances[-1]) / max(len(first), len(second), 1)


def _of_pair(pair: _PairCounts) -> Row:
    gestures = {label: counts for label, counts in pair.labels.items() if counts.tier == "gesture"}
    frames, worked = pair.frames["gesture"], [counts for label, counts in gestures.items() if label != IDLE]
    agreed = sum(counts.frames["both"] for counts in gestures.values())
    by_chance = sum(counts.frames["first"] * counts.frames["second"] for counts in gestures.values())
    return {
        "takes": pair.takes,
        "same_gesture": _rounded(agreed / frames) if frames else None,
        "kappa": _kappa(agreed / frames, by_chance / frames**2) if frames else None,
        "edit": _rounded(np.mean(pair.edit_scores)) if pair.edit_scores else None,
        **_f1_scores(worked),
    }


def _of_label(counts: _LabelCounts, pair: _PairCounts) -> Row:
    first, second, both = (counts.frames[who] / max(1, pair.frames[counts.tier]) for who in ("first", "second", "both"))
    kappa = _kappa(1 - first - second + 2 * both, first * second + (1 - first) * (1 - second))
    return {"segments": counts.segments.total(), "kappa": kappa, **_f1_scores([counts])}


def _kappa(observed: float, by_chance: float) -> float | None:
    return _rounded((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def _f1_scores(labels: Sequence[_LabelCounts]) -> Row:
    segments = sum(counts.segments.total() for counts in labels)
    matches = sum((counts.matches for counts in labels), Counter[int]())
    return {f"f1_{least}": _rounded(2 * matches[least] / segments) if segments else None for least in _OVERLAPS_PERCENT}


def _matches(ours: Sequence[Interval], theirs: Sequence[Interval]) -> Counter[int]:
    """By the overlap that is asked for. Each segment matches at most once, and the best overlaps are paired first."""
    starts_s, ends_s = np.array([(one.start_s, one.end_s) for one in theirs]).reshape(-1, 2).T
    candidates = []
    for number, one in enumerate(ours):
        shared_s = np.minimum(ends_s, one.end_s) - np.maximum(starts_s, one.start_s)
        shares = shared_s / (np.maximum(ends_s, one.end_s) - np.minimum(starts_s, one.start_s))
        candidates += [(float(shares[other]), number, int(other)) for other in np.flatnonzero(shares > 0)]
    matches, ours_used, theirs_used = Counter[int](), set(), set()
    for share, number, other in sorted(candidates, reverse=True):
        if number not in ours_used and other not in theirs_used:
            ours_used.add(number)
            theirs_used.add(other)
            matches.update(least for least in _OVERLAPS_PERCENT if share >= least / 100 - 1e-9)
    return matches


def _covered(intervals: Sequence[Interval], times_s: Floats) -> Flags:
    is_covered = np.zeros(len(times_s), bool)
    for one in intervals:
        is_covered[slice(*np.searchsorted(times_s, [one.start_s - ROUNDING_S, one.end_s - ROUNDING_S]))] = True
    return is_covered


def _sequence(gestures: Sequence[Interval]) -> list[str]:
    return [label for label, _ in groupby(one.label for one in gestures) if label != IDLE]


def _rounded(value: float) -> float:
    return round(float(value), 3)
