"""What is in a statement's arrays."""
