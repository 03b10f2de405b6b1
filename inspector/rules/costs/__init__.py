"""How much arithmetic an operation does."""
