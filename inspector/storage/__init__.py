"""The trace file. docs/file-format.md describes it, and every release must read version 1."""
