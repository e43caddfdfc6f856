"""Lowers one node to HLO, by its rule in the table or else through PyTorch's decomposition."""

import operator
from typing import Any, NamedTuple

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._decomposition import decomposition
from hlod.torch._nodes import Values, arguments, example
from hlod.torch._ops import rule_for
from hlod.torch._source import source_of
from hlod.torch._variables import Variable, as_elements, lower_positions

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


class NoLowering(Exception):
    """hlod cannot compile this node, or the whole part if the node is None."""

    def __init__(self, node: fx.Node | None, reason: str) -> None:
        self.node, self.reason = node, reason
        self.what = _op_name(node) if node else "a part of the graph"
        source = source_of(node) if node else None
        place = f" at {source}" if source else ""
        super().__init__(f"cannot compile {self.what}{place}: {reason}")


class Foreign(NamedTuple):
    """Stands for a value that a module cannot take."""

    reason: str


def why_foreign(tensor: torch.Tensor) -> str | None:
    if not tensor.is_cpu:
        return f"a tensor is on {tensor.device}"
    if tensor.layout is not torch.strided:
        return f"a tensor has the layout {tensor.layout}"
    if tensor.dtype not in hlo.ELEMENT_TYPES:
        return f"a tensor has the type {tensor.dtype}"
    return None


def lower(node: fx.Node, values: Values) -> Any:
    """Gives the node's value, from those of its inputs. A tensor's value is an hlo.Value."""
    hlo.set_origin(_op_name(node), source_of(node))
    try:
        return _lower(node, values, ())
    except hlo.Unsupported as error:
        raise NoLowering(node, str(error)) from None
    except Exception as error:
        # PyTorch then runs the op, and raises its own error if the arguments are at fault.
        summary = str(error).partition("\n")[0]
        raise NoLowering(node, f"{type(error).__name__}: {summary}") from error


def lower_nested(node: fx.Node, values: Values) -> Any:
    """As `lower`, for a node within a higher-order op. If it has no lowering, nor has that op."""
    try:
        return lower(node, values)
    except NoLowering as failure:
        raise hlo.Unsupported(f"it holds {failure.what}: {failure.reason}") from None


def _lower(node: fx.Node, values: Values, within: tuple[Any, ...]) -> Any:
    """`within` lists the ops whose decompositions led to this node."""
    op, traced = node.target, example(node)
    args, kwargs = arguments(node, values)
    for each in node.all_input_nodes:
        if isinstance(values[each], Foreign):
            raise hlo.Unsupported(values[each].reason)
    if op is operator.getitem:
        return args[0][args[1]]
    if isinstance(traced, _NUMBERS) and not isinstance(op, torch._ops.OperatorBase):
        return op(*args, **kwargs)  # This is arithmetic on sizes, which are known here.
    for tensor in traced if isinstance(traced, tuple | list) else [traced]:
        if isinstance(tensor, torch.Tensor) and (reason := why_foreign(tensor)):
            raise hlo.Unsupported(reason)

    if any(isinstance(each, Variable) for each in args):
        if (result := lower_positions(node, args)) is not NotImplemented:
            return _conform(result, traced)
        args = as_elements(node, args)
    rule = rule_for(op)
    result = rule.apply(node, args, kwargs, values) if rule else NotImplemented
    if result is NotImplemented:
        result = _lower_decomposition(op, args, kwargs, within)
    return _conform(result, traced)


def _lower_decomposition(op: Any, args: Any, kwargs: Any, within: tuple[Any, ...]) -> Any:
    found = None if op in within else decomposition(op, args, kwargs)
    if found is None:
        raise hlo.Unsupported(f"it needs {op}, which has no rule" if within else "it has no rule")
    graph, values = found
    for node in graph.nodes:
        if node.op == "call_function":
            values[node] = _lower(node, values, (*within, op))
    return fx.node.map_arg(graph.output_node().args[0], values.__getitem__)


def _conform(result: Any, traced: Any) -> Any:
    """Rounds a rule's results to the types that PyTorch gives, and checks their shapes."""
    if isinstance(traced, tuple | list):
        return [_conform(*pair) for pair in zip(result, traced, strict=True)]
    if not isinstance(traced, torch.Tensor):
        return None if isinstance(result, hlo.Value) else result
    if result.rank != traced.dim() or any(
        isinstance(size, int) and size != ours
        for size, ours in zip(traced.shape, result.shape, strict=True)
    ):
        raise hlo.Unsupported(f"its rule gives {result.type}, and not {list(traced.shape)}")
    return result.to(traced.dtype)


def _op_name(node: fx.Node) -> str:
    op = node.target
    name = getattr(op, "__name__", "")
    if name in ("with_effects", "run_with_rng_state"):
        op = node.args[1]
    elif name.startswith(("auto_functionalized", "run_and_save_rng_state")):
        op = node.args[0]
    return str(op) if isinstance(op, torch._ops.OpOverload) else getattr(op, "__name__", str(op))
