"""Webcams, capture cards and network cameras, each recorded as it arrives by a process of its own."""
