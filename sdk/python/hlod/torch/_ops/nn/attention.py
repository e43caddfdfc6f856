"""Scaled dot-product attention, as the custom calls that compiler/ir/attention.h defines.

PyTorch's arrays are [batch, head, position, ...]. The calls' are [batch, position, key head, query
head within that one's group, ...], which is how a model usually has them in memory.
"""

import math
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers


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
    y, log_total = _forward(_operands(query, key, value, attn_mask, scale), is_causal)
    return _by_head(y), _by_head(log_total)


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
    operands = _operands(query, key, value, attn_mask, scale)
    grad, y, log_total = (_by_position(x, key) for x in (grad, y, log_total))
    if log_total.dtype != hlo.opmath(query.dtype):
        # PyTorch 2.9 traces the logarithm as f32, which is too coarse for f64.
        _, log_total = _forward(operands, is_causal)
    along = (grad.widened() * y.widened()).sum([4])
    shapes = [x.shape for x in operands[:3]]
    for_query, *others = _call(
        "hlod.AttentionBackward", [*operands, grad, log_total, along], shapes, is_causal
    )
    return [_by_head(for_query), *(x.transpose(1, 2) for x in others)]


def _forward(operands: Sequence[Value], is_causal: bool) -> tuple[Value, Value]:
    rows, width = operands[0].shape[:4], operands[2].shape[3]
    y, peak, total = _call("hlod.Attention", operands, [(*rows, width), rows, rows], is_causal)
    return y, hlo.where(total.eq(0), 0, peak + hlo.apply("log", total))


def _operands(
    query: Value, key: Value, value: Value, mask: Value | None, scale: float | None
) -> list[Value]:
    """PyTorch adds its mask to the scores, so that is the calls' bias."""
    dtype, scores = hlo.opmath(query.dtype), (*query.shape[:3], key.shape[2])
    zero = hlo.full(0, dtype)
    return [
        _by_position(query, key),
        key.transpose(1, 2),
        value.transpose(1, 2),
        hlo.full(1 / math.sqrt(query.shape[3]) if scale is None else scale, dtype),
        _by_position((zero if mask is None else mask).expand(scores), key),
        _by_position(hlo.full(True, torch.bool, scores), key),
        zero,
    ]


def _call(
    target: str, operands: Sequence[Value], shapes: Sequence[Sequence[int]], is_causal: bool
) -> list[Value]:
    return hlo.instructions(
        "custom-call",
        [(operands[3].dtype, shape) for shape in shapes],
        *operands,
        custom_call_target=f'"{target}"',
        backend_config=f'"{is_causal:d},1"',
    )


def _by_position(x: Value, key: Value) -> Value:
    batch, heads, length, *rest = x.shape
    return x.transpose(1, 2).reshape([batch, length, key.shape[1], heads // key.shape[1], *rest])


def _by_head(x: Value) -> Value:
    batch, length, heads, group, *rest = x.shape
    return x.reshape([batch, length, heads * group, *rest]).transpose(1, 2)
