"""The `_foreach_` ops, each of which applies one op's rule to every tensor of a list."""

from collections.abc import Sequence
from typing import Any

from torch import fx

from hlod.torch._hlo import Operand, Value
from hlod.torch._nodes import example
from hlod.torch._ops.table import RULES, lowers

_OPS = """abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min clone copy cos cosh div
    erf erfc exp expm1 floor frac lerp lgamma log log10 log1p log2 max maximum minimum mul neg pow
    reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero"""
_OVERLOADS = ("", ".List", ".Scalar", ".ScalarList", ".ScalarAndTensor", ".Tensor")


def _for_each(name: str, op: str) -> None:
    def rule(*arguments: Any, alpha: Operand = 1, node: fx.Node) -> list[Value]:
        results = []
        for index, traced in enumerate(example(node)):
            items = [x[index] if isinstance(x, Sequence) else x for x in arguments]
            named = {"alpha": alpha, "dtype": traced.dtype}
            if name in ("addcdiv", "addcmul"):
                value = items.pop()
                named["value"] = value.select(0, index) if _is_vector(value) else value
            elif name in ("norm", "powsum"):
                items.pop()  # This is the dtype.
            results.append(RULES[f"aten::{op}"].call(items, named))
        return results

    lowers(*(f"_foreach_{name}{overload}" for overload in _OVERLOADS))(rule)


def _is_vector(x: Any) -> bool:
    return isinstance(x, Value) and x.rank == 1


for _name in _OPS.split():
    _for_each(_name, _name)
_for_each("norm", "linalg_vector_norm")
_for_each("powsum", "linalg__powsum")
