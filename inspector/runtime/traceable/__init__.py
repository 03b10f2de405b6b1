"""A replay as a function that JAX can transform."""
