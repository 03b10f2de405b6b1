"""Rules for Fourier transforms, convolutions and filters."""

from __future__ import annotations

import functools
from typing import Any

from inspector.meta.numpy import sizes
from inspector.meta.numpy.rows import row
from inspector.meta.numpy.sizes import Shape, along, at_least, ranked, refuse, replaced

_FFT_OPTIONS = "norm overwrite_x workers"
_TRANSFORMS = {"complex": "fft ifft", "half": "rfft ihfft", "whole": "irfft hfft"}


def _transformed(kind: str, a: Shape, n: Any = None, axis: Any = -1) -> Shape:
    """A real signal has `half` a spectrum, from which it comes back `whole`."""
    if n is None:
        n = 2 * (along(a, axis) - 1) if kind == "whole" else along(a, axis)
        if kind == "whole" and n is not sizes.UNKNOWN and n < 1:
            refuse("the libraries differ on a spectrum of one point")
    if kind == "whole" and n == 0:
        refuse("the libraries differ on a signal of no points")
    at_least(n, 1, "a transform needs at least one point")
    return replaced(a, axis, n // 2 + 1 if kind == "half" else n)


def _transformed_all(kind: str, default: Any, a: Shape, s: Any = None, axes: Any = ...) -> Shape:
    axes = default if axes is ... else axes
    if axes is None:
        axes = range(len(a)) if s is None else range(-len(sizes.as_tuple(s)), 0)
    axes = sizes.axes_of(axes, len(a))
    lengths = [None] * len(axes) if s is None else sizes.as_tuple(s)
    for axis, n in zip(axes, lengths, strict=True):
        a = _transformed(
            kind if axis == axes[-1] else "complex", a, along(a, axis) if n == -1 else n, axis
        )
    return a


def _convolved_1d(default: str, a: Shape, v: Shape, mode: Any = None) -> Shape:
    (m,), (n,) = ranked(a or (1,), 1, None), ranked(v or (1,), 1, None)
    longer, shorter = sizes.larger(at_least(m, 1), at_least(n, 1)), sizes.smaller(m, n)
    lengths = {"full": m + n - 1, "same": longer, "valid": longer - shorter + 1}
    return (lengths[mode or default],) if (mode or default) in lengths else refuse("unknown mode")


def _convolved(in1: Shape, in2: Shape, mode: str = "full") -> Shape:
    sizes.require(len(in1) == len(in2), "the numbers of axes differ")
    pairs = list(zip(in1, in2, strict=True))
    if mode != "valid":
        return in1 if mode == "same" else tuple(m + n - 1 for m, n in pairs)
    if not all(m >= n for m, n in pairs):
        pairs = [(n, m) for m, n in pairs]
    return tuple(at_least(m, n, "neither is as large as the other") - n + 1 for m, n in pairs)


def _convolved_by_fft(in1: Shape, in2: Shape, mode: str = "full") -> Shape:
    """It multiplies along axes of size 1, and so keeps the dtype if all are such."""
    if not any(m >= 2 and n >= 2 for m, n in zip(in1, in2, strict=False)):
        refuse("it has no axis to transform")
    try:
        return _convolved(in1, in2, mode)
    except ValueError:
        refuse("it may broadcast")


def _filtered(input: Shape) -> Shape:
    return input


def _resampled(x: Shape, num: Any, axis: int = 0) -> Shape:
    return replaced(x, axis, at_least(num, 1))


def _register_transforms() -> None:
    for kind, names in _TRANSFORMS.items():
        row(
            f"numpy.fft scipy.fft: {names}",
            f"$a #n axis {_FFT_OPTIONS}",
            functools.partial(_transformed, kind),
            extent=2,
        )
        for suffix, axes in (("2", (-2, -1)), ("n", None)):
            row(
                "numpy.fft scipy.fft: "
                + " ".join(n + suffix for n in names.split() if "h" not in n),
                f"$a #s axes {_FFT_OPTIONS}",
                functools.partial(_transformed_all, kind, axes),
                extent=2,
            )
    row("numpy.fft scipy.fft: fftshift ifftshift", "$x axes", lambda x: x)
    row(
        "scipy.fft: dct idct dst idst",
        f"$a type #n axis {_FFT_OPTIONS} orthogonalize",
        functools.partial(_transformed, "complex"),
        extent=2,
    )
    row(
        "scipy.fft: dctn idctn dstn idstn",
        f"$a type #s axes {_FFT_OPTIONS} orthogonalize",
        functools.partial(_transformed_all, "complex", None),
        extent=2,
    )


def _register_signal() -> None:
    row("numpy: convolve", "$a $v mode", functools.partial(_convolved_1d, "full"))
    row("numpy: correlate", "$a $v mode", functools.partial(_convolved_1d, "valid"))
    signal = functools.partial(row, least=1, extent=2)
    signal("scipy.signal: convolve correlate", "$in1 $in2 mode method", _convolved)
    signal("scipy.signal: convolve2d correlate2d", "$in1 $in2 mode boundary fillvalue", _convolved)
    signal("scipy.signal: fftconvolve oaconvolve", "$in1 $in2 mode", _convolved_by_fft)
    signal(
        "scipy.signal: lfilter",
        "$b $a $x axis",
        lambda a, x: x if a and a[0] >= 2 else refuse("it convolves"),
    )
    signal("scipy.signal: detrend", "$data axis type", lambda data: data)
    signal("scipy.signal: medfilt", "$volume kernel_size", lambda volume: volume)
    signal("scipy.signal: resample", "$x #num axis", _resampled)
    signal(
        "scipy.signal: hilbert",
        "$x #N axis",
        lambda x, N=None, axis=-1: _transformed("complex", x, N, axis),  # noqa: N803
    )


def _register_images() -> None:
    edges = "output mode cval"
    filters = {
        "gaussian_filter": f"sigma order {edges} truncate radius axes",
        "gaussian_filter1d": f"sigma axis order {edges} truncate radius",
        "gaussian_laplace gaussian_gradient_magnitude": f"sigma {edges} axes",
        "uniform_filter": f"#size {edges} axes",
        "uniform_filter1d minimum_filter1d maximum_filter1d": f"#size axis {edges}",
        "median_filter minimum_filter maximum_filter": f"#size $footprint {edges} axes",
        "percentile_filter": f"percentile #size $footprint {edges} axes",
        "convolve correlate": f"$weights {edges} axes",
        "convolve1d correlate1d": f"$weights axis {edges}",
        "sobel prewitt": f"axis {edges}",
        "laplace": f"{edges} axes",
        "shift": "shift output order mode cval prefilter",
        "binary_erosion binary_dilation binary_opening binary_closing": "$structure #iterations",
        "binary_fill_holes": "$structure",
        "grey_erosion grey_dilation grey_opening grey_closing": "#size $footprint $structure",
        "distance_transform_edt": "sampling",
    }
    for names, signature in filters.items():
        row(f"scipy.ndimage: {names}", f"$input {signature}", _filtered, least=1)
    row("scipy.ndimage: label", "$input $structure", lambda input: [input, ()], least=1, extent=3)
    row(
        "scipy.ndimage: map_coordinates",
        "$input $coordinates output order mode cval prefilter",
        lambda input, coordinates: (sizes.same(len(input), coordinates[0]), *coordinates[1:])[1:],
        extent=2,
    )


def register_rules() -> None:
    _register_transforms()
    _register_signal()
    _register_images()
