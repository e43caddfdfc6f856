"""Works out where eager PyTorch would keep a node's elements, for the ops that can tell.

A placement is a tensor on the meta device, which has sizes, strides and an offset but no memory.
An input's is known at each call. Most ops put their result in new memory without gaps. A view
shares the memory of its first argument, and the ops of `_KEEP_PLACEMENT` copy all of that memory.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch import _strides
from hlod.torch._nodes import Values, arguments, call, example, is_update, is_view

aten = torch.ops.aten

_ENDLESS = 2**48
"""More elements than any storage has."""

_KEEP_PLACEMENT = {
    aten.as_strided_scatter.default,
    aten.copy.default,
    aten.diagonal_scatter.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
}
_READ_OFFSET = {
    aten.as_strided.default,
    aten.as_strided_copy.default,
    aten.as_strided_scatter.default,
    aten.sym_storage_offset.default,
}
_TAKE_STRIDES = {aten.empty_strided.default, aten.new_empty_strided.default}


def placements(node: fx.Node, values: Values) -> list[tuple[fx.Node, torch.Tensor]]:
    """Pairs the node, and then each node that it is a view of, with its placement."""
    root, *derived = _lineage(node, hlo.current().placements)[::-1]
    placed = _root_placement(root, values)
    found = [(root, placed)]
    for each in derived:
        if each.target in _KEEP_PLACEMENT:
            found.clear()
            if any(
                n > 1 and step == 0 for n, step in zip(placed.shape, placed.stride(), strict=True)
            ):
                placed = placed.clone()  # PyTorch does not write to expanded memory.
        elif not is_update(each):
            known = {x: values[x] for x in each.all_input_nodes}
            try:
                placed = call(each, known | {each.args[0]: placed})
            except RuntimeError as error:  # A position may be known only at run time.
                raise hlo.Unsupported("where its tensor lies in memory is not known") from error
        if isinstance(placed, torch.Tensor):  # A split gives a list.
            found.append((each, placed))
    return found[::-1]


def placement(node: fx.Node, values: Values) -> torch.Tensor:
    return placements(node, values)[0][1]


def dense_order(placed: torch.Tensor) -> _strides.Ints | None:
    """The order of its dimensions in memory, if its elements fill a stretch of that once each."""
    order = _strides.stored_order(placed.shape, placed.stride())
    return order if order is not None and len(order) == placed.dim() else None


def is_irregular(node: fx.Node, values: Values) -> bool:
    """Whether a node that is not a view has gaps or an offset, which a module's result cannot."""
    if node.target not in _KEEP_PLACEMENT and node.target not in _TAKE_STRIDES:
        return False
    try:
        placed = placement(node, values)
    except hlo.Unsupported:
        return True
    return placed.numel() > 0 and (dense_order(placed) is None or placed.storage_offset() != 0)


def relocation(node: fx.Node, values: Values) -> tuple[list[fx.Node], Callable[[Values], Any]]:
    """Gives a function that moves an irregular result to its placement, and the nodes it reads.

    What lies in the gaps comes from the first node that had this placement.
    """
    pattern = node
    while pattern.target in _KEEP_PLACEMENT and pattern not in hlo.current().placements:
        pattern = pattern.args[0]
    if pattern is not node:
        return [pattern], lambda known: aten.copy.default(known[pattern], known[node])
    placed = placement(node, values)
    return [], lambda known: known[node].new_empty_strided(placed.shape, placed.stride())


def inputs_whose_offsets_matter(
    nodes: Sequence[fx.Node], inputs: Container[fx.Node], outputs: Sequence[fx.Node]
) -> list[fx.Node]:
    """The other inputs share one specialisation, wherever in their memory they begin."""
    lines = [_lineage(node.args[0], inputs) for node in nodes if node.target in _READ_OFFSET]
    for line in (_lineage(node, inputs) for node in outputs):
        if any(node.target in _KEEP_PLACEMENT for node in line[:-1]):
            lines.append(line)
    roots = dict.fromkeys(line[-1] for line in lines)
    return [node for node in roots if node in inputs and example(node).layout is torch.strided]


def _lineage(node: fx.Node, inputs: Container[fx.Node]) -> list[fx.Node]:
    """The node, and in turn each node that the last has its placement from."""
    line = [node]
    while node not in inputs and (
        is_view(node) or is_update(node) or node.target in _KEEP_PLACEMENT
    ):
        line.append(node := node.args[0])
    return line


def _root_placement(node: fx.Node, values: Values) -> torch.Tensor:
    value, offset = values[node], 0
    if node in hlo.current().placements:
        strides, offset = hlo.current().placements[node]
    elif node.op != "call_function":
        strides, offset = example(node).stride(), example(node).storage_offset()
        if not all(isinstance(each, int) for each in (*strides, offset)):
            raise hlo.Unsupported("where its tensor lies in memory is not known")
    elif node.target in _TAKE_STRIDES:
        strides = arguments(node, values)[0][-1]
    else:
        strides = _strides.expected_strides(example(node), value.shape)
    return torch.empty(_ENDLESS, dtype=value.dtype, device="meta").as_strided(
        value.shape, strides, offset
    )
