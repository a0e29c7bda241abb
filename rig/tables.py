"""CSV tables as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import python_calamine

from rig.errors import InputError

MAX_TABLE_BYTES = 64 * 2**20
_MAX_WORKBOOK_BYTES = 16 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEADER_WITHIN_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def number(self, column: str) -> float:
        if (value := number_in(self.cells[column])) is None:
            raise self.error(f"{column} is {self.cells[column]!r}. Write a plain number such as 1234.5.")
        return value


def number_in(text: str) -> float | None:
    """Accepts a decimal comma. Thousands separators are refused, since they could mean either."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than {max_bytes // 1024} KiB. Check that it is the right file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows below the first line that names all of `columns`, in any order and letter case."""
    return find_table(path, lambda names: all(names.count(column) == 1 for column in columns), ", ".join(columns))


def find_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> list[Row]:
    if (rows := table_in(path, read_text(path, MAX_TABLE_BYTES).split("\n"), is_header)) is None:
        raise InputError(f"{path} has no header with the columns {wanted}. Add it as the first line.")
    return rows


def table_in(path: Path, lines: list[str], is_header: Callable[[list[str]], bool]) -> list[Row] | None:
    """None if there is no such header. Columns are named in lower case, with one underscore between words."""
    try:
        for header_line, line in enumerate(lines[:_HEADER_WITHIN_LINES], start=1):
            for separator in ",;\t|":
                names = [column_name(cell) for cell in next(csv.reader([line], delimiter=separator))]
                if is_header(names):
                    return _rows(path, lines, header_line, separator, names)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}). Save it again as CSV.") from error
    return None


def read_workbook(path: Path) -> dict[str, list[str]]:
    """Each visible sheet as lines of tab-separated text, by its name."""
    if path.stat().st_size > _MAX_WORKBOOK_BYTES:
        raise InputError(f"{path} is larger than {_MAX_WORKBOOK_BYTES // 2**20} MiB. Save its sheets as CSV.")
    try:
        with python_calamine.load_workbook(path) as workbook:
            shown = (
                one.name for one in workbook.sheets_metadata if one.visible == python_calamine.SheetVisibleEnum.Visible
            )
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in shown
            }
    except (python_calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} is no readable workbook ({error}). Save it again, with no password.") from error
    return {name: ["\t".join(map(_cell_as_text, row)) for row in rows] for name, rows in sheets.items()}


def _cell_as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).replace('"', "").split())


def column_name(cell: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub("[µμ]", "u", cell.lower())).strip("_")


def _rows(path: Path, lines: list[str], header_line: int, separator: str, names: list[str]) -> list[Row]:
    rows = []
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if not any(cells) or cells[0].startswith("# "):
            continue
        named = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        row = Row(path, header_line + reader.line_num, named)
        if any(cells[len(names) :]):
            raise row.error("more cells than the header has. Use a decimal point, or quote the value.")
        rows.append(row)
    return rows


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue().encode()


def format_rows(rows: Sequence[Mapping[str, object]]) -> bytes:
    return format_table(list(rows[0]), (list(row.values()) for row in rows)) if rows else b""


def as_text_cell(text: str) -> str:
    """Keeps a spreadsheet from running a user's words as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
