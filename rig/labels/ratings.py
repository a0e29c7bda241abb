"""How well raters agree on the numbers that they give in forms."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rig.arrays import Floats
from rig.dataset import Take
from rig.study.answers import read_answers


def rating_agreement(takes: Iterable[Take]) -> list[dict[str, object]]:
    """For each question, over the takes that all its raters have rated."""
    ratings: dict[str, dict[Take, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for take in takes:
        for answers in read_answers(take.root, take.manifest.take_id):
            for question, value in answers.values.items():
                if answers.rater and not isinstance(value, str):
                    ratings[f"{answers.form}.{question}"][take][answers.rater] = value
    rows: list[dict[str, object]] = []
    for question, by_take in sorted(ratings.items()):
        if len(raters := sorted({rater for own in by_take.values() for rater in own})) > 1:
            table = np.array([[own[rater] for rater in raters] for own in by_take.values() if len(own) == len(raters)])
            single, mean = intraclass_correlations(table)
            rows.append(
                {
                    "question": question,
                    "raters": " ".join(raters),
                    "takes": len(table),
                    "icc": single,
                    "icc_of_mean": mean,
                }
            )
    return rows


def intraclass_correlations(table: Floats) -> tuple[float | None, float | None]:
    """ICC(2,1) and ICC(2,k) of Shrout and Fleiss (1979), for absolute agreement. A row is a take, a column a rater."""
    if len(table) < 2 or not np.ptp(table.mean(axis=1)):
        return None, None
    takes, raters = table.shape
    by_take, by_rater = table.mean(axis=1, keepdims=True), table.mean(axis=0)
    between_takes, between_raters = raters * by_take.var(ddof=1), takes * by_rater.var(ddof=1)
    residual = np.square(table - by_take - by_rater + table.mean()).sum() / (takes - 1) / (raters - 1)
    of_mean = between_takes + (between_raters - residual) / takes
    single = between_takes + (raters - 1) * residual + raters * (between_raters - residual) / takes
    shared = between_takes - residual
    return round(float(shared / single), 3), round(float(shared / of_mean), 3) if of_mean > 0 else None
