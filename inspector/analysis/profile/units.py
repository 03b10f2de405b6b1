"""Figures as short text: `12.3 ms`, `1.2 GFLOP`, `98 kB`."""

from __future__ import annotations

from inspector.ir.dimensions import Size


def seconds(value: float) -> str:
    return _scaled(value * 1e9, (" ns", " µs", " ms", " s"))


def flops(amount: Size) -> str:
    return _amount(amount, (" FLOP", " kFLOP", " MFLOP", " GFLOP", " TFLOP", " PFLOP"))


def memory(amount: Size) -> str:
    return _amount(amount, (" bytes", " kB", " MB", " GB", " TB", " PB"))


def count(amount: Size) -> str:
    return f"{amount:,}" if isinstance(amount, int) else str(amount)


def share(part: float, whole: float) -> str:
    return f"{part / (whole or 1):.0%}"


def _amount(amount: Size, units: tuple[str, ...]) -> str:
    if amount is None:
        return "?"
    return amount + units[0] if isinstance(amount, str) else _scaled(amount, units)


def _scaled(value: float, units: tuple[str, ...]) -> str:
    power = 0
    while round(value) >= 1000 and power + 1 < len(units):
        value, power = value / 1000, power + 1
    return (f"{value:.3g}" if round(value) < 1000 else f"{value:,.0f}") + units[power]
