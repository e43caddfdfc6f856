"""Tables of embeddings, and bags, which reduce runs of their rows."""

import math
import operator

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._nodes import example
from hlod.torch._ops.indexing.indices import Picks, checked, run_numbers, wrapped
from hlod.torch._ops.table import lowers

SUM, MEAN, MAX = range(3)
"""PyTorch's numbers for the modes of a bag."""

_SHORTEST_LONG_BAG, _LONGEST_PIECE = 8, 64


@lowers("embedding")
def embedding(table: Value, indices: Value) -> Value:
    return hlo.gather(table, [checked(indices, 0, table.shape[0])], [0])


@lowers("embedding_dense_backward")
def embedding_backward(
    gradient: Value, indices: Value, rows: int, padding_index: int, by_frequency: bool
) -> Value:
    gradient, indices = gradient.widened(), indices.to(torch.int64)
    picks = Picks([hlo.where(indices.eq(padding_index), -1, indices)], [0])
    if by_frequency:
        counts = picks.write(hlo.full(0, torch.int64, [rows, 1]), 1, operator.add)
        gradient = gradient / picks.read(counts).to(gradient.dtype)
    zeros = hlo.full(0, gradient.dtype, [rows, gradient.shape[-1]])
    return picks.write(zeros, gradient, operator.add)


@lowers("embedding_renorm")
def renormalize(table: Value, indices: Value, limit: float, p: float) -> Value:
    picks = Picks([checked(wrapped(indices, table.shape[0]), 0, table.shape[0])], [0])
    rows = picks.read(table).widened()
    last = [rows.rank - 1]
    if p == math.inf:
        norm = abs(rows).max(last, keepdim=True)
    elif p > 0:
        norm = (abs(rows) ** p).sum(last, keepdim=True) ** (1 / p)
    else:
        raise hlo.Unsupported(f"its norm is of order {p}")
    norm = norm.to(table.dtype).widened()
    return picks.write(table, hlo.where(norm > limit, rows * (limit / (norm + 1e-7)), rows))


def _bag_numbers(indices: Value, offsets: Value) -> Value:
    return run_numbers(offsets, indices.size) - 1


def _members(bags: Value, indices: Value, padding_index: int) -> Picks:
    """Picks each index's bag. The padding is in none."""
    return Picks([hlo.where(indices.eq(padding_index), -1, bags)], [0])


def _sums_of_long_bags(
    table: Value, indices: Value, weights: Value | None, bounds: Value, padding_index: int
) -> Value:
    """Bag i runs from bounds[i] to bounds[i + 1].

    A scatter would take the rows from memory. So the bags are cut at each multiple of one length,
    and each piece is summed as it is gathered. Only those sums are scattered.
    """
    count = bounds.size - 1
    length = min(indices.size // count // 2, _LONGEST_PIECE)
    shape = [count + indices.size // length, length]
    starts, ends = bounds.slice(0, 0, count), bounds.slice(0, 1, count + 1)
    bags = run_numbers(hlo.iota([count], 0) + starts / length, shape[0]) - 1
    bag = bags.broadcast(shape, [0])
    start, end = (hlo.gather(x, [bags], [0]).broadcast(shape, [0]) for x in (starts, ends))
    positions = (hlo.iota(shape, 0) - bag) * length + hlo.iota(shape, 1)
    picks = hlo.gather(indices, [positions], [0])
    rows = hlo.gather(table, [picks], [0]).widened()
    if weights is not None:
        rows *= hlo.gather(weights, [positions], [0]).widened().unsqueeze(2)
    is_member = (start <= positions) & (positions < end) & picks.ne(padding_index)
    sums = hlo.where(is_member.unsqueeze(2), rows, 0).sum([1])
    zeros = hlo.full(0, rows.dtype, [count, table.shape[1]])
    return Picks([bags], [0]).write(zeros, sums, operator.add)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Value,
    indices: Value,
    offsets: Value,
    _by_frequency: bool,
    mode: int,
    _is_sparse: bool,
    weights: Value | None,
    has_end: bool,
    padding_index: int,
    *,
    node: fx.Node,
) -> list[Value]:
    """Also gives each index's bag, each bag's size, and the row of each maximum."""
    if indices.rank != 1:
        raise hlo.Unsupported("its indices are not a vector")
    indices = checked(indices, 0, table.shape[0], RuntimeError)
    offsets, count = offsets.to(torch.int64), offsets.size - has_end
    earlier = offsets.pad({0: (1, -1)})
    is_first = hlo.iota(offsets.shape, 0).eq(0)
    is_valid = (earlier <= offsets) & (
        offsets <= hlo.where(is_first, 0, hlo.full(indices.size, torch.int64))
    )
    hlo.check(is_valid, RuntimeError, f"offsets must rise from 0 to at most {indices.size}")

    bags = _bag_numbers(indices, offsets)
    members = _members(bags, indices, padding_index)
    bounds = offsets if has_end else offsets.pad({0: (0, 1)}, indices.size)
    if padding_index < 0:
        sizes = bounds.slice(0, 1, count + 1) - bounds.slice(0, 0, count)
    else:
        sizes = members.write(hlo.full(0, torch.int64, [count]), 1, operator.add)
    rows = hlo.gather(table, [indices], [0]).widened()
    zeros, winners = hlo.full(0, rows.dtype, [count, table.shape[1]]), sizes
    if weights is not None:
        rows *= weights.widened().unsqueeze(1)
    if mode == MAX:
        is_empty = sizes.eq(0).unsqueeze(1)
        positions = _positions_of_maxima(rows, members, count)
        result = hlo.gather(rows, [positions, hlo.iota(zeros.shape, 1)], [0, 1])
        result = hlo.where(is_empty, 0, result)
        winners = hlo.where(is_empty, 0, hlo.gather(indices, [positions], [0]))
    elif indices.size >= _SHORTEST_LONG_BAG * count > 0:
        result = _sums_of_long_bags(table, indices, weights, bounds, padding_index)
    else:
        result = members.write(zeros, rows, operator.add)
    if mode == MEAN:
        result /= hlo.maximum(sizes, 1).to(result.dtype).unsqueeze(1)

    # PyTorch's fast path leaves out the bag numbers, and inference has a size for each offset.
    traced_bags = example(node)[1].shape[0]
    if isinstance(traced_bags, int) and traced_bags == 0:
        bags = bags.slice(0, 0, 0)
    if node.target is torch.ops.aten._embedding_bag_forward_only.default:
        sizes = sizes.pad({0: (0, int(has_end))})
    return [result, bags, sizes, winners]


def _positions_of_maxima(rows: Value, members: Picks, count: int) -> Value:
    """The first of the largest in each column of each bag. A NaN wins only if it comes first."""
    shape, positions = [count, rows.shape[1]], hlo.iota(rows.shape, 0)
    starts = members.write(
        hlo.full(rows.shape[0], torch.int64, [count]), hlo.iota(rows.shape[:1], 0), hlo.minimum
    )
    comes_first = positions.eq(members.read(starts).unsqueeze(1))
    keys = hlo.where(
        rows.eq(rows), rows, hlo.where(comes_first, math.inf, hlo.full(-math.inf, rows.dtype))
    )
    peaks = members.write(hlo.full(-math.inf, rows.dtype, shape), keys, hlo.maximum)
    candidates = hlo.where(keys.eq(members.read(peaks)), positions, rows.shape[0])
    return members.write(hlo.full(rows.shape[0], torch.int64, shape), candidates, hlo.minimum)


@lowers("_embedding_bag_backward")
def embedding_bag_backward(
    gradient: Value,
    indices: Value,
    offsets: Value,
    _bags: Value,
    sizes: Value,
    winners: Value,
    rows: int,
    by_frequency: bool,
    mode: int,
    _is_sparse: bool,
    weights: Value | None,
    padding_index: int,
) -> Value:
    if by_frequency:
        raise hlo.Unsupported("it scales gradients by frequency")
    gradient = gradient.widened()
    count, width = gradient.shape
    sizes = sizes.slice(0, 0, count).unsqueeze(1)
    if mode == MAX:
        places = [hlo.where(sizes > 0, winners.to(torch.int64), -1), hlo.iota(gradient.shape, 1)]
        zeros = hlo.full(0, gradient.dtype, [rows, width])
        return Picks(places, [0, 1]).write(zeros, gradient, operator.add)
    if mode == MEAN:
        gradient /= hlo.maximum(sizes, 1).to(gradient.dtype)
    bags = _bag_numbers(indices, offsets)
    each = hlo.gather(gradient, [bags], [0])
    if weights is not None:
        each *= weights.widened().unsqueeze(1)
    return embedding_backward(
        each, hlo.where(bags < count, indices, -1), rows, padding_index, False
    )


@lowers("_embedding_bag_per_sample_weights_backward")
def weights_backward(
    gradient: Value,
    table: Value,
    indices: Value,
    offsets: Value,
    _bags: Value,
    _mode: int,
    padding_index: int,
) -> Value:
    bags = _bag_numbers(indices, offsets)
    products = (
        hlo.gather(gradient, [bags], [0]).widened() * hlo.gather(table, [indices], [0]).widened()
    )
    return hlo.where(indices.ne(padding_index) & (bags < gradient.shape[0]), products.sum([1]), 0)
