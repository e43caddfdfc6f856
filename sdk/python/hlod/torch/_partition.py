"""Divides AOTAutograd's joint graph into a forward graph and a backward graph."""

from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import detect_fake_mode

from hlod.torch._nodes import example


def partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> tuple[fx.GraphModule, ...]:
    """The minimum cut saves less for the backward graph, which recomputes what is cheap."""
    modules: tuple[fx.GraphModule, ...]
    modules = min_cut_rematerialization_partition(joint, inputs, **options)
    for module in modules:
        for node in module.graph.nodes:
            if node.target in _replaying_ops() and example(node) is None:
                _add_example(node)
    return modules


def _replaying_ops() -> tuple[Any, ...]:
    return torch.ops.higher_order.run_and_save_rng_state, torch.ops.higher_order.run_with_rng_state


def _add_example(node: fx.Node) -> None:
    """The partitioner wraps each random op of a checkpoint, and gives the new node no example."""
    if node.target is torch.ops.higher_order.run_and_save_rng_state:
        state, result = sorted(node.users, key=lambda item: item.args[1])
        node.meta = result.meta | {"val": (example(state), example(result))}
        return
    (state, op, *args), kwargs = fx.node.map_arg((node.args, node.kwargs), example)
    with detect_fake_mode([state]), enable_python_dispatcher():
        node.meta["val"] = op(*args, **kwargs)
