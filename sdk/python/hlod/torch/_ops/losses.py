"""Losses that pick a class. The elementwise ones decompose."""

from typing import NamedTuple

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

NONE, MEAN, SUM = range(3)
"""PyTorch's numbers for the reductions."""


class _Targets(NamedTuple):
    """Each array has the shape of the scores, less the dimension of classes."""

    dim: int
    classes: Value
    counts: Value
    """Whether the target is not the one to ignore."""
    weights: Value


def _targets(x: Value, target: Value, weight: Value | None, ignored: int) -> _Targets:
    dim = min(x.rank - 1, 1)
    classes = target.to(torch.int64).reshape(x.shape[:dim] + x.shape[dim + 1 :])
    weights = hlo.gather(weight.reshape([-1]), [classes], [0]) if weight is not None else 1
    weights = hlo.full(weights, hlo.opmath(x.dtype), classes.shape)
    return _Targets(dim, classes, classes.ne(ignored), weights)


def _check_classes(is_valid: Value, count: int, error: type[Exception]) -> None:
    hlo.check(is_valid, error, f"a target is out of bounds for {count} classes")


def _scores_of(x: Value, dim: int, classes: Value) -> Value:
    indices = [hlo.iota(classes.shape, d) for d in range(classes.rank)]
    indices.insert(dim, classes)
    return hlo.gather(x, indices, range(x.rank)).widened()


@lowers("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(
    x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> list[Value]:
    dim, classes, counts, weights = _targets(x, target, weight, ignored)
    _check_classes(~counts | (classes >= 0) & (classes < x.shape[dim]), x.shape[dim], IndexError)
    losses = hlo.where(counts, -_scores_of(x, dim, classes) * weights, 0)
    if reduction == NONE and x.rank > 1:
        return [losses, hlo.full(0, x.dtype)]
    every = range(losses.rank)
    loss, total_weight = losses.sum(every), hlo.where(counts, weights, 0).sum(every)
    return [loss / total_weight if reduction == MEAN else loss, total_weight]


@lowers("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(
    gradient: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total_weight: Value,
) -> Value:
    """A comparison, unlike a scatter, fuses into the backward pass of the softmax before it."""
    dim, classes, counts, weights = _targets(x, target, weight, ignored)
    gradient = gradient.widened().reshape(classes.shape if reduction == NONE else [])
    if reduction == MEAN:
        gradient = gradient / total_weight.widened()
    chosen = hlo.where(counts, classes, -1).to(torch.int32).unsqueeze(dim)
    is_target = hlo.iota(x.shape, dim, torch.int32).eq(chosen)
    return hlo.where(is_target, (-gradient * weights).unsqueeze(dim), 0)
