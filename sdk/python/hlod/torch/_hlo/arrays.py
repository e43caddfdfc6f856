"""HLO's ops on whole arrays. Each function works out the shape of its result."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from hlod.torch._hlo.structure import ArrayType, computation, instructions
from hlod.torch._hlo.value import Dims, Operand, Value, full, make

Padding = Sequence[tuple[int, int]]
Combiner = Callable[..., Any]
"""It takes one scalar of each operand and then another of each, and returns one of each."""


def iota(shape: Dims, dim: int, dtype: torch.dtype = torch.int64) -> Value:
    return make(dtype, shape, "iota", [], iota_dimension=dim % len(shape))


def concat(parts: Sequence[Value], dim: int) -> Value:
    first, dim = parts[0], parts[0].axis(dim)
    shape = [*first.shape[:dim], sum(x.shape[dim] for x in parts), *first.shape[dim + 1 :]]
    return make(first.dtype, shape, "concatenate", parts, dimensions=[dim]) if parts[1:] else first


def dot(
    x: Value, y: Value, summed: tuple[Dims, Dims], batch: tuple[Dims, Dims] = ((), ())
) -> Value:
    """The result has the batch dimensions, then the rest of x's, then the rest of y's.

    Narrow floats are summed in f32, which is then the result's type.
    """
    x, y = x.widened(), y.widened()
    shape = [x.shape[d] for d in batch[0]]
    for side, operand in enumerate((x, y)):
        shape += _without(operand.shape, [*summed[side], *batch[side]])
    return make(
        x.dtype,
        shape,
        "dot",
        [x, y],
        lhs_batch_dims=batch[0],
        lhs_contracting_dims=summed[0],
        rhs_batch_dims=batch[1],
        rhs_contracting_dims=summed[1],
    )


def convolution(
    x: Value,
    kernel: Value,
    *,
    strides: Dims,
    padding: Padding,
    dilation: Dims,
    input_dilation: Dims | None = None,
    feature_groups: int = 1,
    batch_groups: int = 1,
    labels: tuple[str, str, str] = ("bf", "oi", "bf"),
) -> Value:
    """The labels name the first two dimensions of x, the kernel and the result. Space follows."""
    sizes, window = _window(
        x.shape[2:], kernel.shape[2:], strides, padding, dilation, input_dilation
    )
    leading = {
        "b": x.shape[labels[0].index("b")] // batch_groups,
        "f": kernel.shape[labels[1].index("o")],
    }
    space = "".join(map(str, range(len(sizes))))
    return make(
        x.dtype,
        [*(leading[label] for label in labels[2]), *sizes],
        "convolution",
        [x, kernel],
        window=window,
        dim_labels=f"{labels[0]}{space}_{labels[1]}{space}->{labels[2]}{space}",
        feature_group_count=feature_groups,
        batch_group_count=batch_groups,
    )


def reduce(
    operands: Sequence[Value],
    identities: Sequence[Operand],
    dims: Dims,
    combine: Combiner,
    keepdim: bool = False,
) -> list[Value]:
    whole, dims = operands[0].shape, sorted(map(operands[0].axis, dims))
    if not dims:
        return list(operands)
    results = _fold("reduce", _without(whole, dims), operands, identities, combine, dimensions=dims)
    kept = [1 if d in dims else size for d, size in enumerate(whole)]
    return [x.reshape(kept) for x in results] if keepdim else results


def reduce_window(
    operands: Sequence[Value],
    identities: Sequence[Operand],
    combine: Combiner,
    sizes: Dims,
    *,
    strides: Dims | None = None,
    padding: Padding | None = None,
    dilation: Dims | None = None,
    input_dilation: Dims | None = None,
) -> list[Value]:
    """Each list has an item for every dimension."""
    shape, window = _window(operands[0].shape, sizes, strides, padding, dilation, input_dilation)
    return _fold("reduce-window", shape, operands, identities, combine, window=window)


def sort(operands: Sequence[Value], dim: int, is_before: Callable[..., Value]) -> list[Value]:
    """A stable sort. `is_before` takes two scalars of each operand in turn."""
    comparator = computation(is_before, [(x.dtype, ()) for x in operands for _ in range(2)])
    return _one_or_more(
        "sort",
        [(x.dtype, x.shape) for x in operands],
        operands,
        dimensions=[operands[0].axis(dim)],
        is_stable=True,
        to_apply=comparator,
    )


def gather(x: Value, indices: Sequence[Value], dims: Dims, at: int = 0) -> Value:
    """Picks x[..., indices[0], ..., indices[1], ...], where `dims` rise and say which they index.

    The indices have one shape. It is inserted at position `at` among x's other dimensions.
    An index that is out of range is clamped.
    """
    rest, picks = _without(x.shape, dims), indices[0].shape
    shape = [*rest[:at], *picks, *rest[at:]]
    if 0 in shape or x.size == 0:
        return full(0, x.dtype, shape)
    return make(
        x.dtype,
        shape,
        "gather",
        [x, stacked(indices)],
        offset_dims=around(len(shape), at, len(picks)),
        collapsed_slice_dims=dims,
        start_index_map=dims,
        index_vector_dim=len(picks),
        slice_sizes=[1 if d in dims else size for d, size in enumerate(x.shape)],
    )


def _fold(
    op: str,
    shape: Dims,
    operands: Sequence[Value],
    identities: Sequence[Operand],
    combine: Combiner,
    **attributes: Any,
) -> list[Value]:
    initial = [full(each, x.dtype) for x, each in zip(operands, identities, strict=True)]
    reducer = computation(combine, [(x.dtype, ()) for x in operands] * 2)
    types = [(x.dtype, shape) for x in operands]
    return _one_or_more(op, types, [*operands, *initial], **attributes, to_apply=reducer)


def _one_or_more(
    op: str, types: Sequence[ArrayType], operands: Sequence[Value], **attributes: Any
) -> list[Value]:
    if len(types) > 1:
        return instructions(op, types, *operands, **attributes)
    return [make(*types[0], op, operands, **attributes)]


def _window(
    shape: Dims,
    sizes: Dims,
    strides: Dims | None,
    padding: Padding | None,
    dilation: Dims | None,
    input_dilation: Dims | None,
) -> tuple[list[int], str]:
    """Gives the number of windows along each dimension, and the attribute that describes them."""
    ones = [1] * len(shape)
    strides, dilation, input_dilation = strides or ones, dilation or ones, input_dilation or ones
    padding = padding or [(0, 0)] * len(shape)
    counts = []
    for d, (low, high) in enumerate(padding):
        padded = low + max((shape[d] - 1) * input_dilation[d] + 1, 0) + high
        counts.append(max((padded - (sizes[d] - 1) * dilation[d] - 1) // strides[d] + 1, 0))
    parts: dict[str, Sequence[Any]] = {
        "size": sizes,
        "stride": strides,
        "pad": [f"{low}_{high}" for low, high in padding],
        "lhs_dilate": input_dilation,
        "rhs_dilate": dilation,
    }
    spelled = " ".join(f"{key}={'x'.join(map(str, items))}" for key, items in parts.items())
    return counts, f"{{{spelled}}}"


def inverse(order: Dims) -> list[int]:
    """The permutation that undoes this one."""
    return sorted(range(len(order)), key=order.__getitem__)


def stacked(indices: Sequence[Value]) -> Value:
    """The index vectors of a gather or a scatter, along a last dimension."""
    return concat([index.unsqueeze(-1) for index in indices], -1)


def _without(shape: Dims, dims: Dims) -> list[int]:
    return [size for d, size in enumerate(shape) if d not in dims]


def around(rank: int, start: int, count: int) -> list[int]:
    """The dimensions but for a run of `count`."""
    return [d for d in range(rank) if not start <= d < start + count]
