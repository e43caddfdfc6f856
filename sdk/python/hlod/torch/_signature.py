"""All that a compiled part may assume about one of its inputs."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._C._dynamo.guards import TensorGuards

from hlod.torch._lowering import Foreign, why_foreign
from hlod.torch._nodes import Values, example


class TensorType(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_lazy: bool
    """PyTorch has yet to conjugate or negate what the memory holds, or to allocate zeros."""
    offset: int = 0
    """Where it begins in its storage, if the part can tell."""


class Constant(NamedTuple):
    value: Any
    spelling: str
    """This tells apart what Python takes as equal, such as 0.0 and -0.0."""


def signature(x: Any) -> Hashable:
    if isinstance(x, torch.Tensor):
        if reason := why_foreign(x):
            return Foreign(reason)
        if not torch._C._has_storage(x):
            return Foreign("a tensor has no memory of its own, as under vmap")
        is_lazy = x.is_conj() or x.is_neg() or x._is_zerotensor()
        return TensorType(x.dtype, tuple(x.shape), x.stride(), is_lazy)
    if isinstance(x, int | float | complex):
        return Constant(x, repr(x))
    if x is None or isinstance(x, torch.fx.GraphModule):
        return Constant(x, "")
    return Foreign(f"an argument is a {type(x).__name__}")


Signatures = frozenset[tuple[fx.Node, Hashable]]
"""A set remembers its hash, so it is quick to look up however large it is."""


def is_steady(node: fx.Node) -> bool:
    """Whether the node was traced as a tensor of fixed sizes, so its signature seldom changes."""
    x = example(node)
    return isinstance(x, torch.Tensor) and all(isinstance(size, int) for size in x.shape)


class SteadySignatures:
    """Gives the signatures of a model's hundreds of weights without reading each in Python.

    It keeps its last answer, with one of Dynamo's guards that tells whether that still holds.
    """

    def __init__(self, nodes: Sequence[fx.Node]) -> None:
        self._nodes = nodes
        self._last: tuple[TensorGuards, Signatures] | None = None
        # Two sets that are equal but not the same would be compared member by member at each call.
        self._intern = lru_cache(lambda signatures: signatures)

    def of(self, values: Values) -> Signatures:
        tensors = [values[node] for node in self._nodes]
        if (last := self._last) and last[0].check(*tensors):
            return last[1]
        each = [signature(x) for x in tensors]
        signatures: Signatures = self._intern(frozenset(zip(self._nodes, each, strict=True)))
        if all(isinstance(one, TensorType) for one in each):
            guard = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
            self._last = guard, signatures
        return signatures
