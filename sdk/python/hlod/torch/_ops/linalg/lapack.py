"""Calls of LAPACK, in the form that the compiler's phase `solvers` recognises.

That phase puts hlod's own kernels in their place where those are faster. The routines' signatures
are in runtime/abi/lapack.cc.
"""

from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._hlo.module import emit
from hlod.torch._hlo.structure import ArrayType
from hlod.torch._hlo.value import array_type, make
from hlod.torch._ops.linalg.matrices import common_batch

_LETTERS = {torch.float32: "s", torch.float64: "d", torch.complex64: "c", torch.complex128: "z"}
_COMPLEX_NAMES = {"orgqr": "ungqr", "ormqr": "unmqr", "syevd": "heevd"}

INFO: ArrayType = (torch.int32, ())


def call(
    routine: str,
    operands: Sequence[Value],
    others: Sequence[ArrayType] = (),
    updated: int = 0,
    **options: str | bool,
) -> list[Value]:
    """Gives the operand that the routine updates, and then arrays of the `others` for each matrix.

    An option is a letter or a boolean.
    """
    a = operands[updated]
    _require_lapack_type(*operands)
    types = [(a.dtype, a.shape), *((dtype, (*a.shape[:-2], *shape)) for dtype, shape in others)]
    if any(x.size == 0 for x in operands):
        return [a, *(hlo.full(0, dtype, shape) for dtype, shape in types[1:])]

    def by_columns(arrays: Sequence[ArrayType]) -> str:
        return ", ".join(array_type(*each) + _layout(len(each[1]), a.rank) for each in arrays)

    name = _COMPLEX_NAMES.get(routine, routine) if a.dtype.is_complex else routine
    config = ", ".join(f"{key} = {_option(value)}" for key, value in options.items())
    attributes = {
        "custom_call_target": f'"lapack_{_LETTERS[a.dtype]}{name}_ffi"',
        "api_version": "API_VERSION_TYPED_FFI",
        "backend_config": f"{{{config}}}",
        "operand_layout_constraints": f"{{{by_columns([(x.dtype, x.shape) for x in operands])}}}",
        "output_to_operand_aliasing": f"{{{{0}}: ({updated}, {{}})}}",
    }
    whole = emit(f"({by_columns(types)})", "custom-call", operands, attributes)
    return [make(*each, "get-tuple-element", [whole], index=i) for i, each in enumerate(types)]


def solve_triangular(
    a: Value,
    b: Value,
    upper: bool,
    left: bool = True,
    unit: bool = False,
    how: str = "NO_TRANSPOSE",
) -> Value:
    """HLO has an op for this routine. `how` may also be TRANSPOSE or ADJOINT, which apply to a."""
    _require_lapack_type(a, b)
    a, b = common_batch(a, b)
    if b.size == 0:
        return b
    options = {"left_side": left, "lower": not upper, "unit_diagonal": unit, "transpose_a": how}
    return hlo.instruction("triangular-solve", (b.dtype, b.shape), a, b, **options)


def _require_lapack_type(*operands: Value) -> None:
    dtypes = {x.dtype for x in operands}
    if len(dtypes) > 1 or not dtypes <= _LETTERS.keys():
        raise hlo.Unsupported(
            f"LAPACK has no routine for {' with '.join(sorted(map(str, dtypes)))}"
        )


def _layout(rank: int, matrix_rank: int) -> str:
    order = list(reversed(range(rank)))
    if rank == matrix_rank:
        order[:2] = order[1], order[0]
    return f"{{{','.join(map(str, order))}}}" if order else ""


def _option(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{ord(value)} : ui8"
