"""Calibrating from files, or step by step with the rig. The geometry itself is in the `calibration` package."""
