"""Real pictures, in terminals that speak Sixel or Kitty's graphics protocol."""

import os
from collections.abc import Callable

from textual.widget import Widget
lazy import PIL.Image
lazy import textual_image.renderable
lazy import textual_image.widget

from rig.daemon.views import Thumbnail

type PictureMaker = Callable[[Thumbnail], Widget]


def picture_maker() -> PictureMaker | None:
    """None if the terminal has no graphics. It must be asked before the app takes over its input."""
    if "TMUX" in os.environ:  # It claims Sixel even where the terminal around it has none.
        return None
    kinds = textual_image.renderable
    if kinds.Image not in (kinds.SixelImage, kinds.TGPImage):
        return None
    widget = textual_image.widget.Image
    return lambda picture: widget(PIL.Image.frombytes("RGB", (picture.width, picture.height), picture.rgb))
