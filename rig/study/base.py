"""What all stored and hand-written documents share: strict models, and errors that name the key."""

import difflib
import re
import tomllib
import unicodedata
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from rig.errors import InputError
from rig.tables import read_text

MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_TEXT_CHARACTERS = 2000


def plain(text: str) -> str:
    """One line without control codes, which a terminal would obey."""
    kept = "".join(
        " " if char.isspace() else char
        for char in text
        if char.isspace() or unicodedata.category(char) not in ("Cc", "Cs")
    )
    return kept.strip()


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} must be {rule}")
        return value

    return AfterValidator(check)


# Labels become parts of file names.
Label = Annotated[str, _matching(r"[A-Za-z0-9]{1,32}", "1 to 32 letters and digits, with nothing else")]
Key = Annotated[str, _matching(r"[A-Za-z][A-Za-z0-9_-]{0,39}", "a letter, then letters, digits, - or _")]
Pseudonym = Annotated[str, Field(pattern=r"^P\d{3,6}$")]
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,199}$")]
# A relative path of which no part can be "..", and none can name a drive.
Inside = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*(/[A-Za-z0-9][A-Za-z0-9_.-]*)*$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(plain)]


def now_utc() -> datetime:
    return datetime.now(UTC)


def nearest(name: str, valid: list[str]) -> str:
    """A sentence that points from a mistyped name to the right one."""
    by_lower = {option.lower(): option for option in valid}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Use one of: {', '.join(valid)}." if valid else "There are none to choose from."


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := data.keys() - cls.__pydantic_fields__.keys()):
            key = str(min(unknown))
            problem = f"unknown key {key!r}. {nearest(key, list(cls.model_fields))}"
            raise PydanticCustomError("unknown_key", "{problem}", {"problem": problem})
        return data

    def changed(self, **changes: object) -> Self:
        """A copy that is validated again, as `model_copy` is not."""
        return self.model_validate({**dict(self), **changes})

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


def describe(error: ValidationError) -> str:
    first = error.errors()[0]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "this should")
    if first["type"] == "missing":
        problem = "this key is missing. Add it"
    elif first["type"] in ("model_type", "dict_type"):
        problem = "this should be a section with keys of its own, and not a single value"
    elif key == "schema_version" and isinstance(first["input"], int):
        problem = "this format is newer than this program. Upgrade multicam-rig"
    elif key == "schema_version":
        problem = "write it as a number, without quotes"
    elif first["type"] == "literal_error" and isinstance(first["input"], str):
        valid = re.findall(r"'(.+?)'", first["ctx"]["expected"])
        problem = f"{first['input']!r} is unknown. {nearest(first['input'], valid)}"
    return (f"{key}: {problem}" if key else problem) + ("" if problem[-1] in ".?" else ".")


def read_json[M: Model](model: type[M], path: Path, max_bytes: int = MAX_DOCUMENT_BYTES) -> M:
    try:
        return model.model_validate_json(read_text(path, max_bytes))
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)} If the file is damaged, restore it from a backup.") from error


def read_toml[M: Model](model: type[M], path: Path) -> M:
    return parse_toml(model, read_text(path, MAX_DOCUMENT_BYTES), path)


def parse_toml[M: Model](model: type[M], text: str, path: Path) -> M:
    try:
        return model.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Use straight quotes, and single ones around a Windows path."
        ) from error
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error
