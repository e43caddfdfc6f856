"""Records what PyTorch's decomposition of an op does, for arguments of given sizes.

make_fx would do this too, but it patches the whole process while it traces, and a new size may
arrive while other threads run the model. A dispatch mode belongs to its thread.
"""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from hlod.torch import _hlo as hlo
from hlod.torch._nodes import Values


class _Array(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]


def decomposition(op: Any, args: Any, kwargs: Any) -> tuple[fx.Graph, Values] | None:
    """Gives a graph of simpler ops, and the values of its placeholders."""
    if not isinstance(op, torch._ops.OpOverload) or op._schema.is_mutable:
        return None
    leaves, structure = pytree.tree_flatten((args, kwargs))
    outline = tuple(_Array(x.dtype, x.shape) if isinstance(x, hlo.Value) else x for x in leaves)
    graph = _record(op, structure, outline, repr(outline), torch.get_default_dtype())
    if graph is None:
        return None
    operands = [x for x in leaves if isinstance(x, hlo.Value)]
    return graph, dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))


@lru_cache(maxsize=1024)
def _record(op: Any, structure: Any, outline: tuple[Any, ...], *_key: Any) -> fx.Graph | None:
    """`_key` tells apart calls that differ though their outlines are equal, as 1 and 1.0 do."""
    decompose: Callable[..., Any] = decomposition_table.get(op, op.decompose)
    recorder = _Recorder()
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        FakeTensorMode(),
    ):
        leaves = [recorder.placeholder(x) if isinstance(x, _Array) else x for x in outline]
        args, kwargs = pytree.tree_unflatten(leaves, structure)
        with recorder:
            result = decompose(*args, **kwargs)
    if result is NotImplemented:
        return None
    recorder.graph.output(recorder.nodes_for(result))
    return recorder.graph


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self._nodes: dict[int, fx.Node] = {}

    def placeholder(self, array: _Array) -> torch.Tensor:
        fake = torch.empty(array.shape, dtype=array.dtype, device="cpu")
        self._note(self.graph.placeholder(f"x{len(self._nodes)}"), fake)
        return fake

    def nodes_for(self, values: Any) -> Any:
        def node_for(x: Any) -> Any:
            return self._nodes[id(x)] if isinstance(x, FakeTensor) else x

        return fx.node.map_aggregate(values, node_for)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        # Anything else is an answer to a question about a tensor, such as its device.
        if result is None or isinstance(result, torch.Tensor | tuple | list):
            node = self.graph.call_function(op, self.nodes_for(args), self.nodes_for(kwargs or {}))
            self._note(node, result)
        return result

    def _note(self, node: fx.Node, value: Any) -> None:
        node.meta["val"] = value  # This also keeps the tensor alive, so that its id stays its own.
        if isinstance(value, torch.Tensor):
            self._nodes[id(value)] = node
        elif value is not None:
            for index, item in enumerate(value):
                self._note(self.graph.call_function(operator.getitem, (node, index)), item)
