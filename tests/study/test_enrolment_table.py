from datetime import date, timedelta

import pytest

from tests.support.commands import rig

REDCAP = """\ufeffRecord ID;Event Name;Full name;Group;Dominant hand;experience
R-17;Enrolment;Not Stored;Experts;Left;
r-17;Follow-up;;;;5-9

R-18;Enrolment;Not Stored;trainee;;
"""


def test_a_table_enrols_each_person_once_and_their_id_stays_in_the_lab(study, tmp_path):
    (table := tmp_path / "people.csv").write_text(REDCAP)
    for _ in range(2):
        assert rig("enrol", "--table", table, "--study", study).out.split()[-4:] == ["R-17", "P004", "R-18", "P005"]
    assert rig("enrol", "--external-id", "r-18", "--study", study).out == "P005\n"
    participant = rig("overview", "P004", "--json", "--study", study).json["participant"]
    assert (participant["group"], participant["covariates"]) == (
        "expert",
        {"dominant_hand": "left", "experience": "5-9"},
    )

    take = rig("ls", "--json", "--study", study).json[0]["take"]
    rig("consent", "P004", "--grant", "record", "--study", study)
    rig("take", "move", take, "--participant", "P004", "--reason", "Mixed up.", "--study", study)
    rig(
        "export",
        "sessions",
        "--purpose",
        "study",
        "--status",
        "all",
        "--with-details",
        "--out",
        tmp_path / "out",
        "--study",
        study,
    )
    assert (tmp_path / "out" / "sub-P004").exists()
    rig("erase", "P005", "--confirm", "P005", "--study", study)
    for folder, absent in ((tmp_path / "out", b"R-17"), (study, b"R-18"), (study, b"Not Stored")):
        assert not [path for path in folder.rglob("*") if path.is_file() and absent in path.read_bytes()]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("A,expert\nB,2", "line 3: There is no group '2'"),
        ("A,expert\nA,trainee", "both"),
        ("A,expert\n,expert", "id is empty"),
    ],
)
def test_nobody_is_enrolled_from_a_table_with_a_mistake(study, tmp_path, rows, words):
    (table := tmp_path / "people.csv").write_text(f"record_id,group\n{rows}\n")
    assert words in rig("enrol", "--table", table, "--study", study, expect=2).err
    assert len(rig("overview", "--json", "--study", study).json["participants"]) == 3


def test_takes_are_listed_by_day_and_operator(study):
    def count(*options):
        return len(rig("ls", "--json", "--study", study, *options).json)

    yesterday, tomorrow = date.today() - timedelta(1), date.today() + timedelta(1)
    assert count("--since", yesterday, "--until", tomorrow, "--operator", "operator name") == 3
    assert count("--since", tomorrow) == count("--until", yesterday - timedelta(1)) == 0
    assert "no operator 'nobody'" in rig("ls", "--operator", "nobody", "--study", study, expect=2).err
