"""Thumbnails: in half blocks, which any terminal and any SSH link can show, or as real pictures."""

from functools import lru_cache
from math import ceil

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.widget import Widget

from rig.daemon.views import Thumbnail
from rig.tui.widgets.real_pictures import PictureMaker

_GAP = 2
_PX_PER_CELL = 8
_SMALLEST_PX, _LARGEST_PX = 8, 64


@lru_cache(maxsize=20_000)
def _cell_style(upper: bytes, lower: bytes) -> Style:
    return Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower))


class Gallery(Widget):
    def __init__(self, make_picture: PictureMaker | None) -> None:
        super().__init__()
        self._make_picture = make_picture
        self._captions: dict[str, str] = {}
        self._pictures: dict[str, Thumbnail] = {}
        self._strips: list[Strip] | None = None

    @property
    def picture_width_px(self) -> int:
        return self._arrangement()[1] * (_PX_PER_CELL if self._make_picture else 1)

    def has(self, name: str) -> bool:
        return name in self._pictures

    def show(self, captions: dict[str, str] | None = None, pictures: dict[str, Thumbnail] | None = None) -> None:
        """Either may be left as it is."""
        captions, pictures = captions or self._captions, self._pictures if pictures is None else pictures
        if (captions, pictures) != (self._captions, self._pictures):
            self._captions, self._pictures, self._strips = captions, pictures, None
            self._place_real_pictures()
            self.refresh()

    def on_resize(self) -> None:
        self._strips = None
        self._place_real_pictures()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips = None

    def render_line(self, y: int) -> Strip:
        if self._strips is None:
            self._strips = self._draw()
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, self.rich_style)

    def _arrangement(self) -> tuple[int, int]:
        """The number of tiles per row that makes them largest, and their width."""
        count, options = max(1, len(self._captions)), []
        for across in range(1, count + 1):
            by_height = (self.size.height // ceil(count / across) - 1) * 8 // 3
            options.append((min(_LARGEST_PX, by_height, (self.size.width + _GAP) // across - _GAP), across))
        # Even rows look better than slightly larger tiles.
        width, across = max(options, key=lambda option: (option[0] * (1.0 if count % option[1] else 1.15), option[1]))
        return across, max(_SMALLEST_PX, width)

    def _margin(self) -> int:
        across, width = self._arrangement()
        return max(0, (self.size.width - across * (width + _GAP) + _GAP) // 2)

    def _place_real_pictures(self) -> None:
        """Each lies over its empty tile."""
        if not self._make_picture or not self.is_mounted:
            return
        across, width = self._arrangement()
        self.remove_children()
        for place, picture in enumerate(map(self._pictures.get, self._captions)):
            if picture:
                (row, column), widget = divmod(place, across), self._make_picture(picture)
                widget.styles.position = "absolute"
                widget.styles.offset = self._margin() + column * (width + _GAP), row * (width * 3 // 8 + 1) + 1
                widget.styles.width = width
                widget.styles.height = min(width * 3 // 8, width * picture.height // picture.width // 2)
                self.mount(widget)

    def _draw(self) -> list[Strip]:
        (across, width), names, paper = self._arrangement(), list(self._captions), self.rich_style
        strips = []
        for first in range(0, len(names), across):
            tiles = [self._tile(name, width) for name in names[first : first + across]]
            margin = Segment(" " * self._margin(), paper)
            for row in zip(*tiles, strict=True):
                segments = [margin, *(segment for part in row for segment in (*part, Segment(" " * _GAP, paper)))]
                strips.append(Strip(segments).adjust_cell_length(self.size.width, paper))
        return strips

    def _tile(self, name: str, width: int) -> list[list[Segment]]:
        paper, height = self.rich_style, width * 3 // 8
        rows = [[Segment(self._captions[name][:width].ljust(width), paper + Style(bold=True))]]
        if (picture := self._pictures.get(name)) and not self._make_picture:
            # Dropping the lowest bits makes colours recur, which spares a slow link.
            rgb, scale = bytes(value & 0xFC for value in picture.rgb), picture.width / width

            def pixel(x: int, y: int) -> bytes:
                at = 3 * (min(int(y * scale), picture.height - 1) * picture.width + int(x * scale))
                return rgb[at : at + 3]

            for row in range(min(height, int(picture.height / scale) // 2)):
                rows.append([Segment("▀", _cell_style(pixel(x, 2 * row), pixel(x, 2 * row + 1))) for x in range(width)])
        elif not picture:
            rows.append([Segment("no picture"[:width].ljust(width), paper + Style(dim=True))])
        return (rows + [[Segment(" " * width, paper)]] * height)[: height + 1]
