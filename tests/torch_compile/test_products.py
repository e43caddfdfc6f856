"""Products, Fourier transforms and distances."""

import math

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, compiled
from torch import fft

slow = pytest.mark.slow


def noise(dtype, *shapes, requires_grad=False):
    if dtype.is_floating_point or dtype.is_complex:
        return [torch.randn(shape, dtype=dtype, requires_grad=requires_grad) for shape in shapes]
    return [torch.randint(-9, 9, shape).to(dtype) for shape in shapes]


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        *(pytest.param(each, marks=slow) for each in (torch.int64, torch.uint8, torch.complex128)),
    ],
    ids=str,
)
def test_products(dtype):
    def products(x, y, v, w, bias):
        return (
            x[0] @ y[0],
            x @ y,
            x[0] @ v,
            v @ v,
            torch.vdot(v, v + 1),
            torch.addmm(bias, x[0], y[0], beta=2, alpha=3),
            torch.addmm(bias, x[0, :, :0], y[0, :0], beta=2),
            torch.baddbmm(bias, x, y, beta=0),
            torch.addbmm(bias, x, y, beta=2, alpha=3),
            torch.addbmm(bias, x[:0], y[:0], beta=2),
            torch.addmv(w, x[0], v, alpha=2),
            torch.addr(x[0], w, v, beta=3, alpha=2),
            torch.linalg.cross(x, x[:1] + 1, dim=1),
        )

    inputs = noise(dtype, (2, 3, 4), (2, 4, 5), (4,), (3,), (5,))
    check(products, *inputs, atol=1e-5, rtol=1e-5)


def test_a_bias_is_ignored_if_beta_is_zero_and_mixed_types_are_refused():
    x, nan = torch.randn(2, 3, 3), torch.full((3, 3), math.nan)
    check(
        lambda x, b: (b.addmm(*x, beta=0), b.addbmm(x, x, beta=0), b.addr(*x[0, :2], beta=0)),
        x,
        nan,
    )
    with pytest.raises(RuntimeError, match="dtype"):
        compiled(lambda x, y: x @ y, fallback=True)(x[0], x[1].bfloat16())


@slow
def test_bilinear_and_its_gradients():
    def layers(x, y, w):
        return (
            F.bilinear(x, y, w),
            F.bilinear(x[:1], y[:1], w[:1]),
            F.bilinear(x[:, :1], y, w[:, :1]),
        )

    check(layers, *noise(torch.float64, (5, 3), (5, 4), (2, 3, 4), requires_grad=True))


@slow
def test_quantised_products():
    x, scales = noise(torch.float32, (12, 16), (32,))
    check(
        lambda x, w, scales: (torch._int_mm(w, w.t()), torch._weight_int8pack_mm(x, w, scales)),
        *(x, torch.randint(-128, 128, (32, 16), dtype=torch.int8), scales),
        atol=1e-3,
        rtol=1e-4,
    )


@slow
@pytest.mark.skipif(torch.__version__ < "2.10", reason="this PyTorch traces it only for a GPU")
def test_grouped_products():
    def products(x, w, ends):
        return (
            torch._grouped_mm(x, w, ends * 8),
            torch._grouped_mm(x[:3], w, ends),
            torch._grouped_mm(w.mT, x.t(), ends * 8),
            torch._grouped_mm(x.t(), x, ends * 8),
            torch._grouped_mm(w.mT, w),
        )

    x, w = (each.bfloat16() for each in noise(torch.int8, (24, 16), (4, 16, 8)))
    check(products, x, w, torch.tensor([0, 1, 1, 3], dtype=torch.int32))


@pytest.mark.parametrize("gradients", [False, pytest.param(True, marks=slow)])
def test_fourier_transforms(gradients):
    def transforms(x, z):
        return (
            fft.fft(x, dim=1),
            fft.ifft(z, n=7, norm="ortho"),
            fft.fftn(z, norm="forward"),
            fft.rfftn(x, dim=(3, 0, 2, 1)),
            fft.rfft2(x, dim=(2, 0), norm="ortho"),
            fft.irfftn(z, s=(2, 3, 4, 6)),
            fft.irfft(z, n=5, dim=1, norm="forward"),
            fft.irfft(z, n=1),
            fft.hfft2(z),
            fft.ihfft(x),
            fft.fftfreq(5, 0.5, dtype=x.dtype) + fft.rfftfreq(8, dtype=x.dtype),
        )

    (x,), (z,) = (
        noise(dtype, (2, 3, 4, 5), requires_grad=gradients)
        for dtype in (torch.double, torch.cdouble)
    )
    check(lambda x, z: [each.contiguous() for each in transforms(x, z)], x, z)


@slow
def test_short_time_fourier_transform():
    signal, window = torch.randn(2, 400, requires_grad=True), torch.hann_window(50)
    check(
        lambda x, w: torch.stft(x, 50, 16, window=w, return_complex=True).abs(),
        *(signal, window),
        atol=1e-3,
        rtol=1e-4,
    )


@pytest.mark.parametrize("orders", [[2], pytest.param([0, 0.5, 1, 1.5, 3, math.inf], marks=slow)])
def test_distances_and_their_gradients(orders):
    x, y = noise(torch.float64, (2, 1, 6, 3), (3, 4, 3))
    x[0, 0, 1] = x[0, 0, 4] = y[0, 0]  # A distance of 0 has no derivative.
    x[0, 0, 2, 0] = y[0, 0, 0]

    def distances(x, y):
        return [(torch.cdist(x, y, p), F.pdist(x[0, 0], p)) for p in orders]

    check(distances, x.requires_grad_(), y.requires_grad_())


@slow
def test_distances_of_few_many_and_unusual_rows():
    def distances(x, odd):
        return (
            [F.pdist(each) for each in (x, x[:2], x[:1], x[:0], x[:3, :0])],
            torch.cdist(x[:30], x[30:70]),
            [torch.cdist(odd, x[:2], p) for p in (0, 1, 2, 3, math.inf)],
            torch.cdist(x[:2, :0], x[:3, :0], math.inf),
        )

    odd = torch.tensor([[math.nan, 1], [math.inf, 0]], dtype=torch.float64)
    check(distances, *noise(torch.float64, (700, 2)), odd)


@slow
def test_distances_of_more_rows_than_one_block_holds():
    inputs = noise(torch.float64, (2, 301, 100), (300, 100), requires_grad=True)
    check(lambda x, y: torch.cdist(x, y, 1), *inputs)
