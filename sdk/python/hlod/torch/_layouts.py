"""Lets the images that a forward graph saves for its backward graph keep their channels last.

The compiler's convolutions work in that order, so any other would be a transpose on each side.
"""

import torch
from torch import fx

from hlod.torch import _strides
from hlod.torch._nodes import example, is_update, is_view

_CHANNELS_LAST = "hlod.channels_last"


def keep_saved_channels_last(forward: fx.Graph, backward: fx.Graph, visible: int) -> None:
    """The caller sees the first `visible` results of the forward graph."""
    if any(map(_can_tell_strides, [*forward.nodes, *backward.nodes])):
        return
    images: set[fx.Node] = set()
    for node in forward.nodes:
        is_convolution = node.target is torch.ops.aten.convolution.default
        if is_convolution or not (is_view(node) or images.isdisjoint(node.all_input_nodes)):
            images.add(node)
    results = forward.output_node().args[0]
    for node in images.intersection(results[visible:]).difference(results[:visible]):
        x = example(node)
        is_shared = any(is_view(user) or is_update(user) for user in node.users)
        if isinstance(x, torch.Tensor) and x.dim() >= 3 and not is_shared:
            node.meta = node.meta | {_CHANNELS_LAST: True}


def _can_tell_strides(node: fx.Node) -> bool:
    """A custom op may count on the strides that it was traced with."""
    is_custom = getattr(node.target, "namespace", "aten") not in ("aten", "prims")
    return is_custom or any(word in str(node.target) for word in ("stride", "storage"))


def result_strides(node: fx.Node, shape: _strides.Ints) -> _strides.Ints:
    if _CHANNELS_LAST in node.meta:
        return _strides.strides_in((0, *range(2, len(shape)), 1), shape)
    return _strides.expected_strides(example(node), shape)
