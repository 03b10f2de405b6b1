"""What does int8 do to a model, and where? `Trace.quantize` takes a `QuantConfig` made here."""

from inspector.quantization.base import Quanter
from inspector.quantization.builtin import FP8, MSE, AbsMax, MinMax, MovingAverage, Percentile
from inspector.quantization.config import QuantConfig
from inspector.quantization.factories import quanter

__all__ = [
    "FP8",
    "MSE",
    "AbsMax",
    "MinMax",
    "MovingAverage",
    "Percentile",
    "QuantConfig",
    "Quanter",
    "quanter",
]
