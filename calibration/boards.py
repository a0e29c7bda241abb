"""ChArUco boards and chessboards."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from calibration import Array, CalibrationError

# Large squares and the coarsest markers, so that it is found at 640x480 from across a bench. Fits A4 and Letter.
DEFAULT_SPEC = "charuco:5x7:34:26:DICT_4X4_50"
_MAX_SIDE = 40
_NUMBER = r"(\d{1,4}(?:[.,]\d+)?)(?:mm)?"
_SPEC = re.compile(rf"(charuco|chess):(\d+)x(\d+):{_NUMBER}(?::{_NUMBER}:(\w+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Board:
    """`across` and `down` count squares for ChArUco, and inner corners for a chessboard, as their makers do."""

    across: int
    down: int
    square_mm: float
    marker_mm: float | None = None
    dictionary: str | None = None
    is_inverted: bool = False
    is_legacy: bool = False

    @classmethod
    def parse(cls, spec: str) -> Board:
        match = _SPEC.fullmatch(spec.replace(" ", "").replace("\N{MULTIPLICATION SIGN}", "x"))
        if not match or (match[1].lower() == "charuco") != bool(match[6]):
            raise CalibrationError(
                f"{spec!r} is no board. Write charuco:4x5:54:40.5:DICT_4X4_1000 (squares, square mm, marker mm, "
                "dictionary) or chess:9x6:25 (inner corners, square mm)."
            )
        square_mm, marker_mm = (float(text.replace(",", ".")) if text else 0.0 for text in (match[4], match[5]))
        dictionaries = {name.upper(): name for name in dir(cv2.aruco) if name.startswith("DICT_")}
        dictionary = match[6] and dictionaries.get("DICT_" + match[6].upper().removeprefix("DICT_"))
        board = cls(int(match[2]), int(match[3]), square_mm, marker_mm or None, dictionary)
        if match[6] and not dictionary:
            raise CalibrationError(f"There is no marker dictionary {match[6]}. Use one such as DICT_4X4_50.")
        if not all(3 <= side <= _MAX_SIDE for side in (board.across, board.down)):
            raise CalibrationError(f"The board {spec} is too small or too large. Give 3 to {_MAX_SIDE} a side.")
        if square_mm < 0.5 or (dictionary and not 0 < marker_mm < square_mm):
            raise CalibrationError(f"The sizes in {spec} cannot be right. Give millimetres, the marker's the smaller.")
        if dictionary and board.across * board.down // 2 > len(board.marker_dictionary().bytesList):
            raise CalibrationError(f"{dictionary} has too few markers for {spec}. Use a larger dictionary.")
        return board

    @property
    def spec(self) -> str:
        if self.dictionary:
            return f"charuco:{self.across}x{self.down}:{self.square_mm:g}:{self.marker_mm:g}:{self.dictionary}"
        return f"chess:{self.across}x{self.down}:{self.square_mm:g}"

    @property
    def description(self) -> str:
        return self.spec + ", printed inverted" * self.is_inverted + ", in OpenCV's legacy layout" * self.is_legacy

    @property
    def corner_grid(self) -> tuple[int, int]:
        return (self.across - 1, self.down - 1) if self.dictionary else (self.across, self.down)

    @property
    def corners_mm(self) -> Array:
        """Row by row, from the board's middle."""
        columns, rows = self.corner_grid
        y, x = np.divmod(np.arange(columns * rows), columns)
        return np.asarray(np.column_stack([x - x.mean(), y - y.mean(), 0 * x]) * self.square_mm)

    @property
    def turns(self) -> list[Array]:
        """The orders in which a detector may list the same corners. Markers leave only one."""
        grid = np.arange(len(self.corners_mm)).reshape(self.corner_grid[::-1])
        quarters = [0] if self.dictionary else [0, 1, 2, 3] if self.across == self.down else [0, 2]
        return [np.rot90(grid, quarter).ravel() for quarter in quarters]

    def lookalikes(self) -> Iterator[Board]:
        """Layouts that people mistake for this one, itself first."""
        if not self.dictionary:
            yield from (
                replace(self, across=self.across + by, down=self.down + by)
                for by in (0, -1)
                if min(self.across, self.down) + by >= 3
            )
            return
        for by in (0, 1):
            for across, down in dict.fromkeys([(self.across + by, self.down + by), (self.down + by, self.across + by)]):
                for is_legacy in (False, True)[: 2 - down % 2]:  # The layouts differ only for an even number of rows.
                    if across * down // 2 <= len(self.marker_dictionary().bytesList):
                        yield replace(self, across=across, down=down, is_legacy=is_legacy)

    def marker_dictionary(self) -> cv2.aruco.Dictionary:
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, str(self.dictionary)))

    def charuco(self) -> cv2.aruco.CharucoBoard:
        board = cv2.aruco.CharucoBoard(
            (self.across, self.down), self.square_mm, self.marker_mm or 0, self.marker_dictionary()
        )
        board.setLegacyPattern(self.is_legacy)
        return board
