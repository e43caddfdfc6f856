"""The errors that PyTorch raises for a factorization whose `info` is not 0."""

from typing import Any

import torch
from torch._higher_order_ops import effects

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.linalg.matrices import absent
from hlod.torch._ops.table import lowers

_CHECK_ERRORS = torch.ops.aten._linalg_check_errors.default

# PyTorch 2.9 does not know that this op has an effect, and so would drop it from every graph.
effects._register_effectful_op(_CHECK_ERRORS, effects._EffectType.ORDERED)


def check_info(info: Value, function: str) -> None:
    if "inv" in function or "solve" in function or "lu_factor" in function:
        reason = "the input matrix is singular"
    elif "cholesky" in function:
        reason = "the input is not positive-definite"
    else:
        reason = "the factorization could not be completed"
    kind = RuntimeError if "lu_factor" in function else torch.linalg.LinAlgError
    hlo.check(info.eq(0), kind, f"{function}: {reason}")


@lowers("higher_order::with_effects")
def with_effects(_token: Any, op: Any, *args: Any) -> list[Value | None]:
    """AOTAutograd threads an empty tensor through the ops that it must not drop or reorder."""
    if op is not _CHECK_ERRORS:
        raise hlo.Unsupported("it has side effects")
    check_info(*args)
    return [absent(torch.float32), None]


lowers("_linalg_check_errors")(check_info)
