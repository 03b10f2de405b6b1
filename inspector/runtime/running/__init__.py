"""Computing a plan's parts, compiled or with the original libraries."""
