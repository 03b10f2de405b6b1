"""Counts and sizes, short enough for a node: `6.7B`, `26.9 GB`, `B*T × 98 kB + 2 MB`."""

from __future__ import annotations

from fractions import Fraction

from inspector.ir.dimensions import Polynomial


def count(amount: int | str) -> str:
    return amount if isinstance(amount, str) else _scaled(amount, ("", "K", "M", "B", "T"))


def memory(amount: int | str) -> str:
    """A formula has its terms of the highest degree first, each with its own unit."""
    terms = sorted(Polynomial.of(amount).terms.items(), key=lambda t: (-len(t[0]), t[0]))
    text = ""
    for factors, scale in terms:
        size = _scaled(abs(float(scale)), (" bytes", " kB", " MB", " GB", " TB", " PB"))
        variable = f"{Polynomial({factors: Fraction(1)})} × " if factors else ""
        text += f" {'-' if scale < 0 else '+'} {variable}{'1 byte' if size == '1 bytes' else size}"
    return text.removeprefix(" + ").strip() or "0 bytes"


def _scaled(value: float, units: tuple[str, ...]) -> str:
    power = 0
    while round(value, 1) >= 1000 and power + 1 < len(units):
        value, power = value / 1000, power + 1
    return f"{value:.1f}".removesuffix(".0") + units[power]
