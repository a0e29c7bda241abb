"""Simulated hardware, plugged in at the wire. Only start-up wiring and tests import it."""
