"""The ops that expand into formulas: their errors against mpmath, and their special values."""

import itertools

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest

INF, NAN = np.inf, np.nan
NAMES = {
    np.float32: "f32",
    np.float64: "f64",
    np.complex64: "c64",
    np.complex128: "c128",
    np.float16: "f16",
    ml_dtypes.bfloat16: "bf16",
    ml_dtypes.float8_e4m3fn: "f8e4m3fn",
    ml_dtypes.float8_e5m2fnuz: "f8e5m2fnuz",
}
CONFIGURATIONS = [("eager", "cpu"), ("2", "cpu"), ("2", "cpu:portable")]
SAMPLES = 150
every_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def results(hlod, op, *arguments, configurations=CONFIGURATIONS):
    """The op's result in each configuration."""
    shape = f"{NAMES[arguments[0].dtype.type]}[{len(arguments[0])}]"
    names = "abc"[: len(arguments)]
    parameters = " ".join(f"{name} = {shape} parameter({i})" for i, name in enumerate(names))
    module = f"HloModule m ENTRY e {{ {parameters} r = {shape} {op}({', '.join(names)}) }}"
    return [
        hlod.compile(module, level=level, target=target).run(*arguments)[0]
        for level, target in configurations
    ]


def assert_same(found, expected):
    expected = np.asarray(expected, found.dtype)
    np.testing.assert_array_equal(found.astype(np.float64), expected.astype(np.float64))
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


# Each of these describes how to draw one argument, given a generator and the type's finfo.
def between(low, high):
    return lambda rng, info: rng.uniform(low, high, SAMPLES)


def whole(low, high):
    return lambda rng, info: rng.integers(low, high, SAMPLES)


def of_any_size(rng, info):
    return np.exp2(rng.uniform(info.minexp + 4, info.maxexp - 12, SAMPLES))


def even(rng, info):
    return 2 * rng.integers(1, 4, SAMPLES)


def exponents(rng, info):
    return rng.uniform(info.minexp, info.maxexp, SAMPLES)


def up_to_underflow(rng, info):
    return rng.uniform(0, 9 if info.bits == 32 else 26, SAMPLES)


def near_one(rng, info):
    return 1 - np.exp2(rng.uniform(-info.nmant, 0, SAMPLES))


def polygamma(n, x):
    return (-1) ** (int(n) + 1) * mp.factorial(n) * hurwitz_zeta(n + 1, x)


def hurwitz_zeta(x, q):
    steps = max(0, int(mp.ceil(-q)))
    with mp.workdps(mp.mp.dps + int(x * mp.log10(abs(q) + 1))):  # mpmath's error is absolute.
        return mp.fsum((q + k) ** -x for k in range(steps)) + mp.zeta(x, q + steps)


def lgamma(x):
    return mp.loggamma(x).real


def bessel_i1e(x):
    return mp.besseli(1, x) * mp.exp(-abs(x))


# The op, its exact value, its arguments, and its bound in ULP, which docs/numerics.md repeats.
# Where a result is a difference that can cancel, the last field is the least size to measure by.
# fmt: off
ACCURACY = [
    ("exp2", lambda x: 2**x, [exponents], 2, 0),
    ("log2", lambda x: mp.log(x, 2), [of_any_size], 2, 0),
    ("log2", lambda x: mp.log(x, 2), [between(0.5, 2)], 2, 0),
    ("erfc", mp.erfc, [between(-4, 4)], 5, 0),
    ("erfc", mp.erfc, [up_to_underflow], 5, 0),
    ("erf-inv", mp.erfinv, [between(-1, 1)], 3, 0),
    ("erf-inv", mp.erfinv, [near_one], 3, 0),
    ("bessel-i1e", bessel_i1e, [between(-20, 20)], 5, 0),
    ("bessel-i1e", bessel_i1e, [of_any_size], 5, 0),
    ("lgamma", lgamma, [between(0, 6)], 5, 0),
    ("lgamma", lgamma, [of_any_size], 5, 0),
    ("lgamma", lgamma, [between(-20, 0)], 5, 4),
    ("digamma", mp.digamma, [between(0, 6)], 5, 0),
    ("digamma", mp.digamma, [of_any_size], 5, 0),
    ("digamma", mp.digamma, [between(-20, 0)], 5, 4),
    ("zeta", hurwitz_zeta, [between(1, 12), between(0, 20)], 5, 0),
    ("zeta", hurwitz_zeta, [even, between(-30, 0)], 5, 0),
    ("polygamma", polygamma, [whole(1, 7), between(0, 20)], 5, 0),
]
# fmt: on


@every_float
@pytest.mark.parametrize("case", ACCURACY, ids=lambda case: case[0])
def test_errors_are_within_their_bounds(hlod, case, dtype):
    op, function, draws, bound, least_size = case
    rng = np.random.default_rng(1)
    arguments = [draw(rng, np.finfo(dtype)).astype(dtype) for draw in draws]
    with mp.workdps(25):
        exact = [
            function(*map(mp.mpf, x)) for x in zip(*(a.tolist() for a in arguments), strict=True)
        ]
        ulps = np.spacing(np.array([max(abs(y), least_size) for y in exact], float).astype(dtype))
        for found in results(hlod, op, *arguments):
            errors = np.array(abs(found.astype(object) - exact) / ulps.astype(object), float)
            worst = np.argmax(errors)
            assert errors[worst] <= bound, [a[worst] for a in arguments]


# fmt: off
SPECIAL_VALUES = {
    "exp2": {-INF: 0, -2000: 0, 0: 1, 2000: INF, INF: INF},
    "log2": {-INF: NAN, -1: NAN, 0: -INF, 1: 0, INF: INF},
    "atan": {-0.0: -0.0, INF: np.pi / 2},
    "erfc": {-INF: 2, -1e30: 2, 0: 1, 1e30: 0, INF: 0},
    "erf-inv": {-1: -INF, -0.0: -0.0, 1: INF, 1.5: NAN, -INF: NAN},
    "bessel-i1e": {-INF: -0.0, -0.0: -0.0, INF: 0},
    "lgamma": {-INF: INF, -3e38: INF, -2: INF, 0: INF, 1: 0, 2: 0, INF: INF},
    "digamma": {-INF: NAN, -3e38: NAN, -2: NAN, 0: NAN, INF: INF},
    "zeta": {(1, 2): INF, (0.5, 2): NAN, (2, 0): INF, (2, -3): INF, (3, -3): NAN,
             (2.5, -0.5): NAN, (2, NAN): NAN, (NAN, 2): NAN,
             (2, INF): 0, (1e30, 1): 1, (1e30, 2): 0, (1e30, 0.5): INF},
    "polygamma": {(-1, 2): NAN, (1.5, 2): NAN, (1, -1): INF, (0, INF): INF, (1, INF): 0,
                  (NAN, 2): NAN},
}
# fmt: on


@every_float
@pytest.mark.parametrize("op", SPECIAL_VALUES)
def test_special_values(hlod, op, dtype):
    table = SPECIAL_VALUES[op] | ({} if op in ("zeta", "polygamma") else {NAN: NAN})
    arguments = np.array(list(table), dtype).reshape(len(table), -1).T.copy()
    for found in results(hlod, op, *arguments):
        assert_same(found, list(table.values()))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_exp2_and_log2_are_exact_at_powers_of_two(hlod, dtype):
    info = ml_dtypes.finfo(dtype)
    twos = np.arange(info.minexp, info.maxexp)
    powers = np.ldexp(1.0, twos).astype(dtype)
    for found in results(hlod, "exp2", twos.astype(dtype)):
        assert_same(found, powers)
    for found in results(hlod, "log2", powers):
        assert_same(found, twos)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_formulas(hlod, dtype):
    parts = [-3, -0.75, 0, 0.25, 2, 8]
    z = np.array([complex(x, y) for x in parts for y in parts if x or y], dtype)
    wide = z.astype(np.clongdouble)
    for op, exact in {"exp2": 2**wide, "log2": np.log2(wide), "atan": np.arctan(wide)}.items():
        for found in results(hlod, op, z):
            np.testing.assert_allclose(found, exact.astype(dtype), rtol=8 * np.finfo(dtype).eps)
    large, close = np.finfo(dtype).max, 1 + np.finfo(dtype).eps
    z = np.array([complex(large, large), complex(close, 1), 3 - 2j], dtype)
    for found in results(hlod, "square", z):
        assert_same(found.real, [0, (close - 1) * (close + 1), 5])
        assert_same(found.imag, [INF, 2 * close, -12])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_square_is_out_of_range_only_where_its_result_is(hlod, dtype):
    large, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
    small = np.sqrt(tiny) * 0.75  # Its square is a denormal, and twice that is not.
    z = np.array([complex(small, small), complex(large, 0.25), complex(0.25, large)], dtype)
    for found in results(hlod, "square", z):
        assert_same(found.imag, [1.125 * tiny, large / 2, large / 2])


@every_float
def test_fma_rounds_once(hlod, dtype):
    eps = np.finfo(dtype).eps
    a, b, c = (np.full(100, x, dtype) for x in (1 + eps, 1 - eps, -1))
    for found in results(hlod, "fma", a, b, c):
        assert_same(found, np.full(100, -eps * eps))


@pytest.mark.parametrize("dtype", [dtype for dtype, name in NAMES.items() if name[0] != "c"])
def test_next_after(hlod, dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = [0.0, info.smallest_subnormal, info.smallest_normal, 1, info.max, INF]
    values = np.array([*sizes, *(-float(size) for size in sizes), NAN], np.float64).astype(dtype)
    x, y = np.array(list(itertools.product(values, values)), dtype).T.copy()
    # Between two zeros, C returns the second, and not every NumPy type does.
    expected = np.where(x == y, y, np.nextafter(x, y))
    for found in results(hlod, "next-after", x, y):
        assert_same(found, expected)


def test_a_formula_may_be_in_a_reducer_or_have_constant_operands(hlod):
    module = """HloModule m
        largest { a = f32[] parameter(0)  b = f32[] parameter(1)
                     larger = f32[] maximum(a, b)  r = f32[] next-after(larger, larger) }
        ENTRY e { x = f32[5] parameter(0)  three = f32[] constant(3)  eight = f32[] exp2(three)
                  r = f32[] reduce(x, eight), dimensions={0}, to_apply=largest }"""
    for level in "eager", "2":
        executable = hlod.compile(module, level=level)
        assert executable.run(np.arange(5, dtype=np.float32))[0] == 8
        assert executable.run(3 * np.arange(5, dtype=np.float32))[0] == 12
