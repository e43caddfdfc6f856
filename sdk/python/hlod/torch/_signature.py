"""All that a compiled part may assume about one of its inputs."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from hlod.torch._lowering import Foreign, why_foreign


class TensorType(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_lazy: bool
    """PyTorch has yet to conjugate or negate what the memory holds."""


class Constant(NamedTuple):
    value: Any
    spelling: str
    """This tells apart what Python takes as equal, such as 0.0 and -0.0."""


def signature(x: Any) -> Hashable:
    if isinstance(x, torch.Tensor):
        if reason := why_foreign(x):
            return Foreign(reason)
        return TensorType(x.dtype, tuple(x.shape), x.stride(), x.is_conj() or x.is_neg())
    if isinstance(x, int | float | complex):
        return Constant(x, repr(x))
    if x is None or isinstance(x, torch.fx.GraphModule):
        return Constant(x, "")
    return Foreign(f"an argument is a {type(x).__name__}")
