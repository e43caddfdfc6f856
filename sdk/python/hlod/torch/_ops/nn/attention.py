"""Scaled dot-product attention, as product, softmax and product.

The compiler makes those one pipeline over the heads, if the scores of one head fit in cache. A very
long sequence takes its queries a block at a time, in a loop, so that its memory stays linear.

Arrays here have five dimensions: batch, key head, query head within that one's group, position,
and feature or key. Narrow floats are rounded before each product, where PyTorch rounds them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.nn.softmax import exp, masked_exponentials, safe_reciprocal, safe_softmax
from hlod.torch._ops.table import lowers

_BLOCK_SCORES, _BLOCK_ROWS = 2**24, 256
"""A block may have this many scores in all its heads, or else this many rows in each."""
_FEW_ROWS = 32
"""A product of so few rows spends its time reading the keys."""
_KEY_HEADS = ([0, 1], [0, 1])

_Results = tuple[list[Value], list[Value]]
"""Arrays with a row for each query, and arrays that are sums over the queries."""


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None,
    scale: float | None,
) -> tuple[Value, Value]:
    """The second result is the logarithm of each row's sum, from which the weights follow."""
    if dropout:
        raise hlo.Unsupported("this kernel has no dropout")
    score = partial(_scores, is_causal, _scale(query, scale))

    def block(first: Operand, key: Value, value: Value, query: Value, *mask: Value) -> _Results:
        powers, total, peak = masked_exponentials(score(first, query, key, *mask), [4])
        y = _product(powers.to(query.dtype).widened() * safe_reciprocal(total), value, 2)
        return [y, hlo.where(total.eq(0), 0, peak + hlo.apply("log", total))], []

    rows = query.shape[:3]
    by_query = _grouped(key, query, attn_mask)
    (y, log_total), _ = _by_blocks(block, key, value, by_query, [value.shape[3], 1], [])
    return y.reshape([*rows, value.shape[3]]), log_total.reshape(rows)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    y: Value,
    log_total: Value,
    _dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None,
    scale: float | None,
) -> list[Value]:
    factor = _scale(query, scale)

    def block(first: Operand, key: Value, value: Value, *by_query: Value) -> _Results:
        query, grad, along_y, log_total, *mask = by_query
        scores = _scores(is_causal, factor, first, query, key, *mask)
        if log_total.dtype == scores.dtype:
            weights = exp(scores - log_total)
        else:  # PyTorch 2.9 traces the logarithm as f32, which is too coarse for f64.
            weights = safe_softmax(scores, 4, dtype=scores.dtype)
        for_scores = (weights * (_product(grad, value, 3) - along_y)).to(query.dtype)
        for_key, for_value = (
            hlo.dot(x, y, summed=([2, 3], [2, 3]), batch=_KEY_HEADS)
            for x, y in [(for_scores, query), (weights.to(query.dtype), grad)]
        )
        return [_product(for_scores, key, 2) * factor], [for_key * factor, for_value]

    along_y = (grad.widened() * y.widened()).sum([3], keepdim=True)
    by_query = _grouped(key, query, grad, along_y, log_total.unsqueeze(3), attn_mask)
    (for_query,), sums = _by_blocks(block, key, value, by_query, [query.shape[3]], [key, value])
    return [for_query.reshape(query.shape), *sums]


def _scores(
    is_causal: bool, scale: float, first: Operand, query: Value, key: Value, *masks: Value
) -> Value:
    """`first` is the position of the first of these queries."""
    scores = _product(query, key, 3) * scale
    if is_causal:
        row, column = (hlo.iota(scores.shape, dim, torch.int32) for dim in (3, 4))
        scores = hlo.where(column <= row + first, scores, -math.inf)
    return sum((mask.to(scores.dtype) for mask in masks), start=scores)


def _product(x: Value, shared: Value, dim: int) -> Value:
    """Multiplies each query head by its group's keys or values, and never copies those."""
    if x.shape[3] <= _FEW_ROWS:
        return hlo.dot(x, shared, ([4], [dim]), _KEY_HEADS)
    # With a product for each query head, the pipeline has more and smaller parts.
    repeated = shared.widened().unsqueeze(2).expand([*x.shape[:3], *shared.shape[2:]])
    return hlo.dot(x, repeated, ([4], [dim + 1]), ([0, 1, 2], [0, 1, 2]))


def _by_blocks(
    block: Callable[..., _Results],
    key: Value,
    value: Value,
    by_query: Sequence[Value],
    widths: Sequence[int],
    summed_like: Sequence[Value],
) -> _Results:
    """Applies `block` to all queries. The last two arguments give the shapes of its results."""
    *heads, length, _ = by_query[0].shape
    scores_per_row = max(math.prod(heads) * key.shape[2], 1)
    count = -(-length // max(_BLOCK_SCORES // scores_per_row, _BLOCK_ROWS))
    if count <= 1:
        return block(0, key, value, *by_query)
    rows, dtype = -(-length // count), hlo.opmath(key.dtype)

    def cut(x: Value) -> Value:
        if x.shape[3] == 1:  # A mask may be the same for every query.
            return x.unsqueeze(3)
        padded = x.pad({3: (0, count * rows - length)})
        return padded.reshape([*x.shape[:3], count, rows, x.shape[4]])

    def step(index: Value, *arrays: Value) -> list[Value]:
        wholes, rest = arrays[: len(widths)], arrays[len(widths) :]
        totals, (key, value, *blocks) = rest[: len(summed_like)], rest[len(summed_like) :]
        chosen = [hlo.dynamic_select(x, 3, index) for x in blocks]
        parts, terms = block(index * rows, key, value, *chosen)
        updated = [hlo.dynamic_update(x, 3, index, y) for x, y in zip(wholes, parts, strict=True)]
        return [*updated, *map(Value.__add__, totals, terms)]

    shapes = [[*heads, count, rows, width] for width in widths] + [x.shape for x in summed_like]
    zeros = [hlo.full(0, dtype, shape) for shape in shapes]
    results = hlo.loop(count, step, zeros, [key.widened(), value.widened(), *map(cut, by_query)])
    joined = [x.reshape([*heads, count * rows, x.shape[5]]) for x in results[: len(widths)]]
    return [x.slice(3, 0, length) for x in joined], results[len(widths) :]


def _grouped(key: Value, *arrays: Value | None) -> list[Value]:
    """Splits the heads of each array that is given. A mask may have one head, or no such axis."""

    def grouped(x: Value) -> Value:
        batch, heads, *rest = (1, 1, *x.shape)[-4:]
        groups = min(heads, key.shape[1])
        return x.reshape([batch, groups, heads // groups, *rest])

    return [grouped(x) for x in arrays if x is not None]


def _scale(query: Value, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale
