"""The fused ops that nn.MultiheadAttention and nn.TransformerEncoderLayer use for inference."""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.normalization import layer_norm
from hlod.torch._ops.nn.softmax import softmax
from hlod.torch._ops.table import lowers

_KEY_PADDING = 1
"""The type of mask that has a row for each sequence. The others broadcast against the scores."""


@lowers("_native_multi_head_attention")
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    needs_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> tuple[Value, Value]:
    """Any element of the mask but zero hides a key, and a row that is wholly hidden gives NaN."""

    def projected(x: Value, third: int) -> Value:
        weight, bias = (
            p.slice(0, third * width, (third + 1) * width) for p in (in_weight, in_bias)
        )
        return linear(x, weight, bias).reshape([*x.shape[:2], heads, width // heads])

    query, key, value = map(projected, (query, key, value), range(3))
    scores = hlo.dot(query, key, ([3], [3]), ([0, 2], [0, 2])) * (1 / math.sqrt(width // heads))
    if mask is not None:
        if mask_type == _KEY_PADDING and mask.rank == 2:
            mask = mask.broadcast(scores.shape, [0, 3])
        scores = hlo.where(mask.to(torch.bool), -math.inf, scores)
    weights = softmax(scores, 3)
    mixed = hlo.dot(weights, value, ([3], [1]), ([0, 1], [0, 2])).transpose(1, 2)
    y = linear(mixed.reshape([*query.shape[:2], width]), out_weight, out_bias)
    if not needs_weights:
        return y, hlo.full(0, y.dtype, [0])
    return y, weights.mean([1]) if averages_weights else weights


@lowers("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    uses_gelu: bool,
    normalises_first: bool,
    eps: float,
    norm_weight_1: Value,
    norm_bias_1: Value,
    norm_weight_2: Value,
    norm_bias_2: Value,
    up_weight: Value,
    up_bias: Value,
    down_weight: Value,
    down_bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> Value:
    def attend(x: Value) -> Value:
        weights = in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[
            0
        ]

    def feed_forward(x: Value) -> Value:
        x = linear(x, up_weight, up_bias)
        if uses_gelu:
            x = 0.5 * x * (1 + hlo.apply("erf", x * math.sqrt(0.5)))
        return linear(x if uses_gelu else hlo.maximum(x, 0), down_weight, down_bias)

    x = x.widened()
    for branch, weight, bias in [
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ]:
        if normalises_first:
            x += branch(layer_norm(x, [width], weight, bias, eps)[0])
        else:
            x = layer_norm(x + branch(x), [width], weight, bias, eps)[0]
    return x


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    y = hlo.dot(x, weight, ([x.rank - 1], [1]))
    return y if bias is None else y + bias.to(y.dtype)
