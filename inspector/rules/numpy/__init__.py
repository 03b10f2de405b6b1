"""How JAX computes NumPy's and SciPy's functions: one table of rows for each topic."""

from inspector.rules.numpy import (
    elementwise,
    layout,
    linalg,
    makers,
    ordering,
    products,
    python,
    reductions,
    selections,
    signals,
    special,
    ufunc_methods,
    ufuncs,
)


def register_rules() -> None:
    for table in (
        elementwise, layout, linalg, makers, ordering, products, python,
        reductions, selections, signals, special, ufunc_methods, ufuncs,
    ):  # fmt: skip
        table.register_rules()
