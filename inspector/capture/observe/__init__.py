"""Follow the running code, as its hooks report it."""
