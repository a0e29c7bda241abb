"""A board as a PDF at true scale, drawn as vectors."""

import io

import numpy as np
from reportlab.lib.units import mm
from reportlab.pdfgen.canvas import Canvas

from calibration import CalibrationError
from calibration.boards import Board

PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4), "a3": (297.0, 420.0), "a2": (420.0, 594.0)}
_MARGIN_MM, _FOOT_MM, _RULER_MM = 8, 22, 100


def board_pdf(board: Board, paper: str = "a4") -> bytes:
    if paper.lower() not in PAPERS_MM:
        raise CalibrationError(f"There is no paper size {paper!r}. Use one of: {', '.join(PAPERS_MM)}.")
    across, down = (side + 1 for side in board.corner_grid)
    width_mm, height_mm = sorted(PAPERS_MM[paper.lower()], reverse=across > down)
    spare_mm = np.array([width_mm, height_mm - _FOOT_MM]) - np.array([across, down]) * board.square_mm
    if spare_mm.min() < 2 * _MARGIN_MM:
        raise CalibrationError(f"The board {board.spec} does not fit on {paper}. Use larger paper or smaller squares.")
    pdf = io.BytesIO()
    page = Canvas(pdf, (width_mm * mm, height_mm * mm), invariant=True)
    page.setTitle(board.spec)
    page.setViewerPreference("PrintScaling", "None")
    page.scale(mm, mm)
    _draw_foot(page, board, width_mm)
    page.translate(spare_mm[0] / 2, height_mm - spare_mm[1] / 2)
    page.scale(1, -1)
    # One path, so that no hairline shows between neighbouring cells.
    ink = page.beginPath()
    for x_mm, y_mm, side_mm in _black_squares(board, across, down):
        ink.rect(x_mm, y_mm, side_mm, side_mm)
    page.drawPath(ink, stroke=0, fill=1)
    page.save()
    return pdf.getvalue()


def _black_squares(board: Board, across: int, down: int) -> list[tuple[float, float, float]]:
    side_mm = board.square_mm
    squares = [(x * side_mm, y * side_mm, side_mm) for y in range(down) for x in range(across) if (x + y) % 2 == 0]
    if board.marker_mm:
        charuco, dictionary = board.charuco(), board.marker_dictionary()
        cells = dictionary.markerSize + 2
        for marker_id, corners in zip(np.ravel(charuco.getIds()), charuco.getObjPoints(), strict=True):
            cell_mm, (left_mm, top_mm, _) = board.marker_mm / cells, np.reshape(corners, (4, 3))[0].tolist()
            black = np.argwhere(dictionary.generateImageMarker(int(marker_id), cells) == 0).tolist()
            squares += [(left_mm + x * cell_mm, top_mm + y * cell_mm, cell_mm) for y, x in black]
    return squares


def _draw_foot(page: Canvas, board: Board, width_mm: float) -> None:
    left_mm = (width_mm - _RULER_MM) / 2
    page.setLineWidth(0.15)
    page.setFont("Helvetica", 2.8)
    for mark_mm in range(_RULER_MM + 1):
        page.line(left_mm + mark_mm, 22, left_mm + mark_mm, 18 if mark_mm % 10 == 0 else 20.5)
        if mark_mm % 50 == 0:
            page.drawCentredString(left_mm + mark_mm, 15, f"{mark_mm} mm")
    page.drawCentredString(
        width_mm / 2, 10, f"{board.spec}   Print at 100 %, check the ruler, and glue it to something flat."
    )
