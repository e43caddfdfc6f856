"""Divides AOTAutograd's joint graph into a forward graph and a backward graph."""

import operator
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import detect_fake_mode
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointPolicy

from hlod.torch._layouts import keep_saved_channels_last
from hlod.torch._nodes import example, is_update, is_view, numbers_drawn, readers

_FIND_EXTREMES = {"aten::eq.Tensor", "aten::ne.Tensor", "aten::_cdist_backward"}
_FIND_EXTREMES |= {"aten::_pdist_backward", "aten::_segment_reduce_backward"}
_EXACT = {"aten::abs", "aten::gather", "aten::index_select", "aten::_to_copy"}


def partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> tuple[fx.GraphModule, ...]:
    """The minimum cut saves less for the backward graph, which recomputes what is cheap."""
    _save_inputs_of_checkpoints(joint.graph)
    _save_what_is_compared(joint.graph)
    _save_readers_of_updated_inputs(joint.graph)
    modules: tuple[fx.GraphModule, ...]
    # In PyTorch 2.9, the search for common subexpressions merges two calls of most random ops.
    draws = {node.target for node in joint.graph.nodes if numbers_drawn(node)}
    with config.patch(cse=config.cse and draws <= {torch.ops.aten.native_dropout.default}):
        modules = min_cut_rematerialization_partition(joint, inputs, **options)
    for module in modules:
        for node in module.graph.nodes:
            if node.target in _replaying_ops() and example(node) is None:
                _add_example(node)
    keep_saved_channels_last(modules[0].graph, modules[1].graph, options["num_fwd_outputs"])
    return modules


def _save_inputs_of_checkpoints(graph: fx.Graph) -> None:
    """Left alone, the partitioner takes an input from the recomputation of the checkpoint before,
    if it is a view or one of an op's several results. All the layers are then held at once.
    """
    for node in graph.nodes:
        if (region := node.meta.get("ac_graph_id")) is None:
            continue
        for source in map(_source, node.all_input_nodes):
            is_free = source.meta.get("recompute") != CheckpointPolicy.MUST_RECOMPUTE
            if is_free and source.meta.get("ac_graph_id", -1) < region:
                _save(source)


def _save_what_is_compared(graph: fx.Graph) -> None:
    """The gradient of a maximum goes to the elements that equal it. A recomputed element may round
    differently, since the backward graph fuses other ops, and then none would.
    """
    for node in graph.nodes:
        if _name(node) not in _FIND_EXTREMES:
            continue
        for source in map(_source, node.all_input_nodes):
            while _name(source) in _EXACT:
                source = _source(source.args[0])
            traced = pytree.tree_leaves(example(source))
            if any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in traced):
                _save(source)


def _save_readers_of_updated_inputs(graph: fx.Graph) -> None:
    """Recomputed in the backward graph, they would read the input's new value."""
    for update in filter(is_update, graph.nodes):
        for reader in readers(update.args[0]):
            if not (is_view(reader) or is_update(reader)):
                _save(reader)


def _save(node: fx.Node) -> None:
    if node.op == "call_function" and _holds_tensors(node):
        items = [user for user in node.users if user.target is operator.getitem]
        for each in node, *items:
            each.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _name(node: fx.Node) -> str:
    return node.target.name() if isinstance(node.target, torch._ops.OpOverload) else ""


def _source(node: fx.Node) -> fx.Node:
    """The node that computes what this one views or picks."""
    while node.op == "call_function" and (node.target is operator.getitem or is_view(node)):
        node = node.args[0]
    return node


def _holds_tensors(node: fx.Node) -> bool:
    traced = example(node)
    each = traced if isinstance(traced, tuple | list) else [traced]
    return all(isinstance(x, torch.Tensor) for x in each)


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
