"""Letters as large as there is room for, to be read from across the bench."""

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

_GLYPHS = {
    "0": "### #.# #.# #.# ###",
    "1": ".#. ##. .#. .#. ###",
    "2": "### ..# ### #.. ###",
    "3": "### ..# ### ..# ###",
    "4": "#.# #.# ### ..# ..#",
    "5": "### #.. ### ..# ###",
    "6": "### #.. ### #.# ###",
    "7": "### ..# ..# ..# ..#",
    "8": "### #.# ### #.# ###",
    "9": "### #.# ### ..# ###",
    ":": ". # . # .",
    "A": ".#. #.# ### #.# #.#",
    "B": "##. #.# ##. #.# ##.",
    "D": "##. #.# #.# #.# ##.",
    "E": "### #.. ##. #.. ###",
    "G": ".### #... #.## #..# .###",
    "I": "### .#. .#. .#. ###",
    "M": "#...# ##.## #.#.# #...# #...#",
    "O": ".##. #..# #..# #..# .##.",
    "V": "#.# #.# #.# #.# .#.",
    " ": ".. .. .. .. ..",
    "N": "#..# ##.# #.## #..# #..#",
    "R": "##. #.# ##. #.# #.#",
    "T": "### .#. .#. .#. .#.",
    "W": "#...# #...# #.#.# #.#.# .#.#.",
    "Y": "#.# #.# .#. .#. .#.",
}
_HALF_BLOCKS = {"##": "█", "#.": "▀", ".#": "▄", "..": " "}
_LARGEST_SCALE = 5


class BigText(Widget):
    words = reactive("")

    def render(self) -> Content:
        rows = [".".join(_GLYPHS[letter].split()[row] for letter in self.words) for row in range(5)]
        scale = min(_LARGEST_SCALE, self.size.width // max(1, len(rows[0])), 2 * self.size.height // 5)
        if not scale:
            return Content(self.words)
        # A cell is two square pixels, one above the other.
        pixels = ["".join(dot * scale for dot in row) for row in rows for _ in range(scale)]
        pixels += ["." * len(pixels[0])] * (len(pixels) % 2)
        pairs = zip(pixels[::2], pixels[1::2], strict=True)
        return Content(
            "\n".join("".join(_HALF_BLOCKS[a + b] for a, b in zip(upper, lower, strict=True)) for upper, lower in pairs)
        )
