"""Questions about the nodes of an FX graph."""

import operator
from typing import Any

import torch
from torch import fx

Values = dict[fx.Node, Any]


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
