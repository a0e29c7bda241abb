"""Drivers for cameras, trigger box and endoscope. Constructors do no I/O, and every call has a deadline."""
