"""The option `freeze`: a model's weights become fixed arguments, which are bound once.

Dynamo uses one graph for all the modules of a class, so a binding belongs to a set of tensors and
not to the graph. It holds none of them, and is dropped as soon as the memory of one is freed.
"""

import re
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import (
    AOTInput,
    BufferAOTInput,
    InputMutationAOTOutput,
    ParamAOTInput,
    PlainAOTInput,
)

import hlod
from hlod.torch._nodes import is_update

_FROZEN = "hlod.frozen"
_BUFFER = re.compile(r"\._buffers\['[^']*'\]$")


def find_weights(captured: fx.GraphModule, inputs: Sequence[Any]) -> dict[AOTInput, bool]:
    """For each parameter and buffer that Dynamo's graph reads, gives whether it requires a
    gradient. They are its inputs, or its attributes if Inductor's `freezing` is set.
    """
    tensors: dict[AOTInput, torch.Tensor] = {
        **{ParamAOTInput(name): x for name, x in captured.named_parameters(remove_duplicate=False)},
        **{BufferAOTInput(name): x for name, x in captured.named_buffers(remove_duplicate=False)},
    }
    nodes = captured.graph.find_nodes(op="placeholder")
    for position, (node, x) in enumerate(zip(nodes, inputs, strict=True)):
        if isinstance(x, torch.nn.Parameter) or _is_buffer(node):
            tensors[PlainAOTInput(position)] = x
    return {
        source: x.requires_grad
        for source, x in tensors.items()
        # A buffer may be state that another graph updates, and an inference tensor would hide that.
        if isinstance(x, torch.nn.Parameter) or not x.is_inference()
    }


def freeze(traced: fx.Graph, weights: dict[AOTInput, bool], is_inference: bool) -> None:
    """Marks the weights that AOTAutograd's forward graph neither changes nor differentiates."""
    results = traced.output_node().meta["desc"]
    changed = [each.mutated_input for each in results if isinstance(each, InputMutationAOTOutput)]
    for node in traced.find_nodes(op="placeholder"):
        source = node.meta.get("desc")
        if source not in weights:
            continue
        is_trained = weights[source] and not is_inference
        is_updated = any(is_update(user) and user.args[0] is node for user in node.users)
        if not (is_trained or is_updated or source in changed):
            node.meta = node.meta | {_FROZEN: True}  # The backward graph shares the old dict.


def is_frozen(node: fx.Node) -> bool:
    return _FROZEN in node.meta


class _Binding(NamedTuple):
    executable: hlod.Executable
    state: tuple[list[int], list[int]]
    """The addresses and the versions that the tensors had."""
    watches: list["weakref.ref[Any]"]


class Bindings:
    """An executable with fixed arguments, bound to each live set of tensors that it has met."""

    def __init__(self, executable: hlod.Executable) -> None:
        self._executable = executable
        fixed = set(executable.fixed)
        self._fixed = executable.fixed
        self._others = [i for i in range(executable._arity) if i not in fixed]
        self._by_tensors: dict[tuple[int, ...], _Binding] = {}

    def bind(self, arguments: list[torch.Tensor]) -> tuple[hlod.Executable, list[torch.Tensor]]:
        """Returns the executable that is bound to the fixed arguments, and the other arguments."""
        fixed = [arguments[i] for i in self._fixed]
        # A weight is known by its storage, since `weight.data = ...` keeps the tensor and its
        # version, and the new memory may come to have the old address.
        key = (*map(torch._C._storage_address, fixed), *map(torch.Tensor.storage_offset, fixed))
        addresses = [*map(torch.Tensor.data_ptr, fixed)]
        state = addresses, _versions(fixed)
        binding = self._by_tensors.get(key)
        if binding is None or binding.state != state:
            del binding
            self._by_tensors.pop(key, None)  # The old values make room for the new.
            bound = self._executable._bind_at(addresses, torch.get_num_threads())
            binding = self._by_tensors[key] = _Binding(bound, state, self._watch(key, fixed))
        return binding.executable, [arguments[i] for i in self._others]

    def _watch(self, key: Any, tensors: list[torch.Tensor]) -> list["weakref.ref[Any]"]:
        # A cycle would keep the prepared values until the next collection.
        owner = weakref.ref(self)

        def forget(_: object) -> None:
            if bindings := owner():
                bindings._by_tensors.pop(key, None)

        return [weakref.ref(x.untyped_storage(), forget) for x in tensors]


def _versions(tensors: list[torch.Tensor]) -> list[int]:
    try:
        return [x._version for x in tensors]
    except RuntimeError:  # An inference tensor has none. To ask each would double the time.
        return [0 if x.is_inference() else x._version for x in tensors]


def _is_buffer(node: fx.Node) -> bool:
    name = getattr(getattr(node, "_dynamo_source", None), "name", "")
    return bool(_BUFFER.search(name() if callable(name) else name))  # It is a method in 2.9.
