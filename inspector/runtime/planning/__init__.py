"""Which statements a replay needs, and which of them compile together."""
