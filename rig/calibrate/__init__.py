"""Feeds files to the `calibration` package."""
