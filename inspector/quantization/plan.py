"""What is done at each site, for a program at any of its sizes."""

from __future__ import annotations

from collections.abc import Collection

from inspector.errors import QuantizationError
from inspector.ir.program import StatementIR
from inspector.quantization import products, rewriting, survey
from inspector.quantization.config import QuantConfig, resolve
from inspector.quantization.rounding import Scheme
from inspector.quantization.sites import Sites


class Plan:
    """`data` has the ids of the inputs that the calibration batches change."""

    def __init__(self, ir: StatementIR, config: QuantConfig, data: Collection[int]) -> None:
        self._data = data
        self.found = survey.find(ir, data)
        self.sites = Sites(self.found)
        self._check_for_sites(config)
        for site, own in zip(self.sites.all, resolve(config, self.sites.all), strict=True):
            chosen = ((getattr(own, o.role), o.role) for o in site.product.operands)
            left, right = (factory and Scheme(factory, role, site.name) for factory, role in chosen)
            site.schemes = left, right
            for side, rounding in site.roundings():
                rounding.check(site.product.operands[side].meta)
        self.quantized = [site for site in self.sites.all if any(site.schemes)]

    def _check_for_sites(self, config: QuantConfig) -> None:
        name, left = self.found.ir.name, self.found.left.items()
        if not self.sites.all:
            reasons = "".join(f" {statement._where()} is left: {why}." for why, statement in left)
            raise QuantizationError(
                f"{name} has no matmul, einsum or convolution of floats to quantize.{reasons}"
            )
        roles = {o.role for product in self.found.products for o in product.operands}
        if config.weight and not config.activation and "weight" not in roles:
            raise QuantizationError(
                f"The config is for weights alone, and no product in {name} is known to have one. "
                "Name the weights with `%%trace --params NAMES`, or give `activation` a quanter."
            )

    def locate(self, ir: StatementIR) -> tuple[products.Found, rewriting.Placed]:
        found = self.found if ir is self.found.ir else survey.find(ir, self._data)
        placed = self.sites.place(found)
        for product in found.products if found is not self.found else ():
            for side, rounding in placed[product].sites[0].roundings(product):
                rounding.check(product.operands[side].meta)
        return found, placed

    def rewrite(self, ir: StatementIR) -> StatementIR:
        return rewriting.rewrite(*self.locate(ir))

    def show(self, ir: StatementIR) -> StatementIR:
        """For sizes that may be symbolic. The result is only to look at."""
        marks = rewriting.marks_of(self.locate(self.found.ir)[1])
        return rewriting.show(ir, self.found.ir, marks)
