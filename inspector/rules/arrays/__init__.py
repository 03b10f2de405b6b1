"""NumPy's arrays as JAX values: their conversions, subscripts, masks and shared memory."""
