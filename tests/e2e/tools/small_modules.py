"""HLO text for the tests of hloc and the Python package."""

import ml_dtypes
import numpy as np

ADD = """\
HloModule add
ENTRY main {
  x = f32[2,3] parameter(0)
  y = f32[2,3] parameter(1)
  ROOT sum = f32[2,3] add(x, y)
}
"""

DTYPES = {
    "pred": np.bool_,
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "c64": np.complex64,
    "c128": np.complex128,
    "bf16": ml_dtypes.bfloat16,
    "s4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}


def identity(*types):
    """Returns its arguments, which have these types."""
    parameters = "".join(f"  p{i} = {type} parameter({i})\n" for i, type in enumerate(types))
    names = ", ".join(f"p{i}" for i in range(len(types)))
    root = f"  ROOT all = ({', '.join(types)}) tuple({names})\n"
    return f"HloModule identity\nENTRY main {{\n{parameters}{root}}}\n"


def counting(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) % 7).reshape(shape).astype(dtype)
