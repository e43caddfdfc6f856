"""Matrix products, factorizations, solves, Fourier transforms and distances."""

from hlod.torch._ops.linalg import (
    cholesky,
    distances,
    errors,
    exponential,
    fft,
    lu,
    products,
    qr,
    spectral,
    trilinear,
)

__all__ = [
    "cholesky",
    "distances",
    "errors",
    "exponential",
    "fft",
    "lu",
    "products",
    "qr",
    "spectral",
    "trilinear",
]
