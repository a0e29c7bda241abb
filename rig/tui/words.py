"""Turning data into text for the screen. Nothing here is ever parsed as markup, or shown by colour alone."""

from collections.abc import Iterable, Sequence

from textual.content import Content

from rig.study.base import plain

# A sign, and a colour from the theme.
_LOOKS = {
    "ok": ("✓", "$text-success"),
    "warning": ("!", "$text-warning"),
    "failure": ("✗", "$text-error"),
    "current": ("▶", "$text-primary"),
    "idle": ("·", "$foreground 65%"),
}
_LEVELS = {
    **dict.fromkeys(("pass", "accepted", "unchecked", "done", "given", "waived"), "ok"),
    **dict.fromkeys(
        ("coarse", "to review", "uncollected", "recorded", "incomplete", "not asked", "outdated"), "warning"
    ),
    **dict.fromkeys(("fail", "failed"), "failure"),
}


def text(words: str, style: str = "") -> Content:
    safe = "\n".join(map(_printable, words.split("\n")))
    return Content.styled(safe, style) if style and safe else Content(safe)


def _printable(line: str) -> str:
    return line if line.isprintable() else plain(line)


def muted(words: str) -> Content:
    return text(words, "$foreground 65%")


def signed(state: str, words: str) -> Content:
    """`state` is a level, a verdict or a status."""
    sign, style = _LOOKS.get(_LEVELS.get(state, state), _LOOKS["idle"])
    return text(f"{sign} {words}", style)


def lines(parts: Iterable[Content]) -> Content:
    return Content("\n").join(parts)


def columns(rows: Sequence[Sequence[Content]]) -> Content:
    """Pads all but each row's last cell."""
    widths = [
        max(row[place].cell_length for row in rows if len(row) > place + 1)
        for place in range(max(map(len, rows), default=1) - 1)
    ]
    padded = (
        [
            *(cell.pad_right(width + 2 - cell.cell_length) for cell, width in zip(row[:-1], widths, strict=False)),
            row[-1],
        ]
        for row in rows
    )
    return lines(Content("").join(row) for row in padded)


def bar(share: float, width: int) -> Content:
    filled = round(max(0.0, min(1.0, share)) * width)
    return Content.assemble(("━" * filled, "bold $primary"), ("─" * (width - filled), "$foreground 30%"))


def clock(seconds: int) -> str:
    minutes, seconds = divmod(seconds, 60)
    return f"{minutes:02}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
