"""Convolutions. Each gradient of a convolution is another convolution."""

from collections.abc import Sequence

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.windows import Ints, Window, windows
from hlod.torch._ops.table import lowers


@lowers("convolution", "_convolution")
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    x, weight = x.widened(), weight.widened()
    along = windows(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    if transposed:
        lengths = [
            (x.shape[2 + d] - 1) * w.stride
            + w.span
            - 2 * w.padding
            + output_padding[d % len(output_padding)]
            for d, w in enumerate(along)
        ]
        y = _transposed(x, weight, along, groups, lengths)
    else:
        counts = [w.count(n) for w, n in zip(along, x.shape[2:], strict=True)]
        y = _direct(x, weight, along, groups, counts)
    return y if bias is None else y + bias.to(y.dtype).broadcast(y.shape, [1])


@lowers("convolution_backward")
def convolution_backward(
    grad: Value,
    x: Value,
    weight: Value,
    _bias_shape: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    _output_padding: Ints,
    groups: int,
) -> tuple[Value, Value, Value]:
    grad, x, weight = grad.widened(), x.widened().conj(), weight.widened().conj()
    along = windows(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    adjoint = _direct if transposed else _transposed
    image, response = (grad, x) if transposed else (x, grad)
    return (
        adjoint(grad, weight, along, groups, x.shape[2:]),
        _weight_gradient(image, response, along, groups),
        grad.sum([0, *range(2, grad.rank)]),
    )


def _direct(x: Value, weight: Value, along: Sequence[Window], groups: int, counts: Ints) -> Value:
    return hlo.convolution(
        x,
        weight,
        strides=[w.stride for w in along],
        padding=[*map(Window.margins, along, x.shape[2:], counts)],
        dilation=[w.dilation for w in along],
        feature_groups=groups,
    )


def _transposed(
    x: Value, weight: Value, along: Sequence[Window], groups: int, lengths: Ints
) -> Value:
    inputs, outputs, *space = weight.shape
    by_group = weight.reshape([groups, inputs // groups, outputs, *space]).transpose(1, 2)
    return hlo.convolution(
        x,
        by_group.reshape([groups * outputs, inputs // groups, *space]).flip(range(2, x.rank)),
        strides=[1] * len(along),
        padding=[*map(Window.transposed_margins, along, lengths, x.shape[2:])],
        dilation=[w.dilation for w in along],
        input_dilation=[w.stride for w in along],
        feature_groups=groups,
    )


def _weight_gradient(image: Value, response: Value, along: Sequence[Window], groups: int) -> Value:
    """The response slides over the image as a kernel, and the batch is summed as features are."""
    return hlo.convolution(
        image,
        response,
        strides=[w.dilation for w in along],
        padding=[*map(Window.margins, along, image.shape[2:], response.shape[2:])],
        dilation=[w.stride for w in along],
        batch_groups=groups,
        labels=("fb", "io", "fb"),
    )
