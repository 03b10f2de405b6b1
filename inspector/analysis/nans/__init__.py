"""Where a NaN or an infinity starts, and whether it reaches an output."""

from inspector.analysis.nans.report import Finding, NanReport
from inspector.analysis.nans.verdict import find_nans

__all__ = ["Finding", "NanReport", "find_nans"]
