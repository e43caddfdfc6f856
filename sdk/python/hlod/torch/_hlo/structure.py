"""A module's parameters, computations and checks, and instructions that have no function here."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from hlod.torch._hlo.module import Check, Supply, Unsupported, current, emit, tuple_of
from hlod.torch._hlo.value import Dims, Value, array_type, full, make, where

ArrayType = tuple[torch.dtype, Dims]


def parameter(dtype: torch.dtype, shape: Dims) -> Value:
    owner = current().computation
    owner.parameters += 1
    return make(dtype, shape, "parameter", [owner.parameters - 1])


def supplied(supply: Supply, dtype: torch.dtype, shape: Dims) -> Value:
    """A parameter whose argument `supply` makes before each run, as a tensor without gaps."""
    if current().computation is not current().entry:
        raise Unsupported("a loop or a branch cannot draw random numbers")
    current().supplies.append(supply)
    return parameter(dtype, shape)


def check(holds: Value, kind: type[Exception], message: str) -> None:
    """Has the caller raise an error after the run, unless every element of `holds` is true.

    HLO cannot fail, and would clamp an index that PyTorch refuses.
    """
    module = current()
    place = f" (at {module.source})" if module.source else ""
    add_check(Check(holds.prod(range(holds.rank)), kind, message + place))


def add_check(new: Check) -> None:
    checks = current().computation.checks
    if checks is None:
        raise Unsupported("this loop cannot hold a check of the data")
    checks.append(new)


def failed_check() -> Value:
    """The number of the first check that fails, counted from 1, or else 0."""
    number = full(0, torch.int32)
    for index, each in reversed(list(enumerate(current().computation.checks or [], 1))):
        number = where(each.holds, number, index)
    return number


def computation(body: Callable[..., Value | Sequence[Value]], types: Sequence[ArrayType]) -> str:
    """Calls `body` with parameters of these types, and names the computation that it describes."""
    module = current()
    with module.nested() as nested:
        result = body(*[parameter(dtype, shape) for dtype, shape in types])
    root = f"{result.type} copy({result})" if isinstance(result, Value) else tuple_of(result)
    return module.add_callee(nested.body(root))


def instruction(op: str, type: ArrayType, *operands: Value, **attributes: Any) -> Value:
    return make(*type, op, operands, **attributes)


def instructions(
    op: str, types: Sequence[ArrayType], *operands: Value | str, **attributes: Any
) -> list[Value]:
    """An instruction whose result is a tuple, taken apart."""
    whole = emit(f"({', '.join(array_type(*each) for each in types)})", op, operands, attributes)
    return [make(*each, "get-tuple-element", [whole], index=i) for i, each in enumerate(types)]
