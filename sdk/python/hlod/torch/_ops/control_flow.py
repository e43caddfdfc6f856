"""Ops that take graphs. If one of their nodes has no lowering, PyTorch runs the whole op."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch import _lowering
from hlod.torch._hlo import Value
from hlod.torch._nodes import example
from hlod.torch._ops.table import lowers

_MOST_IN_LITERAL = 256


def inline(module: fx.GraphModule, operands: Sequence[Any]) -> Any:
    graph = module.graph
    values = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
    for node in graph.nodes:
        if node.op == "get_attr":
            values[node] = _attribute(operator.attrgetter(node.target)(module))
        elif node.op == "call_function":
            values[node] = _lowering.lower_nested(node, values)
    return fx.node.map_arg(graph.output_node().args[0], values.__getitem__)


def _attribute(x: Any) -> Any:
    """It is another graph, or a literal that the program gave to torch.tensor."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.numel() > _MOST_IN_LITERAL:
        raise hlo.Unsupported("it holds a large constant")
    return hlo.constant(x.tolist(), x.dtype).reshape(x.shape)


def _arrays(values: Sequence[Any]) -> list[Value]:
    return [x for x in values if isinstance(x, Value)]


def _on_arrays(module: fx.GraphModule, operands: Sequence[Any]) -> Callable[..., Any]:
    """The graph as a function of its tensors alone. Its other operands are sizes, and stay."""

    def function(*arrays: Value) -> Any:
        given = iter(arrays)
        return inline(module, [next(given) if isinstance(x, Value) else x for x in operands])

    return function


def _spread(arrays: Sequence[Value], node: fx.Node) -> list[Value | None]:
    """Puts back the results that are None, as the gradient of an integer is."""
    if not all(x is None or isinstance(x, torch.Tensor) for x in example(node)):
        raise hlo.Unsupported("one of its results is a number")
    given = iter(arrays)
    return [None if x is None else next(given) for x in example(node)]


lowers("higher_order::invoke_subgraph")(lambda module, _, *operands: inline(module, operands))


@lowers("higher_order::cond")
def cond(
    choice: Value | bool,
    if_true: fx.GraphModule,
    if_false: fx.GraphModule,
    operands: Sequence[Any],
    *,
    node: fx.Node,
) -> Any:
    if not isinstance(choice, Value):
        return inline(if_true if choice else if_false, operands)

    def branch(module: fx.GraphModule) -> Callable[..., list[Value]]:
        return lambda *arrays: _arrays(_on_arrays(module, operands)(*arrays))

    choice = choice.to(torch.bool).reshape([])
    results = hlo.conditional(choice, branch(if_true), branch(if_false), _arrays(operands))
    return _spread(results, node)


@lowers("higher_order::while_loop")
def while_loop(
    goes_on: fx.GraphModule, step: fx.GraphModule, carried: Sequence[Any], fixed: Sequence[Any]
) -> list[Value]:
    if len(_arrays(carried)) != len(carried):
        raise hlo.Unsupported("it carries a number that is not a tensor")
    operands = [*carried, *fixed]
    return hlo.while_loop(
        lambda *arrays: hlo.full(_on_arrays(goes_on, operands)(*arrays), torch.bool),
        _on_arrays(step, operands),
        carried,
        _arrays(fixed),
    )


@lowers("higher_order::scan")
def scan(
    module: fx.GraphModule,
    initial: Sequence[Value],
    sequences: Sequence[Value],
    fixed: Sequence[Any],
    *,
    node: fx.Node,
) -> list[Value | None]:
    """Each step takes a row of each sequence, and gives what is carried and then new rows."""
    function = _on_arrays(module, [*initial, *sequences, *fixed])
    count, carries, shared = sequences[0].shape[0], len(initial), _arrays(fixed)
    if count == 0:
        raise hlo.Unsupported("its sequences are empty")
    types = [(x.dtype, x.shape) for x in [*initial, *[x.select(0, 0) for x in sequences], *shared]]
    rows = hlo.result_types(lambda *arrays: _arrays(function(*arrays)), types)[carries:]
    stacks = [hlo.full(0, dtype, [count, *shape]) for dtype, shape in rows]

    def step(index: Value, *arrays: Value) -> list[Value]:
        given = iter(arrays)
        carried, filled = [next(given) for _ in initial], [next(given) for _ in stacks]
        picked = [hlo.dynamic_select(next(given), 0, index) for _ in sequences]
        results = _arrays(function(*carried, *picked, *given))
        pairs = zip(filled, results[carries:], strict=True)
        filled = [hlo.dynamic_update(stack, 0, index, row) for stack, row in pairs]
        return [index + 1, *results[:carries], *filled]

    start = [hlo.full(0, torch.int32), *initial, *stacks]
    results = hlo.while_loop(lambda index, *_: index < count, step, start, [*sequences, *shared])
    return _spread(results[1:], node)


@lowers("higher_order::map_impl")
def map_(
    module: fx.GraphModule, sequences: Sequence[Value], fixed: Sequence[Any], *, node: fx.Node
) -> list[Value | None]:
    return scan(module, [], sequences, fixed, node=node)
