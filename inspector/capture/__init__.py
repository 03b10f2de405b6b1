"""Capture: observe running Python and record what it does with arrays."""
