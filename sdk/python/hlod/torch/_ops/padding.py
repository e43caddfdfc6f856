"""Padding with a constant, a reflection, or copies of the edge. Negative padding crops."""

from collections.abc import Callable, Sequence
from functools import partial

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers


def _by_dimension(amounts: Sequence[int]) -> dict[int, Sequence[int]]:
    """PyTorch lists the low and the high amount of the last dimension first."""
    return {-1 - i: amounts[2 * i : 2 * i + 2] for i in range(len(amounts) // 2)}


lowers("constant_pad_nd")(lambda x, amounts, fill: x.pad(_by_dimension(amounts), fill))


def _resized(x: Value, dim: int, size: int) -> list[int]:
    return [size if d == x.axis(dim) else each for d, each in enumerate(x.shape)]


def _reflection(x: Value, dim: int, low: int, high: int) -> list[Value]:
    last = x.shape[dim] - 1
    return [x.slice(dim, 1, low + 1).flip([dim]), x.slice(dim, last - high, last).flip([dim])]


def _replication(x: Value, dim: int, low: int, high: int) -> list[Value]:
    ends = (0, low), (x.shape[dim] - 1, high)
    return [x.slice(dim, at, at + 1).expand(_resized(x, dim, count)) for at, count in ends]


def _pad(margins: Callable[..., list[Value]], x: Value, amounts: Sequence[int]) -> Value:
    for dim, (low, high) in _by_dimension(amounts).items():
        before, after = margins(x, dim, max(low, 0), max(high, 0))
        x = hlo.concat([before, x, after], dim).pad({dim: (min(low, 0), min(high, 0))})
    return x


def _pad_backward(reflects: bool, gradient: Value, x: Value, amounts: Sequence[int]) -> Value:
    """Adds the gradient of each margin to the elements that the margin was made from."""
    total, inset = gradient.widened(), int(reflects)
    for dim, (low, high) in _by_dimension(amounts).items():
        whole = total.pad({dim: (max(-low, 0), max(-high, 0))})
        size, start = x.shape[dim], max(low, 0)
        total = whole.slice(dim, start, start + size)
        for is_high, bounds in enumerate([(0, start), (start + size, whole.shape[dim])]):
            margin = whole.slice(dim, *bounds)
            if margin.size:
                margin = margin.flip([dim]) if reflects else margin.sum([dim], keepdim=True)
                rest = size - margin.shape[dim] - inset
                total += margin.pad({dim: (rest, inset) if is_high else (inset, rest)})
    return total


for _kind, _margins in {"reflection": _reflection, "replication": _replication}.items():
    for _name in (f"{_kind}_pad{rank}d" for rank in (1, 2, 3)):
        lowers(_name)(partial(_pad, _margins))
        lowers(f"{_name}_backward")(partial(_pad_backward, _margins is _reflection))
