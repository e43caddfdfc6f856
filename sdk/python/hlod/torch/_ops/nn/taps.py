"""Resamples one dimension at a time. Each result is a weighted sum of a few neighbouring inputs."""

from typing import NamedTuple

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value


class Taps(NamedTuple):
    """Each array has a row for every result, and as many columns as the longest row needs."""

    indices: Value
    weights: Value
    is_used: Value
    """A weight of zero would not do for the rest of a row, where the input might be NaN."""

    def apply(self, x: Value, dim: int) -> Value:
        picked = hlo.gather(x, [self.indices], [dim], at=dim)
        return self._weighted(picked, dim).sum([dim + 1])

    def apply_transposed(self, grad: Value, dim: int, length: int) -> Value:
        # With the dimension first, each update is one long row.
        grad = grad.movedim(dim, 0)
        terms = self._weighted(grad.unsqueeze(1).expand(self.indices.shape + grad.shape[1:]), 0)
        zeros = hlo.full(0, grad.dtype, [length, *grad.shape[1:]])
        return hlo.scatter(zeros, [self.indices], [0], terms, Value.__add__).movedim(0, dim)

    def apply_to_bytes(self, x: Value, dim: int) -> Value:
        """PyTorch rounds the weights to 16 bits, with as many after the point as fit, up to 22."""
        shifts = hlo.iota([22], 0, torch.int32) + 1
        weights = self.weights.to(torch.float64)
        fits = weights.max([0, 1]) * _power_of_two(shifts).to(torch.float64) + 0.5 < 2**15
        bits = fits.to(torch.int32).sum([0])
        scaled = weights * _power_of_two(bits).to(torch.float64)
        fixed = self._replace(weights=hlo.apply("round-nearest-afz", scaled))
        total = fixed.apply(x.to(torch.int32), dim) + _power_of_two(bits - 1)
        rounded = hlo.apply("shift-right-arithmetic", total, bits)
        return hlo.apply("clamp", 0, rounded, 255).to(torch.uint8)

    def _weighted(self, picked: Value, dim: int) -> Value:
        weights, is_used = (
            table.broadcast(picked.shape, [dim, dim + 1])
            for table in (self.weights.to(picked.dtype), self.is_used)
        )
        return hlo.where(is_used, picked * weights, 0)


def normalised(indices: Value, weights: Value, is_used: Value) -> Taps:
    weights = hlo.where(is_used, weights, 0)
    total = weights.sum([1], keepdim=True)
    return Taps(indices, weights / hlo.where(total.eq(0), 1, total), is_used)


def cubic(distance: Value, a: float) -> Value:
    """Keys's cubic convolution kernel, at a distance of up to 2. Its slope at 1 is `a`."""
    d = abs(distance)
    return hlo.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)


def _power_of_two(exponent: Value) -> Value:
    return hlo.apply("shift-left", 1, exponent)
