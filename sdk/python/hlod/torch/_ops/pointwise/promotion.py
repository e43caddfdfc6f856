"""Brings the operands of an elementwise op to one type, so that its rule is a bare formula."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.table import lowers

Formula = Callable[..., Value]

# An op's overloads differ in which operands are Python numbers, and that is all one to a formula.
_OVERLOADS = """Tensor Scalar Tensor_Tensor Tensor_Scalar Scalar_Tensor Scalar_Self Scalar_Other
    self_scalar other_scalar n_scalar x_scalar""".split()  # noqa: SIM905


def overloads(names: str) -> list[str]:
    """Lists the overloads that these ops may have. Spaces separate the names."""
    plain = [name for name in names.split() if "::" not in name]
    return [*names.split(), *(f"{name}.{overload}" for name in plain for overload in _OVERLOADS)]


def operand(x: Operand, dtype: torch.dtype) -> Value:
    """Brings an operand to the type that an op with a result of `dtype` computes in.

    A scalar is not rounded to a narrow float on the way, so f16 may be scaled by 65536.
    """
    if isinstance(x, Value) and x.rank:
        return x.to(dtype).widened()
    return hlo.full(x, hlo.opmath(dtype))


def rounded(x: Operand, dtype: torch.dtype) -> Value:
    """As `operand`, for the ops that do round a scalar."""
    return operand(x, dtype).to(dtype).widened()


def in_double(x: Operand, dtype: torch.dtype) -> Value:
    """As `rounded`, for a formula that would lose too many of f32's digits."""
    return rounded(x, dtype).to(torch.float64)


def common_type(*operands: Operand) -> torch.dtype:
    """A number or a scalar tensor counts only if it is of a higher kind than the other operands."""

    def stand_in(x: Operand) -> Any:
        if not isinstance(x, Value):
            return x
        return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")

    if all(isinstance(x, Value) and x.rank for x in operands):
        return reduce(torch.promote_types, [x.dtype for x in operands if isinstance(x, Value)])
    return torch.result_type(*map(stand_in, operands))


def promoted(*operands: Operand) -> list[Value]:
    """Converts two operands to their common type."""
    dtype = common_type(*operands)
    return [operand(x, dtype).to(dtype) for x in operands]


def elementwise(names: str, convert: Formula = operand) -> Callable[[Formula], Formula]:
    """Makes a formula the rule for these ops. Every argument reaches it as an array of one type."""

    def register(formula: Formula) -> Formula:
        def rule(*operands: Operand | None, dtype: torch.dtype) -> Value:
            return formula(*(None if x is None else convert(x, dtype) for x in operands))

        lowers(*overloads(names))(rule)
        return formula

    return register


def formulas(table: Mapping[str, Formula], convert: Formula = operand) -> None:
    for names, formula in table.items():
        elementwise(names, convert)(formula)
