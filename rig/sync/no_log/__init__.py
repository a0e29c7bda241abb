"""Aligning clips by the light or sound that they share."""
