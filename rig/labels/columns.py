"""Which columns of a table hold the labels, the times and the take, by the names that people give them."""

import re
from dataclasses import dataclass
from pathlib import Path

from rig.errors import InputError
from rig.labels.times import Unit

_TIME = r"(\w+_)?({})(?:time|frame|sec|ms|stamp)*s?(?:_\w+)?"
_START = re.compile(_TIME.format("start|starting|begin|beginning|onset|from|first"))
_END = re.compile(_TIME.format("end|ending|stop|offset|until|last|to"))
_DURATION = re.compile(r"()(duration|length)\w*")
_TIMES = (_START, _END, _DURATION)
_LABEL = re.compile(
    r"(label|action|annotation|class|phase|behaviou?r|activity|code)s?(_?(id|name|type|\d))?|id"
    r"|(?!\w*(comment|note|remark|description|count|severity))(\w+_)?(?P<tier>gesture|error)\w*"
)
_OTHER_UNIT = re.compile(r"\w*_(min|mins|minutes|h|hours|us|ns|cs|samples)(_\w+)?")
_TAKE = re.compile(r"(take|file|video|recording)(_?(id|name))?")


@dataclass(frozen=True)
class Columns:
    start: str
    # Or the duration.
    end: str
    labels: list[str]
    take: str

    @property
    def gives_duration(self) -> bool:
        return bool(_DURATION.fullmatch(self.end))

    @property
    def has_errors(self) -> bool:
        return any((found := _LABEL.fullmatch(name)) and found["tier"] == "error" for name in self.labels)

    def unit(self, path: Path) -> Unit:
        if other := next(filter(_OTHER_UNIT.fullmatch, (self.start, self.end)), None):
            raise InputError(f"{path}: {other} is not in seconds, milliseconds or frames. Convert it, and rename it.")
        if _unit_of(self.start) != _unit_of(self.end):
            raise InputError(f"{path}: {self.start} and {self.end} are in different units. Use one.")
        return _unit_of(self.start)


def label_columns(names: list[str]) -> list[str]:
    labels = [name for name in names if _LABEL.fullmatch(name) and not any(kind.fullmatch(name) for kind in _TIMES)]
    return [name for name in labels if name != "id"] or labels  # Beside a label, an id numbers the rows.


def columns_in(path: Path, names: list[str]) -> Columns | None:
    """Of several ways to write one time, the first is used; but frames only if there is nothing else."""
    in_order = sorted(names, key=lambda name: _unit_of(name) == "frames")
    start, end, duration = (next(filter(kind.fullmatch, in_order), None) for kind in _TIMES)
    if not (start and (stop := end or duration) and (labels := label_columns(names))):
        return None
    if twice := [name for name in (start, stop, *labels) if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename one, as in error and error 2.")
    for kind, what in ((_START, "start"), (_END, "end")):
        meanings = {found.groups(): name for name in names if (found := kind.fullmatch(name))}
        if len(meanings) > 1:
            raise InputError(f"{path}: the {what} could be {' or '.join(meanings.values())}. Rename the other column.")
    return Columns(start, stop, labels, next(filter(_TAKE.fullmatch, names), ""))


def _unit_of(column: str) -> Unit:
    if "frame" in column:
        return "frames"
    return "ms" if re.search(r"(?<!ss)_(ms|msec|milliseconds)$", column) else "seconds"
