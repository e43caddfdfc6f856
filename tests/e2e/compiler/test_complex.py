"""Complex functions at infinities, NaN, signed zeros, branch cuts and the ends of the range."""

import itertools

import numpy as np
import pytest

INF, NAN = np.inf, np.nan
NAMES = {np.complex64: "c64", np.complex128: "c128"}
CONFIGURATIONS = [("eager", "cpu"), ("1", "cpu"), ("2", "cpu"), ("2", "cpu:portable")]
every_dtype = pytest.mark.parametrize("dtype", NAMES)


def results(hlod, op, *arguments):
    """The op's result in each configuration, by the configuration's name."""
    shape = f"{NAMES[arguments[0].dtype.type]}[{len(arguments[0])}]"
    result = f"f{4 * arguments[0].itemsize}[{len(arguments[0])}]" if op == "abs" else shape
    names = "ab"[: len(arguments)]
    parameters = " ".join(f"{name} = {shape} parameter({i})" for i, name in enumerate(names))
    module = f"HloModule m ENTRY e {{ {parameters} r = {result} {op}({', '.join(names)}) }}"
    return {
        f"level {level} on {target}": hlod.compile(module, level=level, target=target).run(
            *arguments
        )[0]
        for level, target in CONFIGURATIONS
    }


def grid(dtype, sizes):
    parts = [*sizes, *(-size for size in sizes), NAN]
    return np.array([complex(x, y) for x, y in itertools.product(parts, parts)], dtype)


def edges(dtype):
    info = np.finfo(dtype)
    overflow = np.log(info.max)
    small = [0.0, info.tiny * 4, np.sqrt(info.tiny) / 8, info.eps / 8, 1e-3]
    large = [30, overflow + 0.2, overflow * 1.5, np.sqrt(info.max) * 8, info.max, INF]
    return grid(dtype, [*small, 0.5, 1, 1 + info.eps, 2, *large])


def mismatches(found, exact, dtype, has_signs=True):
    """Each part is held to its own size. What is below the normal range counts as zero.
    `has_signs` says where the signs of zeros and infinities matter."""
    info = np.finfo(dtype)
    wrong = np.zeros(len(found), bool)
    for part in np.real, np.imag:
        ours, theirs = part(found), part(exact).astype(info.dtype)
        ours, theirs = (
            np.where(has_signs | (abs(x) >= info.tiny) & np.isfinite(x), x, abs(x))
            for x in (ours, theirs)
        )
        is_close = np.isclose(ours, theirs, 8 * info.eps, 4 * info.tiny, equal_nan=True)
        wrong |= ~is_close | (np.signbit(ours) != np.signbit(theirs)) & ~np.isnan(theirs)
    return wrong


def assert_matches(hlod, op, arguments, exact, has_signs=True):
    for name, found in results(hlod, op, *arguments).items():
        wrong = np.flatnonzero(mismatches(found, exact, arguments[0].dtype, has_signs))
        cases = [f"{[x[i] for x in arguments]}: {found[i]}, not {exact[i]}" for i in wrong[:8]]
        assert not cases, f"{len(wrong)} are wrong at {name}:\n" + "\n".join(cases)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def joined(real, imaginary):
    z = real.astype(np.clongdouble)
    z.imag = imaginary
    return z


def expm1(z):
    x, y = z.real, z.imag
    near_one = np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2 + 0
    usual = joined(np.where(x < 1, near_one, np.exp(z).real - 1), np.exp(z).imag)
    return np.where(np.isfinite(y), usual, complex(NAN, NAN))


def log1p(z):
    x, y = z.real, z.imag
    plain = np.log(joined(1 + x, y))
    near_zero = np.log1p(x * (2 + x) + y * y) / 2
    return joined(np.where(abs(x) < 0.1, near_zero, plain.real), plain.imag)


# NumPy takes these from the C library's long double functions, which follow Annex G.
ORACLES = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exponential": np.exp,
    "exponential-minus-one": expm1,
    "log": np.log,
    "log-plus-one": log1p,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": lambda z: np.where(~np.isfinite(z.real) & (z.imag == 0), complex(NAN, NAN), np.tan(z)),
    "asin": np.arcsin,
    "acos": np.arccos,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}


@every_dtype
@pytest.mark.parametrize("op", ORACLES)
def test_a_function_follows_c(hlod, op, dtype):
    z = edges(dtype)
    # C leaves some signs open where the angle is unknown.
    has_signs = np.isfinite(z.imag) | (op != "exponential")
    assert_matches(hlod, op, [z], ORACLES[op](z.astype(np.clongdouble)), has_signs)


@every_dtype
@pytest.mark.parametrize("op", ["sign", "rsqrt"])
def test_no_intermediate_value_overflows(hlod, op, dtype):
    z = edges(dtype)
    z = z[np.isfinite(z) & (z != 0)]
    exact = z.astype(np.clongdouble)
    top = exact if op == "sign" else np.sqrt(exact).conj()
    assert_matches(hlod, op, [z], joined(top.real / abs(exact), top.imag / abs(exact)))


@every_dtype
def test_division_follows_c(hlod, dtype):
    info = np.finfo(dtype)
    z = grid(dtype, [0.0, info.tiny * 4, 3, info.max / 2, INF])
    a, b = (x.ravel() for x in np.meshgrid(z, z))
    p, q = a.astype(np.clongdouble), b.astype(np.clongdouble)
    norm = q.real**2 + q.imag**2
    exact = joined(
        (p.real * q.real + p.imag * q.imag) / norm, (p.imag * q.real - p.real * q.imag) / norm
    )
    is_usual = np.isfinite(a) & np.isfinite(b) & (b != 0)
    assert_matches(hlod, "divide", [a[is_usual], b[is_usual]], exact[is_usual], has_signs=False)
    for found in results(hlod, "divide", a, b).values():
        assert np.isinf(found[np.isinf(a) & np.isfinite(b)]).all()
        assert np.isinf(found[np.isfinite(a) & (a != 0) & (b == 0)]).all()
        assert (found[np.isfinite(a) & np.isinf(b)] == 0).all()


C = complex
# For each op, rows of its arguments and its result. C does not define these, and XLA does.
CASES = {
    "sign": [(C(-0.0, -0.0), C(-0.0, -0.0)), (C(INF, 2), C(NAN, 0)), (C(NAN, 0), C(NAN, NAN))],
    "rsqrt": [
        (C(0, 0), C(INF, NAN)),
        (C(4, 0), C(0.5, -0.0)),
        (C(-4, 0), C(0, -0.5)),
        (C(-4, -0.0), C(0, 0.5)),
        (C(INF, 2), C(0, -0.0)),
        (C(NAN, -INF), C(0, 0)),
    ],
    "logistic": [(C(INF, 0), 1), (C(-INF, 0), 0), (C(-1e30, 1), 0), (C(1e30, 1), 1), (0, 0.5)],
    "power": [
        (0, 0, 1),
        (C(NAN, NAN), 0, 1),
        (1, C(NAN, INF), 1),
        (0, 2, 0),
        (0, 0.5, 0),
        (INF, 2, INF),
        (INF, -2, 0),
        (2, 100, 2.0**100),
        (C(2, 1), 2, C(3, 4)),
    ],
    "atan2": [(1e30, 1e30, np.pi / 4), (1e-30, -1e-30, 3 * np.pi / 4), (0, 0, C(NAN, NAN))],
}


@every_dtype
@pytest.mark.parametrize("op", CASES)
def test_what_c_leaves_open_follows_xla(hlod, op, dtype):
    *arguments, exact = np.array(CASES[op], dtype).T.copy()
    if op != "atan2":
        return assert_matches(hlod, op, arguments, exact)
    for found in results(hlod, op, *arguments).values():
        np.testing.assert_allclose(found, exact, 4 * np.finfo(dtype).eps)
