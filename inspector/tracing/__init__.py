"""The `Trace` that users hold, its options, and the history of recent traces."""
