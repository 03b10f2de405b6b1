"""JAX code that a trace keeps as a program, to run, compare and differentiate it."""
