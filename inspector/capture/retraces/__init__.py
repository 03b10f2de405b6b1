"""Tell why JAX traced a jitted function anew, by comparing each call with the one before."""
