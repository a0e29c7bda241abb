"""Cameras that someone starts by hand, such as GoPros, phones and camcorders."""
