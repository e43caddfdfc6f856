"""PyTorch's dtypes as HLO's element types, and Python's numbers as HLO's literals."""

import ctypes
import math

import torch

Number = bool | int | float | complex

ELEMENT_TYPES: dict[torch.dtype, str] = {
    torch.bool: "pred",
    torch.int8: "s8",
    torch.int16: "s16",
    torch.int32: "s32",
    torch.int64: "s64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.float8_e4m3fn: "f8e4m3fn",
    torch.float8_e4m3fnuz: "f8e4m3fnuz",
    torch.float8_e5m2: "f8e5m2",
    torch.float8_e5m2fnuz: "f8e5m2fnuz",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "c64",
    torch.complex128: "c128",
}


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def opmath(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in, which is f32 for the narrower floats."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def lowest(dtype: torch.dtype) -> Number:
    if is_integer(dtype):
        return int(torch.iinfo(dtype).min)
    return False if dtype == torch.bool else -math.inf


def highest(dtype: torch.dtype) -> Number:
    if is_integer(dtype):
        return int(torch.iinfo(dtype).max)
    return True if dtype == torch.bool else math.inf


def literal(number: Number, dtype: torch.dtype) -> str:
    """Spells the number as C++ would convert it: an integer wraps, and a float may overflow."""
    if dtype == torch.bool:
        return "true" if number else "false"
    if dtype.is_complex:
        part = dtype.to_real()
        return f"({literal(number.real, part)}, {literal(number.imag, part)})"
    if dtype.is_floating_point:
        real = float(number.real)
        return repr(real if dtype == torch.float64 else ctypes.c_float(real).value)
    limits = torch.iinfo(dtype)
    return str((int(number.real) - limits.min) % 2**limits.bits + limits.min)
