import json

import numpy as np
import pytest

from rig.daemon.client import Client
from rig.daemon.offline import call_on_records
from rig.dataset import open_study
from rig.errors import InputError
from rig.labels.ratings import intraclass_correlations
from rig.study.verify import verify
from tests.support.browsers import fetch, serving
from tests.support.commands import rig
from tests.support.records import example_forms


@pytest.fixture
def study(study):
    (study / "protocol.toml").write_text((study / "protocol.toml").read_text() + example_forms())
    return study


def answer(study, form, take=None, **answers):
    with Client(study) as client:
        return call_on_records(client, "answer", form=form, take=take, answers=answers)


def holders(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_answers_are_versioned_exported_without_free_text_and_erased_from_backups_too(study, tmp_path):
    take = open_study(study).takes()[2]
    answer(study, "tissue", sample="=pig 17", weight_g="12,5")
    answer(study, "workload", take.name, effort="3", rushed="no")
    assert answer(study, "workload", take.name, effort="4", rushed="VERY")["version"] == 2
    assert take.answers() == {"tissue.weight_g": 12.5, "workload.effort": 4, "workload.rushed": "very"}
    rows = rig("ls", "--free-text", "--json", "--study", study).json
    assert [row["tissue.sample"] for row in rows] == [None, None, "'=pig 17"]
    rig("export", "sessions", "--purpose", "study", "--with-details", "--out", tmp_path / "out", "--study", study)
    assert (tmp_path / "out" / "takes.csv").read_text().endswith(",12.5,4,very\n")
    assert not holders(tmp_path / "out", "pig 17")

    rig("backup", backup := tmp_path / "backup", "--study", study)
    assert holders(backup, "pig 17")
    rig("erase", "P003", "--confirm", "P003", "--study", study, expect=None)
    rig("backup", backup, "--study", study)
    for folder in (study, backup):
        assert (list(folder.glob("answers/*/*")), verify(folder).problems) == ([], [])


def test_damaged_answers_are_noticed(study):
    answer(study, "tissue", sample="a")
    (stored,) = study.glob("answers/*/*")
    stored.write_text(stored.read_text().replace('"a"', '"b"'))
    assert stored.name in verify(study).problems[0]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"effort": "8", "rushed": "no"}, "no answer"),
        ({"effort": "1"}, "Still needed"),
        ({"efort": "1"}, "Did you mean"),
    ],
)
def test_a_wrong_answer_is_refused(study, answers, words):
    with pytest.raises(InputError, match=words):
        answer(study, "workload", open_study(study).takes()[0].name, **answers)


def test_the_icc_is_that_of_shrout_and_fleiss():
    """Their table 2, for which they give .29 and .62."""
    table = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
    assert intraclass_correlations(table) == pytest.approx((0.29, 0.62), abs=0.005)


def test_ratings_from_the_pages_get_an_icc_and_stay_hidden_from_other_raters(study):
    takes = open_study(study).takes()
    with serving(study) as address:
        for rater in ("ab", "cd"):
            for score, take in enumerate(takes, start=2):
                shown = json.loads(
                    fetch(f"{address}api/take", {"take": take.name, "rater": rater, "is_blind": True})[1]
                )
                assert [form["answers"] for form in shown["forms"]] == [None]
                rating = {"take": take.name, "rater": rater, "form": "skill", "answers": {"handling": str(score)}}
                assert fetch(f"{address}api/rating", rating)[0] == 200
    (row,) = rig("labels", "agreement", "--json", "--study", study).json["ratings"]
    assert (row["question"], row["takes"], row["icc"]) == ("skill.handling", 3, 1)
