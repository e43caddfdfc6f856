"""Ops that compute each element of the result from the same element of each operand."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.table import lowers


def operand(x: Operand, dtype: torch.dtype) -> Value:
    """Brings an operand to the type that an op with a result of `dtype` computes in."""
    return x.to(dtype).widened() if isinstance(x, Value) else hlo.full(x, hlo.opmath(dtype))


def promoted(*operands: Operand) -> list[Value]:
    """Converts operands to their common type, by PyTorch's rules for numbers and scalar tensors."""

    def stand_in(x: Operand) -> Any:
        if not isinstance(x, Value):
            return x
        return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")

    dtype = torch.result_type(*map(stand_in, operands))
    return [operand(x, dtype).to(dtype) for x in operands]


def arithmetic(formula: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands, dtype: formula(*(operand(x, dtype) for x in operands))


def comparison(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda x, y: compare(*promoted(x, y))


for _name, _op in {
    "cos": "cosine",
    "erf": "erf",
    "exp": "exponential",
    "log": "log",
    "neg": "negate",
    "rsqrt": "rsqrt",
    "sigmoid": "logistic",
    "sin": "sine",
    "sqrt": "sqrt",
    "tanh": "tanh",
    "maximum": "maximum",
    "minimum": "minimum",
}.items():
    lowers(_name)(arithmetic(partial(hlo.apply, _op)))

for _name, _compare in {
    "eq": Value.eq,
    "ne": Value.ne,
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "ge": Value.__ge__,
}.items():
    lowers(f"{_name}.Tensor", f"{_name}.Scalar")(comparison(_compare))

lowers("mul.Tensor", "mul.Scalar")(arithmetic(lambda x, y: x * y))
lowers("div.Tensor", "div.Scalar")(arithmetic(lambda x, y: x / y))
lowers("reciprocal")(arithmetic(lambda x: 1 / x))
lowers("relu")(arithmetic(lambda x: hlo.maximum(x, 0)))
lowers("silu")(arithmetic(lambda x: x * hlo.apply("logistic", x)))
lowers("pow.Tensor_Scalar")(arithmetic(lambda x, y: x**y))
lowers("bitwise_and.Tensor")(arithmetic(lambda x, y: x & y))
lowers("bitwise_or.Tensor")(arithmetic(lambda x, y: x | y))
lowers("bitwise_not")(lambda x: ~x)


@lowers("add.Tensor", "add.Scalar")
def add(x: Operand, y: Operand, *, alpha: hlo.Number, dtype: torch.dtype) -> Value:
    y = operand(y, dtype)
    return operand(x, dtype) + (y if alpha == 1 else y * alpha)


@lowers("sub.Tensor", "sub.Scalar")
def sub(x: Operand, y: Operand, *, alpha: hlo.Number, dtype: torch.dtype) -> Value:
    y = operand(y, dtype)
    return operand(x, dtype) - (y if alpha == 1 else y * alpha)


@lowers("where.self")
def where(condition: Value, x: Value, y: Value, *, dtype: torch.dtype) -> Value:
    return hlo.where(condition.to(torch.bool), x.to(dtype), y.to(dtype))


@lowers("gelu")
def gelu(x: Value, *, approximate: str) -> Value:
    x = x.widened()
    if approximate == "tanh":
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))
        return 0.5 * x * (1 + hlo.apply("tanh", inner))
    return 0.5 * x * (1 + hlo.apply("erf", x * math.sqrt(0.5)))
