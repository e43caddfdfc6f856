"""What this package's rules share. A matrix is an array's last two dimensions, after a batch."""

from collections.abc import Sequence

import numpy as np
import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value


def product(x: Value, y: Value, summed: Sequence[int] = (-1, -2), batch: int = 0) -> Value:
    """Sums over one dimension of each. Their first `batch` dimensions are the same."""
    if x.dtype != y.dtype:
        raise hlo.Unsupported("its operands differ in type")
    return hlo.dot(x, y, ([x.axis(summed[0])], [y.axis(summed[1])]), (range(batch), range(batch)))


def matmul(x: Value, y: Value) -> Value:
    return product(x, y, batch=x.rank - 2)


def adjoint(a: Value) -> Value:
    return a.transpose().conj()


def is_diagonal(shape: Sequence[int]) -> Value:
    return hlo.iota(shape, -2, torch.int32).eq(hlo.iota(shape, -1, torch.int32))


def identity(shape: Sequence[int], dtype: torch.dtype) -> Value:
    return is_diagonal(shape).to(dtype)


def triangle(a: Value, upper: bool) -> Value:
    row, column = hlo.iota(a.shape, -2, torch.int32), hlo.iota(a.shape, -1, torch.int32)
    return hlo.where(row <= column if upper else row >= column, a, 0)


def diagonal(square: Value) -> Value:
    *batch, n, _ = square.shape
    return square.reshape([*batch, n * n]).slice(-1, 0, n * n, n + 1)


def each_matrix(x: Value, like: Value) -> Value:
    """Gives an array with one number for each matrix the rank of `like`, so that it broadcasts."""
    return x.reshape(x.shape + (1,) * (like.rank - x.rank))


def common_batch(*matrices: Value) -> list[Value]:
    batch = np.broadcast_shapes(*(a.shape[:-2] for a in matrices))
    return [a.expand(batch + a.shape[-2:]) for a in matrices]


def absent(dtype: torch.dtype) -> Value:
    """What PyTorch returns for a result that was not asked for."""
    return hlo.full(0, dtype, [0])
