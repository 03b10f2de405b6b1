"""A program as a `jax.export.Exported`: one StableHLO module, with no Python behind it."""
