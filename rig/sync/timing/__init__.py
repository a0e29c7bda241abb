"""Fitting clocks, shutters and slips."""
