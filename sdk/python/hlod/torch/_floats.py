"""Keeps a Python float that changes, such as a scheduled learning rate, from causing new traces.

Dynamo passes such a float in a tensor. AOTAutograd keeps that only if the float is an operand of
plain arithmetic, and otherwise has the function traced again for each value. So its other common
uses are rewritten as arithmetic first.
"""

import operator
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils import _pytree as pytree

_FACTORS = {"add": "alpha", "sub": "alpha", "addcmul": "value", "addcdiv": "value"}
"""These ops multiply their second argument by the keyword argument that is named here."""

_TAKE_TENSORS = {"lerp", "pow", "clamp", "clamp_min", "clamp_max", "masked_fill", "fill"}
_TAKE_TENSORS |= {"sub", "_foreach_mul", "_foreach_div"}
_DIFFERENTIATE_OTHERWISE = {"pow", "clamp", "clamp_min", "clamp_max"}
"""At a bound or at zero, the gradients of these ops depend on whether they were given a tensor."""
_OPERATORS = (operator.pow, operator.sub)


def keep_floats_variable(module: fx.GraphModule) -> None:
    floats = [node for node in module.graph.nodes if _is_float(node)]
    users = {user: None for node in floats for user in node.users}
    for node in users:
        with module.graph.inserting_before(node):
            _rewrite(node)
    if users:
        module.recompile()


def _rewrite(node: fx.Node) -> None:
    def call(function: Any, *args: Any) -> fx.Node:
        new = node.graph.call_function(function, args)
        new.meta["stack_trace"] = node.meta.get("stack_trace")
        return new

    name = _op_name(node)
    keyword = _FACTORS.get(name.removeprefix("_foreach_"))
    if keyword and _is_float(node.kwargs.get(keyword)) and len(node.args) > 1:
        if _precise_type(node.args) and _precise_type(node.args[1]):
            node.update_arg(1, call(_scaled, node.args[1], node.kwargs[keyword]))
            node.kwargs = {key: x for key, x in node.kwargs.items() if key != keyword}
    elif name in _DIFFERENTIATE_OTHERWISE and any(x.requires_grad for x in _tensors(node.args)):
        return
    elif name in _TAKE_TENSORS and (dtype := _precise_type(node.args)):
        # Both bounds of a clamp must be tensors, or neither.
        def converted(x: Any) -> Any:
            return call(_tensor, x, dtype) if _is_float(x) or type(x) in (int, float) else x

        node.args = tuple(map(converted, node.args))
        node.kwargs = {key: x if key == keyword else converted(x) for key, x in node.kwargs.items()}


def _scaled(tensors: Any, factor: float) -> Any:
    return tensors * factor if isinstance(tensors, torch.Tensor) else [x * factor for x in tensors]


def _tensor(number: float, dtype: torch.dtype) -> torch.Tensor:
    return torch.ones((), dtype=dtype, device="cpu") * number


def _op_name(node: fx.Node) -> str:
    """The name of a method or a function of PyTorch's, whether or not it works in place."""
    if node.op == "call_method":
        return str(node.target).removesuffix("_")
    name = getattr(node.target, "__name__", "")
    is_ours = node.target is getattr(torch, name, None) or node.target in _OPERATORS
    return name.removesuffix("_") if is_ours else ""


def _is_float(x: Any) -> bool:
    return isinstance(x, fx.Node) and isinstance(x.meta.get("example_value"), torch.SymFloat)


def _tensors(args: Any) -> list[torch.Tensor]:
    examples: list[Any] = []
    fx.node.map_arg(args, lambda node: examples.append(node.meta.get("example_value")))
    return [x for x in pytree.tree_leaves(examples) if isinstance(x, torch.Tensor)]


def _precise_type(args: Any) -> torch.dtype | None:
    """The type of the float tensors among `args`, if a float loses nothing by taking it."""
    tensors = _tensors(args)
    dtypes = {x.dtype for x in tensors} - {torch.bool}
    is_plain = all(
        isinstance(x, FakeTensor) and x.is_cpu and x.layout is torch.strided for x in tensors
    )
    return dtypes.pop() if is_plain and dtypes in ({torch.float32}, {torch.float64}) else None
