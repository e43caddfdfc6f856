"""Discrete Fourier transforms. PyTorch builds all of torch.fft and stft on the three here."""

import math
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

Dims = Sequence[int]

_MOST_DIMS = 3
"""HLO's op transforms up to this many dimensions, which must be the last."""

_EXPONENTS = (0, 0.5, 1)
"""Each normalization divides by this power of the number of points."""


@lowers("_fft_c2c")
def complex_to_complex(x: Value, dims: Dims, normalization: int, forward: bool) -> Value:
    for start in range(0, len(dims), _MOST_DIMS):
        x = _transform("FFT" if forward else "IFFT", x, dims[start : start + _MOST_DIMS])
    return _normalized(x, [x.shape[d] for d in dims], normalization, forward)


@lowers("_fft_r2c")
def real_to_complex(x: Value, dims: Dims, normalization: int, onesided: bool) -> Value:
    if not onesided:
        return complex_to_complex(x.to(x.dtype.to_complex()), dims, normalization, True)
    half = complex_to_complex(
        _transform("RFFT", x, dims[-_MOST_DIMS:]), dims[:-_MOST_DIMS], 0, True
    )
    return _normalized(half, [x.shape[d] for d in dims], normalization, True)


@lowers("_fft_c2r")
def complex_to_real(x: Value, dims: Dims, normalization: int, length: int) -> Value:
    x = x.pad({dims[-1]: (0, length // 2 + 1 - x.shape[dims[-1]])})
    for d in dims[:-_MOST_DIMS]:
        x = _transform("IFFT", x, [d])
    x = _transform("IRFFT", x, dims[-_MOST_DIMS:], length)
    return _normalized(x, [x.shape[d] for d in dims], normalization, False)


lowers("prims::fft_c2c")(lambda x, *, dim, forward: complex_to_complex(x, dim, 0, forward))
lowers("prims::fft_r2c")(lambda x, *, dim, onesided: real_to_complex(x, dim, 0, onesided))
lowers("prims::fft_c2r")(lambda x, *, dim, last_dim_size: complex_to_real(x, dim, 0, last_dim_size))


@lowers("fft_fftfreq")
def fftfreq(n: int, spacing: float, *, dtype: torch.dtype) -> Value:
    k = hlo.iota([n], 0)
    return _frequencies(hlo.where(k < (n + 1) // 2, k, k - n), n * spacing, dtype)


@lowers("fft_rfftfreq")
def rfftfreq(n: int, spacing: float, *, dtype: torch.dtype) -> Value:
    return _frequencies(hlo.iota([n // 2 + 1], 0), n * spacing, dtype)


def _frequencies(cycles: Value, period: float, dtype: torch.dtype) -> Value:
    return cycles.to(dtype).widened() * (1 / period if period else math.inf)


def _transform(kind: str, x: Value, dims: Dims, length: int | None = None) -> Value:
    """`length` is that of the last dimension of a real result."""
    if x.dtype.to_real() not in (torch.float32, torch.float64) or 0 in [x.shape[d] for d in dims]:
        raise hlo.Unsupported(f"a CPU has no Fourier transform of {x.type}")
    dims = [x.axis(d) for d in dims]
    order = [d for d in range(x.rank) if d not in dims] + dims
    x = x.permute(order)
    *rest, last = x.shape
    lengths = [*rest[x.rank - len(dims) :], length or last]
    dtype = x.dtype.to_real() if kind == "IRFFT" else x.dtype.to_complex()
    shape = [*rest, last // 2 + 1 if kind == "RFFT" else lengths[-1]]
    result = hlo.instruction("fft", (dtype, shape), x, fft_type=kind, fft_length=lengths)
    return result.permute([order.index(d) for d in range(x.rank)])


def _normalized(x: Value, lengths: Dims, normalization: int, forward: bool) -> Value:
    """HLO's inverse transforms have already divided by the number of points."""
    scale = math.prod(lengths) ** ((0 if forward else 1) - _EXPONENTS[normalization])
    return x if scale == 1 else x * scale
