"""Questions about the nodes of an FX graph."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

Values = dict[fx.Node, Any]

_READINGS = {"aten::_local_scalar_dense", "aten::sym_stride", "aten::sym_storage_offset"}


def call(node: fx.Node, values: Values) -> Any:
    """Runs a node in PyTorch."""
    args, kwargs = arguments(node, values)
    return node.target(*args, **kwargs)


def arguments(node: fx.Node, values: Values) -> tuple[tuple[Any, ...], dict[str, Any]]:
    lookup = values.__getitem__
    return fx.node.map_arg(node.args, lookup), fx.node.map_arg(node.kwargs, lookup)


def example(node: fx.Node) -> Any:
    """The fake tensor, or whatever else, that the node gave when it was traced."""
    return node.meta.get("val")


def is_view(node: fx.Node) -> bool:
    """Whether the node's result shares the memory of its first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    if node.target is torch.ops.aten._unsafe_view.default:
        return True
    return getattr(node.target, "namespace", None) in ("aten", "prims") and node.target.is_view


def is_update(node: fx.Node) -> bool:
    """Whether the node writes an input's new value. A functional graph ends with these."""
    return node.target is torch.ops.aten.copy_.default


def readers(node: fx.Node) -> Iterator[fx.Node]:
    """The users of a tensor, and those of its views."""
    for user in node.users:
        yield user
        if is_view(user):
            yield from readers(user)


def is_reading(node: fx.Node) -> bool:
    """Whether the node only reads a number from a tensor: its one element, or where it lies."""
    is_op = isinstance(node.target, torch._ops.OpOverload)
    return is_op and node.target._schema.name in _READINGS


def numbers_drawn(node: fx.Node) -> int:
    """About how many random numbers the node draws, at the sizes that it was traced with."""
    ops = [x for x in (node.target, *node.args[:2]) if isinstance(x, torch._ops.OpOverload)]
    if not ops or torch.Tag.nondeterministic_seeded not in ops[0].tags:
        return 0
    if "attention" in ops[0].name():  # It has the tag, but no dropout on the CPU.
        return 0
    sizes = getattr(pytree.tree_leaves(example(node))[-1], "shape", ())
    return math.prod(size if isinstance(size, int) else size.node.hint or 1 for size in sizes)
