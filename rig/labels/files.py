"""From the files and folders that someone names to sheets of labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rig.dataset import Study
from rig.errors import InputError
from rig.labels.elan import read_project, sheet_of
from rig.labels.importing import Sheet
from rig.labels.tables import TableReader
from rig.labels.times import Reading
from rig.litter import files_below
from rig.tables import MAX_TABLE_BYTES, WORKBOOK_SUFFIXES, read_text, read_workbook

_LABEL_SUFFIXES = (".eaf", ".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
# Our own exports put these beside the files that annotators work in.
_EXPORTED_TABLES = ("_frames.csv", "takes.csv", "participants.csv", "clips.csv", "artefacts.csv")
_BAG_FILES = ("bagit.txt", "bag-info.txt", "manifest-sha256.txt")


def read_sheets(paths: Sequence[Path], study: Study, reading: Reading, tell: Callable[[str], None]) -> list[Sheet]:
    """Says how each kind of file was read, and what was passed over."""
    reader, sheets = _FileReader(study, reading, tell), list[Sheet]()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        for file in filter(_may_hold_labels, files_below(path)) if path.is_dir() else [path]:
            sheets += reader.sheets_in(file, is_named=file == path)
    if reader.empty_projects:
        tell(f"Projects without a label yet, and passed over: {reader.empty_projects}.")
    files = dict.fromkeys((sheet.reading, sheet.path) for sheet in sheets)
    for how, count in Counter(how for how, _ in files).items():
        first = next(path for own, path in files if own == how)
        tell(f"Read {first}{f' and {count - 1} more' * (count > 1)} as {how}.")
    return sheets


def _may_hold_labels(path: Path) -> bool:
    return path.suffix.lower() in _LABEL_SUFFIXES and not path.name.endswith((*_EXPORTED_TABLES, *_BAG_FILES))


class _FileReader:
    def __init__(self, study: Study, reading: Reading, tell: Callable[[str], None]) -> None:
        self._study, self._reading, self._tell = study, reading, tell
        self._tables = TableReader(study, reading, tell)
        self._take_ids = {take.manifest.take_id for take in study.takes(status=None)}
        self.empty_projects = 0

    def sheets_in(self, path: Path, is_named: bool) -> Iterator[Sheet]:
        """A file that is not named, but only found in a folder, may be something else."""
        if path.suffix.lower() == ".eaf":
            yield from self._project(path, is_named)
            return
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            pages = read_workbook(path)
        else:
            pages = {"": read_text(path, MAX_TABLE_BYTES).split("\n")}
        tables = {name: self._tables.read(path, lines, name) for name, lines in pages.items()}
        if is_named and all(table is None for table in tables.values()):
            raise InputError(f"{path} has no header with the columns label, start and end. Add it as the first line.")
        if is_named and not any(tables.values()):
            raise InputError(f"{path} has no intervals below its header. Check that it is the right file.")
        for name in (name for name, table in tables.items() if not table and any(pages[name])):
            self._tell(f"Passed over {f'the sheet {name} of ' * bool(name)}{path}: it holds no labelled intervals.")
        sheets = [sheet for table in tables.values() for sheet in table or ()]
        for (take, _), count in Counter((sheet.take, sheet.replaces) for sheet in sheets).items():
            if count > 1:
                raise InputError(f"Several sheets of {path} label {take.name}. Keep one, or name each after its take.")
        yield from sheets

    def _project(self, path: Path, is_named: bool) -> Iterator[Sheet]:
        project = read_project(path)
        if not is_named and project.take_id and project.take_id not in self._take_ids:
            self._tell(f"Passed over {path}: its take is not in this study, or consent for it is withdrawn.")
        elif sheet := sheet_of(project, self._study, self._reading, self._tell):
            yield sheet
        else:
            self.empty_projects += 1
