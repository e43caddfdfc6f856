"""Moves each update of an input as early in a graph as it can go.

AOTAutograd leaves the updates to the end, and has all else use the new values as if they were other
tensors. A new value that left its part would then be a copy of the whole input, however little of
it had changed. That happens if an op in PyTorch follows it, or if a view of it is returned.
"""

from typing import Any

import torch
from torch import fx

from hlod.torch._nodes import example, is_update, readers


def hoist_updates(graph: fx.Graph) -> None:
    """The graph must be for inference. A backward pass needs the values that were saved for it,
    even if the input changes again.
    """
    position = {node: number for number, node in enumerate(graph.nodes)}
    for update in list(filter(is_update, graph.nodes)):
        target, source = update.args[:2]
        if target.op != "placeholder" or _layout(source) != _layout(target) or not source.args:
            continue
        earlier = [node for node in readers(target) if node is not update]
        last = max([source, *earlier], key=position.__getitem__)
        if last.op != "call_function" or is_update(last) or position[last] > position[update]:
            continue
        last.append(update)
        for user in list(source.users):
            if position[user] > position[last] and not is_update(user):
                user.replace_input_with(source, update)


def _layout(node: Any) -> str | None:
    """Spelt out, since comparing symbolic sizes would add guards."""
    x = example(node) if isinstance(node, fx.Node) else None
    return str((x.dtype, x.shape, x.stride())) if isinstance(x, torch.Tensor) else None
