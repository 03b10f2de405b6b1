"""The precision that the user gives up for speed. By default, none."""

from __future__ import annotations

from typing import NamedTuple


class Speed(NamedTuple):
    narrow: bool = False
    """NumPy's 64-bit floats are computed in 32 bits. Results keep NumPy's dtypes."""
    fast: bool = False
    """NumPy's float32 products use the device's quickest precision, such as TF32 or bfloat16."""


EXACT = Speed()
