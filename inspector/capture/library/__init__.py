"""Follow frameworks, and other libraries written in JAX, to the calls of JAX that they make."""
