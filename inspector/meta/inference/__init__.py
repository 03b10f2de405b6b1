"""Infer a recorded program for other sizes and precisions. `solver.infer` is the way in."""
