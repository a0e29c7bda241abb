"""The endoscope recorder, which runs as a process of its own, and the handle on it."""
