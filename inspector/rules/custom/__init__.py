"""Custom operators. `inspector.ops` is their public face."""
