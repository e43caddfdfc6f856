"""How a function becomes the rule for an op.

A rule takes the op's positional arguments in the schema's order, with defaults filled in, and with
an hlo.Value for each tensor. It may leave out trailing ones that it does not need. Sizes are plain
integers. Its keyword-only parameters get the schema's arguments of those names, or these three:

    dtype    the type of the op's first result
    node     the FX node, whose traced example shows the strides that PyTorch would give
    scope    the value of each earlier node of that node's graph

Its results are converted to the types that PyTorch gives, so it may compute in a wider one.
It may return NotImplemented, to have PyTorch's decomposition lowered instead, or raise
hlo.Unsupported, to have PyTorch run the op.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import fx

from hlod.torch._nodes import Values, example

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def apply(
        self, node: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any], scope: Values
    ) -> Any:
        positional, named = list(args), dict(kwargs)
        if isinstance(node.target, torch._ops.OpOverload):
            formals = node.target._schema.arguments
            named |= {formal.name: value for formal, value in zip(formals, args, strict=False)}
            for formal in formals[len(args) :]:
                value = named.setdefault(formal.name, formal.default_value)
                if not formal.kwarg_only:
                    positional.append(value)
        traced = example(node)
        results = traced if isinstance(traced, tuple | list) else [traced]
        dtype = next((x.dtype for x in results if isinstance(x, torch.Tensor)), None)
        return self.call(positional, named | {"dtype": dtype, "node": node, "scope": scope})

    def call(self, positional: list[Any], named: dict[str, Any]) -> Any:
        """Passes on only the arguments that the function takes."""
        count, names = self._wants
        return self.function(*positional[:count], **{n: named[n] for n in names if n in named})

    @cached_property
    def _wants(self) -> tuple[int | None, list[str]]:
        """How many positional arguments the function takes, and which by name."""
        formals = inspect.signature(self.function, follow_wrapped=False).parameters.values()
        names = [each.name for each in formals if each.kind == each.KEYWORD_ONLY]
        takes_all = any(each.kind == each.VAR_POSITIONAL for each in formals)
        return None if takes_all else len(formals) - len(names), names


RULES: dict[str, Rule] = {}
"""By names such as "aten::add.Tensor", since not every release of PyTorch has every op."""


def lowers(*names: str) -> Callable[[Function], Function]:
    """Each name is of one overload: "add.Tensor", "relu" for the default, or "prims::iota"."""

    def register(function: Function) -> Function:
        for name in names:
            qualified = name if "::" in name else f"aten::{name}"
            assert qualified not in RULES, f"{name} has two rules"
            RULES[qualified] = Rule(function)
        return function

    return register


def rule_for(op: Any) -> Rule | None:
    if isinstance(op, torch._ops.HigherOrderOperator):
        return RULES.get(f"higher_order::{op.name()}")
    return RULES.get(op.name()) if isinstance(op, torch._ops.OpOverload) else None
