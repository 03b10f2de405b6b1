"""Statements for what no hook saw, from a jaxpr: cached functions, and the backward pass."""
