"""`--device`: NumPy's operations return unfilled arrays, and a device fills them later.

The recorder runs as ever, and sees those arrays as results. This package keeps a tape of its own,
at the level of memory, so that a graph which no replay would accept still runs right.
"""
