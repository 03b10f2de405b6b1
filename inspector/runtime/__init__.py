"""Replay: from an IR and its inputs to compiled parts and host calls."""
