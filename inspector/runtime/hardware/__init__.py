"""Devices: their names, what they cannot compute, and reports on a run there."""
