"""Numbers that a part takes as arguments, so that a new value needs no new compile.

A part is specialised for every size. But a symbolic number may be no size at all, as in `x + step`
and `cache[:, position]`. It is a *variable* if each op that uses it can take it at run time.
Arithmetic on variables runs in Python before the part, and so is exactly Python's.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._nodes import Values, example, is_reading

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_TAKE_ELEMENTS = _COMPARISONS | {
    *("add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "fmod"),
    *("clamp", "clamp_min", "clamp_max", "masked_fill", "lerp"),
    *("scalar_tensor", "full", "full_like", "new_full", "fill"),
}
"""The rules for these ops take a scalar array wherever a positional argument is a number."""


class Variable(NamedTuple):
    """The signature of a variable."""

    node: fx.Node
    span: int
    """If it is where a range stops, the length of that range."""

    def array(self, convert: Callable[[Any], Any] = lambda number: number) -> Value:
        is_float = isinstance(example(self.node), torch.SymFloat)
        dtype = torch.float64 if is_float else torch.int64

        def supply(values: Mapping[fx.Node, Any]) -> torch.Tensor:
            return torch.scalar_tensor(convert(values[self.node]), dtype=dtype, device="cpu")

        return hlo.supplied(supply, dtype, ())


class Variables:
    """Divides a part's nodes between Python and the module, and finds the module's variables."""

    def __init__(self, nodes: Sequence[fx.Node], inputs: Sequence[fx.Node]) -> None:
        numbers = [*inputs, *filter(is_reading, nodes)]
        free = _symbols(map(example, numbers)) - _size_symbols(inputs)
        free -= _size_symbols(nodes) if free else set()
        self.prologue = _hoisted(nodes, free)
        hoisted = set(self.prologue)
        self.compiled = [node for node in nodes if node not in hoisted]

        self._starts: dict[fx.Node, fx.Node] = {}
        for node in self.compiled if free else ():
            refused = set(node.all_input_nodes) - self._taken_by(node)
            free -= _symbols(map(example, refused))
        self.nodes = {node for node in [*inputs, *hoisted] if _symbols([example(node)]) & free}

    def signature(self, node: fx.Node, values: Values) -> Variable | None:
        """There is none for an integer that no array could hold."""
        if isinstance(values[node], int) and not -(2**63) <= values[node] < 2**63:
            return None
        start = self._starts.get(node)
        return Variable(node, values[node] - values[start] if start else 0)

    def _taken_by(self, node: fx.Node) -> set[Any]:
        """The inputs that the node could take at run time."""
        name = _name(node)
        if name in _TAKE_ELEMENTS:
            given = {x for x in node.args if isinstance(x, fx.Node)} - set(node.kwargs.values())
            return {x for x in given if not isinstance(example(x), torch.SymBool)}
        if name not in _TAKE_POSITIONS or node.kwargs.keys() & {"start", "end", "step", "index"}:
            return set()
        first, length = _TAKE_POSITIONS[name][1:]
        start, *rest = node.args[first:] or [None]
        if length is None:
            return {start}
        if not rest or rest[1:] not in ([], [1]):
            return set()
        stop = rest[0]
        bounds = fx.node.map_arg((start, stop), example)
        if not all(isinstance(x, torch.SymInt) for x in bounds):
            return set()
        # A slice that the end of its tensor cuts short is not as long as its range.
        span = _expression(bounds[1]) - _expression(bounds[0])
        if span != _expression(length(node)) or self._starts.setdefault(stop, start) is not start:
            return set()
        return {start, stop}


def lower_positions(node: fx.Node, args: Sequence[Any]) -> Any:
    """Lowers a node whose variables are positions, or gives NotImplemented."""
    row = _TAKE_POSITIONS.get(_name(node))
    return row[0](*args[: row[1] + (2 if row[2] else 1)]) if row else NotImplemented


def as_elements(node: fx.Node, args: Sequence[Any]) -> tuple[Any, ...]:
    """Replaces each variable by a scalar array."""
    arrays = tuple(x.array() if isinstance(x, Variable) else x for x in args)
    if _name(node) in _COMPARISONS and arrays[1].dtype.is_floating_point:
        return arrays[0], arrays[1].to(torch.result_type(example(node.args[0]), 0.0))
    return arrays


def _index(index: Variable, size: int) -> Value:
    def resolved(number: int) -> int:
        if not -size <= number < size:
            raise IndexError(f"index {number} is out of range for a dimension of size {size}")
        return number % size

    return index.array(resolved)


def _start(start: Variable, size: int) -> Value:
    return start.array(lambda number: number + size * (number < 0))


def _slice(x: Value, dim: int, start: Variable, stop: Variable) -> Value:
    shape = [stop.span if d == x.axis(dim) else size for d, size in enumerate(x.shape)]
    offset, zero = _start(start, x.shape[dim]), hlo.full(0, torch.int64)
    corner = [offset if d == x.axis(dim) else zero for d in range(x.rank)]
    return hlo.instruction("dynamic-slice", (x.dtype, shape), x, *corner, dynamic_slice_sizes=shape)


def _slice_scatter(x: Value, part: Value, dim: int, start: Variable, _stop: Variable) -> Value:
    return hlo.update_slice(x, dim, _start(start, x.shape[dim]), part.to(x.dtype))


def _select(x: Value, dim: int, index: Variable) -> Value:
    return hlo.dynamic_select(x, dim, _index(index, x.shape[dim]))


def _select_scatter(x: Value, part: Value, dim: int, index: Variable) -> Value:
    return hlo.update_selected(x, dim, _index(index, x.shape[dim]), part.to(x.dtype))


def _backward(scatter: Callable[..., Value]) -> Callable[..., Value]:
    return lambda part, shape, *place: scatter(hlo.full(0, part.dtype, shape), part, *place)


def _arange(start: Variable, stop: Variable) -> Value:
    return start.array() + hlo.iota([stop.span], 0)


_Length = Callable[[fx.Node], Any]
_TAKE_POSITIONS: dict[str, tuple[Callable[..., Value], int, _Length | None]] = {
    # The rule, which argument is the index or the start, and the traced length of a range.
    "select": (_select, 2, None),
    "select_scatter": (_select_scatter, 3, None),
    "select_backward": (_backward(_select_scatter), 3, None),
    "slice": (_slice, 2, lambda n: example(n).shape[n.args[1]]),
    "slice_scatter": (_slice_scatter, 3, lambda n: example(n.args[1]).shape[n.args[2]]),
    "slice_backward": (_backward(_slice_scatter), 3, lambda n: example(n.args[0]).shape[n.args[2]]),
    "arange": (_arange, 0, lambda n: example(n).shape[0]),
}


def _hoisted(nodes: Sequence[fx.Node], free: set[Any]) -> list[fx.Node]:
    """The nodes that read the part's inputs, or that use variables and no tensors."""
    inside, possible = set(nodes), set()
    for node in nodes:
        operands = node.all_input_nodes
        is_ready = all(each in possible or each not in inside for each in operands)
        if is_ready and (is_reading(node) or (free and _is_arithmetic(node))):
            possible.add(node)
    wanted: dict[fx.Node, None] = {}
    for node in filter(possible.__contains__, reversed(nodes)):
        is_used = any(user in wanted for user in node.users)
        if is_used or is_reading(node) or _symbols(map(example, node.all_input_nodes)) & free:
            wanted[node] = None
    return list(reversed(wanted))


def _is_arithmetic(node: fx.Node) -> bool:
    if isinstance(example(node), _SYMBOLIC):
        return not isinstance(node.target, torch._ops.OperatorBase) or _name(node) in _MEASURES
    return _name(node) in _ASSERTIONS


_MEASURES = {"sym_size", "sym_numel"}
_ASSERTIONS = {"_assert_scalar", "sym_constrain_range", "sym_constrain_range_for_size"}


def _name(node: fx.Node) -> str:
    is_aten = getattr(node.target, "namespace", None) == "aten"
    return str(node.target.overloadpacket.__name__) if is_aten else ""


def _expression(number: Any) -> Any:
    return number.node.expr if isinstance(number, _SYMBOLIC) else number


def _symbols(numbers: Iterable[Any]) -> set[Any]:
    return {s for x in numbers if isinstance(x, _SYMBOLIC) for s in x.node.expr.free_symbols}


def _size_symbols(nodes: Sequence[fx.Node]) -> set[Any]:
    tensors = [x for x in map(example, nodes) if isinstance(x, torch.Tensor) and not x.is_nested]
    return _symbols(size for x in tensors for size in x.shape)
