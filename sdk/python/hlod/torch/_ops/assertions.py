"""Ops that only check something."""

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.table import lowers


@lowers("_assert_async", "_assert_async.msg", "_assert_scalar")
def assert_(holds: Operand, message: str = "") -> None:
    message = message or "Expected Tensor with single nonzero value, but got zero"
    if isinstance(holds, Value):
        hlo.check(holds.to(torch.bool), RuntimeError, message)
    elif not holds:
        hlo.check(hlo.full(False, torch.bool), RuntimeError, message)


@lowers("sym_constrain_range")
def constrain_range(size: int, *, min: int | None, max: int | None) -> None:
    holds = (min is None or min <= size) and (max is None or size <= max)
    assert_(holds, f"Invalid value range for {size} between [{min}, {max}].")


@lowers("sym_constrain_range_for_size")
def constrain_size(size: int, *, min: int | None, max: int | None) -> None:
    constrain_range(size, min=min or 0, max=max)


# Tracing has made this check, and guards keep it true.
lowers("_assert_tensor_metadata")(lambda: None)
