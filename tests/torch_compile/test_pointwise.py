"""Elementwise ops, factories and assertions give what eager PyTorch gives, at the edges too."""

import pytest
import torch
from against_eager import check, compiled
from cases import check_cases, edges

slow = pytest.mark.slow

# x and y range over all pairs of edge values, and z is y without its zeros.
ANY = """
    x + y; x * y; x / y; x == y; x.logical_xor(y); x.logical_not(); x.isnan(); x.isinf(); x.bool()
    x * 0.1; x + True; x ** 2; torch.where(x == 0, x, 2.5); x * z[0, 1].real.double()
"""
ORDERED = """
    x < y; x >= 0.1; x.maximum(y); x.fmin(y); x.sign(); x.signbit(); x.copysign(y); x.isposinf()
"""
NUMBERS = """
    x - y; 3 - x; x.add(y, alpha=3); -x; x.abs(); x.addcmul(y, z, value=2); x.relu(); x.clamp(1, 3)
    x % z; x.fmod(z); x // z; x.div(z, rounding_mode="trunc"); x % 3; x.pow(y); x.clamp(y, z)
    x.floor(); x.round(); x.trunc(); x.atan2(y); x.log10(); x.sigmoid(); x.lgamma(); x.digamma()
"""
FLOATS = """
    x % y; x // y; x // 0.1; x.frac(); x.round(decimals=1); x.hypot(y); x.nextafter(y); x.frexp()
    x ** -2; 2 ** x; x.erfinv(); x.lerp(y, 0.75); F.silu(x); F.mish(x); F.elu(x, 2); F.softplus(x)
    F.hardswish(x); F.hardshrink(x); F.leaky_relu(x); F.threshold(x, 1, 5); F.hardsigmoid(x)
"""
INTEGERS = "x & y; x | 5; x ^ y; ~x; x << y; x >> y; x.gcd(y); x < 300; x + 300"
COMPLEX = "x.abs(); x.angle(); x.sgn(); x.conj_physical(); x.exp(); torch.polar(x.real, y.imag)"


@pytest.mark.parametrize(
    ("dtype", "cases"),
    [
        (torch.float32, ANY + ORDERED + NUMBERS + FLOATS),
        pytest.param(torch.int64, ANY + ORDERED + NUMBERS + INTEGERS, marks=slow),
        pytest.param(torch.float64, ANY + ORDERED + NUMBERS + FLOATS, marks=slow),
        pytest.param(torch.bfloat16, ANY + ORDERED + NUMBERS + FLOATS, marks=slow),
        pytest.param(torch.uint8, ANY + ORDERED + NUMBERS + INTEGERS, marks=slow),
        pytest.param(torch.bool, ANY + ORDERED, marks=slow),
        pytest.param(torch.complex64, ANY + COMPLEX, marks=slow),
    ],
    ids=lambda each: str(each) if isinstance(each, torch.dtype) else "",
)
def test_edge_values(dtype, cases):
    x, y = (each.contiguous() for each in torch.meshgrid([edges(dtype)] * 2, indexing="ij"))
    check_cases(cases, x=x, y=y, z=y.masked_fill(y == 0, 1))


def test_a_scalar_is_not_rounded_to_the_narrow_float_that_it_scales():
    x = torch.tensor([1e-3, -2e-4], dtype=torch.float16)
    check_cases("x * 1e6; x * scale; x / (1 / scale)", x=x, scale=torch.tensor(65536.0))


def test_a_bound_beyond_an_integer_type_does_not_wrap():
    x = torch.tensor([0, 1, 200], dtype=torch.uint8)
    assert compiled(lambda x: x.clamp(-1, 2))(x).tolist() == [0, 1, 2]


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder])
def test_an_integer_division_by_zero_raises(divide):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda x, y: divide(x, y))(torch.tensor([4, 5]), torch.tensor([2, 0]))


def test_an_assertion_is_checked_on_every_call():
    @compiled
    def root(x):
        torch._assert_async((x >= 0).all(), "a negative number")
        return x.sqrt()

    assert root(torch.tensor([4.0])) == 2
    with pytest.raises(RuntimeError, match="a negative number"):
        root(torch.tensor([-4.0]))


@slow
def test_gradients_of_activations():
    names = "relu gelu silu tanh sigmoid hardswish hardsigmoid hardtanh softplus softshrink elu"
    functions = [getattr(torch.nn.functional, name) for name in names.split()]
    x = torch.linspace(-4, 4, 33, requires_grad=True)
    check(
        lambda x: [torch.nn.functional.gelu(x, approximate="tanh")] + [f(x) for f in functions], x
    )


def test_foreach_ops_take_lists_of_mixed_types():
    cases = """
        torch._foreach_add([x, y], [x, y], alpha=2); torch._foreach_div([x, y], [2, 0.5])
        torch._foreach_addcdiv([x, y], [x, y], [x, y], [1, 2]); torch._foreach_pow(2, [x, y])
        torch._foreach_norm([x, y]); torch._foreach_mul([x, y], y[0])
    """
    check_cases(cases, x=torch.tensor([[1.0, -2], [3, 4]]), y=torch.tensor([5.0, 6]).double())


@slow
def test_factories_and_fake_quantisation():
    cases = """
        x.new_ones(2); torch.zeros_like(x, dtype=torch.bool); torch.eye(2, 3)
        torch.arange(9, 1, -2); torch.arange(0.5, 3, 0.25); torch.arange(2**60, 2**60 + 3)
        torch.linspace(4.3, -2, 7); torch.linspace(0, 1, 1); torch.logspace(0, 3, 7)
        torch.linspace(-3, 50, 50, dtype=torch.int64); torch.hann_window(7)
        torch.hamming_window(6, False, 0.5, 0.3); torch.kaiser_window(8, True, 5)
        torch.bartlett_window(5); torch.blackman_window(9); torch.blackman_window(1)
        torch.fake_quantize_per_tensor_affine(x, 0.3, 2, -5, 9)
    """
    check_cases(cases, x=torch.linspace(-4, 4, 33))


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_special_functions(dtype):
    unary = """i0 i0e i1 i1e erfcx ndtri log_ndtr airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1
        modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k1 spherical_bessel_j0"""
    binary = """chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v
        shifted_chebyshev_polynomial_w hermite_polynomial_h hermite_polynomial_he
        laguerre_polynomial_l legendre_polynomial_p"""
    cases = [f"special.{name}(x)" for name in unary.split()]
    cases += [f"special.{name}(y, {n})" for name in binary.split() for n in ("n", 5)]
    cases += ["y.polygamma(1)", "y.polygamma(3)", "special.zeta(n, y)"]
    cases += ["(40 * n).igamma(10 * x)", "torch.igammac(3e5 + n, 3e5 + 100 * y)"]
    tiny, wide = torch.logspace(-30, 0, 31), torch.linspace(-30, 30, 301)
    # Older releases get only five or six digits of some of these, even in f64.
    tolerance = 1e-9 if dtype == torch.float64 and torch.__version__ >= "2.16" else 1e-4
    check_cases(
        ";".join(cases),
        {"rtol": tolerance, "atol": tolerance},
        x=torch.cat([edges(dtype)[1:-2], tiny, wide]).to(dtype),
        y=torch.tensor([-2.3, -1, -0.4, 0, 0.2, 1, 1.7], dtype=dtype),
        n=torch.tensor([[-2], [0], [1], [2], [3.5], [9]], dtype=dtype),
    )


def test_a_number_too_large_for_f8_becomes_what_it_does_in_eager():
    x = torch.tensor([448, 460, 500, -1e4, torch.inf, torch.nan])
    check(lambda x: x.to(torch.float8_e4m3fn).float(), x)
