"""Trace without values: a whole cell under `--abstract`, or one saved call at other sizes."""
