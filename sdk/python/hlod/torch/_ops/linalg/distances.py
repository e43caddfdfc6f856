"""The p-norm distances between rows."""

import math
from collections.abc import Callable

import numpy as np
import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

_MOST_DIFFERENCES = 2**24
"""From level 1 on, differences fuse into the reduction that uses them. Level eager stores them."""


@lowers("_cdist_forward")
def cdist(x: Value, y: Value, p: float) -> Value:
    def norm(differences: Value) -> Value:
        if p == math.inf:  # Here, unlike in pdist, PyTorch's maximum passes over a NaN.
            differences = hlo.where(differences.eq(differences), differences, 0)
        return _norm(differences, p)

    return _reduce_differences(norm, y.shape[-2], x, y)


@lowers("_cdist_backward")
def cdist_backward(gradient: Value, x: Value, y: Value, p: float, distances: Value) -> Value:
    if gradient.size == 0 or x.size == 0:
        return hlo.full(0, x.dtype, x.shape)
    if p == 0:
        return hlo.full(0, x.dtype, [*gradient.shape[:-1], x.shape[-1]])

    def pull_back(differences: Value, gradient: Value, distances: Value) -> Value:
        gradient, distances = gradient.unsqueeze(-1), distances.unsqueeze(-1)
        signs = hlo.apply("sign", differences)
        if p == 1:
            terms = signs * gradient
        elif p == 2:
            terms = differences * hlo.where(distances.eq(0), 0, gradient / distances)
        elif p == math.inf:
            terms = hlo.where(abs(differences).eq(distances), signs * gradient, 0)
        else:
            slopes = signs * (abs(differences) / distances) ** (p - 1)
            terms = hlo.where(differences.eq(0) | distances.eq(0), 0, slopes * gradient)
        return terms.sum([-2])

    return _reduce_differences(pull_back, x.shape[-1], x, y, gradient, distances)


@lowers("_pdist_forward")
def pdist(x: Value, p: float) -> Value:
    """The result is the part of the square table that is above its diagonal, row by row."""
    n = x.shape[0]
    place = hlo.iota([n * (n - 1) // 2], 0)
    # Counted from the end, the rows have 1, 2, 3... pairs, so a square root finds a pair's row.
    root = hlo.apply("sqrt", (8 * (place.size - 1 - place) + 1).to(torch.float64))
    row = n - 2 - ((root - 1) * 0.5).to(torch.int64)
    column = place - _place(row, 0, n)
    square = _reduce_differences(lambda differences: _norm(differences, p), n, x, x)
    return hlo.gather(square, [row, column], [0, 1])


@lowers("_pdist_backward")
def pdist_backward(gradient: Value, x: Value, p: float, distances: Value) -> Value:
    n = x.shape[0]
    row, column = hlo.iota([n, n], 0), hlo.iota([n, n], 1)
    place = _place(hlo.minimum(row, column), hlo.maximum(row, column), n)

    def square(pairs: Value) -> Value:
        return hlo.where(row.eq(column), 0, hlo.gather(pairs, [place], [0]))

    return cdist_backward(square(gradient), x, x, p, square(distances))


def _place(row: Value, column: hlo.Operand, n: int) -> Value:
    """Where pdist puts the distance between two rows of n, of which `row` is the earlier."""
    return row * (2 * n - 3 - row) / 2 + column - 1


def _reduce_differences(
    reduce: Callable[..., Value], columns: int, x: Value, y: Value, *tables: Value
) -> Value:
    """Gives a row of `columns` for each row of x, working on a block of those at a time.

    `reduce` takes the differences between the block's rows and y's, and its rows of the tables.
    """
    if x.dtype not in (torch.float32, torch.float64):
        raise hlo.Unsupported(f"a CPU has no distances in {x.dtype}")

    def reduce_block(y: Value, x: Value, *tables: Value) -> Value:
        return reduce(x.unsqueeze(-2) - y.unsqueeze(-3), *tables)

    def step(index: Value, result: Value, y: Value, *blocked: Value) -> list[Value]:
        made = reduce_block(y, *(hlo.dynamic_select(each, -3, index) for each in blocked))
        return [hlo.dynamic_update(result, -3, index, made)]

    batch, rows = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2]
    steps = min(math.ceil(math.prod([*batch, rows, *y.shape[-2:]]) / _MOST_DIFFERENCES), rows)
    if steps <= 1:
        return reduce_block(y, x, *tables)
    block = math.ceil(rows / steps)
    steps = math.ceil(rows / block)
    blocked = [
        each.pad({-2: (0, steps * block - rows)}).reshape([*each.shape[:-2], steps, block, -1])
        for each in (x, *tables)
    ]
    zeros = hlo.full(0, x.dtype, [*batch, steps, block, columns])
    (result,) = hlo.loop(steps, step, [zeros], [y, *blocked])
    return result.reshape([*batch, steps * block, columns]).slice(-2, 0, rows)


def _norm(differences: Value, p: float) -> Value:
    sizes = abs(differences)
    if p == 0:
        return hlo.minimum(hlo.apply("ceil", sizes), 1).sum([-1])
    if p == 1:
        return sizes.sum([-1])
    if p == 2:
        return hlo.apply("sqrt", (differences * differences).sum([-1]))
    if p == math.inf:
        return hlo.maximum(sizes.max([-1]), 0)
    return (sizes**p).sum([-1]) ** (1 / p)
