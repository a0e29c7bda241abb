"""A list of people to enrol, such as an export from REDCap. Only their id, group and covariates are read from it."""

from pathlib import Path
from typing import TypedDict

from rig.errors import InputError
from rig.study.protocol import Protocol
from rig.study.visits import checked_enrolment
from rig.tables import Row, column_name, find_table

MAX_PEOPLE = 10_000
_ID_COLUMNS = ("external_id", "record_id", "study_id", "participant_id", "subject_id", "id")
_LONGEST_CELL = 300


class Enrolment(TypedDict):
    external_id: str
    group: str
    covariates: dict[str, str]


def read_enrolments(path: Path, protocol: Protocol) -> list[Enrolment]:
    """REDCap gives a row for each event, so the rows of one id are read together."""
    rows = find_table(path, lambda names: any(name in names for name in _ID_COLUMNS), "record_id and group")
    by_id: dict[str, list[Row]] = {}
    for row in rows:
        if not (external_id := next(row.cells[name] for name in _ID_COLUMNS if name in row.cells)):
            raise row.error("the id is empty. Fill it in, or delete the row.")
        by_id.setdefault(external_id.casefold(), []).append(row)
    if not 0 < len(by_id) <= MAX_PEOPLE:
        raise InputError(f"{path} lists {len(by_id):,} people. A table may have from 1 to {MAX_PEOPLE:,}.")
    return [_enrolment(own, protocol) for own in by_id.values()]


def _enrolment(rows: list[Row], protocol: Protocol) -> Enrolment:
    answers = {covariate.id: _cell(rows, covariate.id, covariate.label) for covariate in protocol.covariates}
    group = _cell(rows, "group")
    try:
        group, covariates = checked_enrolment(protocol, group, {name: text for name, text in answers.items() if text})
    except InputError as error:
        raise rows[0].error(f"{error} If the table has codes, export it with labels instead.") from error
    external_id = _cell(rows[:1], next(name for name in _ID_COLUMNS if name in rows[0].cells))
    return Enrolment(external_id=str(external_id), group=group, covariates=covariates)


def _cell(rows: list[Row], *names: str) -> str | None:
    """What one person's rows say in the column that has any of these names."""
    texts = {text.casefold(): text for row in rows for name in names if (text := row.cells.get(column_name(name)))}
    if len(texts) > 1:
        raise rows[-1].error(f"{names[0]} is both {' and '.join(map(repr, texts.values()))} for one id. Keep one.")
    if any(len(text) > _LONGEST_CELL for text in texts):
        raise rows[-1].error(f"{names[0]} is longer than {_LONGEST_CELL} characters. Shorten it.")
    return next(iter(texts.values()), None)
