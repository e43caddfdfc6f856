"""Scaled dot-product attention, as product, softmax and product. The compiler makes those one
pipeline over the heads, so the scores of only a few heads exist at a time.

Query heads that share a key head become more rows of one product, which copies no key.
"""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.softmax import exp, masked_exponentials
from hlod.torch._ops.table import lowers

_HEADS = ([0, 1], [0, 1])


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
    scores = _scores(query, key, is_causal, attn_mask, scale)
    powers, total, peak = masked_exponentials(scores, [4])
    y = hlo.dot(powers, value, ([4], [2]), _HEADS) * (1 / total)
    rows = query.shape[:3]
    return y.reshape([*rows, value.shape[3]]), (peak + hlo.apply("log", total)).reshape(rows)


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
) -> tuple[Value, Value, Value]:
    grad, y, log_total = (_grouped(x, key).widened() for x in (grad, y, log_total.unsqueeze(3)))
    weights = exp(_scores(query, key, is_causal, attn_mask, scale) - log_total)
    for_weights = hlo.dot(grad, value, ([4], [3]), _HEADS)
    for_scores = weights * (for_weights - (grad * y).sum([4], keepdim=True)) * _scale(query, scale)
    over_queries = ([2, 3], [2, 3])
    return (
        hlo.dot(for_scores, key, ([4], [2]), _HEADS).reshape(query.shape),
        hlo.dot(for_scores, _grouped(query, key), over_queries, _HEADS),
        hlo.dot(weights, grad, over_queries, _HEADS),
    )


def _scores(
    query: Value, key: Value, is_causal: bool, mask: Value | None, scale: float | None
) -> Value:
    """The dimensions are batch, key head, query head within its group, query and key."""
    scores = hlo.dot(_grouped(query, key), key, ([4], [3]), _HEADS) * _scale(query, scale)
    if is_causal:
        row, column = (hlo.iota(scores.shape, dim, torch.int32) for dim in (3, 4))
        scores = hlo.where(column <= row, scores, -math.inf)
    if mask is not None:
        has_heads = mask.rank > 2 and mask.shape[1] > 1
        scores += (_grouped(mask, key) if has_heads else mask.unsqueeze(-3)).to(scores.dtype)
    return scores


def _grouped(x: Value, key: Value) -> Value:
    batch, heads, *rest = x.shape
    return x.reshape([batch, key.shape[1], heads // key.shape[1], *rest])


def _scale(query: Value, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale
