"""From the files that someone names to sheets of labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rig.dataset import Study
from rig.errors import InputError
from rig.export.elan import read_project
from rig.export.label_tables import Reading, read_label_table
from rig.export.labelling import Sheet


def read_sheets(paths: Sequence[Path], study: Study, reading: Reading, tell: Callable[[str], None]) -> Iterator[Sheet]:
    """A project that nobody has worked in yet is passed over, so that its take does not count as all idle."""
    take_ids = {take.manifest.take_id for take in study.takes(status=None)}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a workbook. Save it as CSV UTF-8.")
        if path.is_file() and path.suffix.lower() != ".eaf":
            yield from read_label_table(path, study, reading, tell)
            continue
        sheets = [read_project(one) for one in (sorted(path.rglob("[!.]*.eaf")) if path.is_dir() else [path])]
        if empty := sum(not sheet.entries for sheet in sheets):
            tell(f"Projects without a label yet, and passed over: {empty}.")
        for sheet in (sheet for sheet in sheets if sheet.entries):
            is_exported = sheet.elan_base is not None
            if is_exported and sheet.take not in take_ids and path.is_dir():
                tell(f"Passed over {sheet.path}: its take is not in this study, or consent for it is withdrawn.")
            elif is_exported and reading.take and study.take(reading.take).manifest.take_id != sheet.take:
                raise InputError(f"{sheet.path} was made for another take than {reading.take}. Leave out --take.")
            else:
                yield replace(sheet, take=reading.take or sheet.take)
