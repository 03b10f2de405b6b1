"""Write a program as JAX source that runs without this package."""
