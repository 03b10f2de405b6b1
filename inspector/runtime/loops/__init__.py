"""Loops, from their recorded iterations to `lax.scan`."""
