"""What the lowering rules share. A rule tells JAX which StableHLO to emit for a primitive."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

PLATFORM = "hlod"


def is_hlod(backend: Any) -> bool:
    """The platform's name does not tell, since hlod shares it with XLA's CPU backend."""
    return backend is not None and PLATFORM in backend.platform_version


def add_rule(primitive: Any, rule: Callable[..., Any]) -> None:
    mlir.register_lowering(primitive, rule, platform=PLATFORM)


def add_formula(primitive: Any, formula: Callable[..., Any]) -> None:
    """Lowers a primitive that has one result as `formula`, which is written in JAX."""
    add_rule(primitive, mlir.lower_fun(formula, multiple_results=False))


def tensor_type(shape: Sequence[int], dtype: Any) -> Any:
    return mlir.ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(dtype))


def custom_call(
    target: str, config: str, operands: Any, types: Any, has_side_effect: bool = False
) -> list[Any]:
    call = stablehlo.CustomCallOp(
        types,
        operands,
        call_target_name=mlir.ir.StringAttr.get(target),
        backend_config=mlir.ir.StringAttr.get(config),
        has_side_effect=mlir.ir.BoolAttr.get(has_side_effect),
    )
    return list(call.results)
