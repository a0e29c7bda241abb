"""Camera geometry on plain arrays. This package imports nothing from `rig`."""
