"""`cpu:portable` gives the same bits on every host, and its own functions are accurate."""

import json

import numpy as np
import pytest

ORACLES = {
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "cbrt": np.cbrt,
    "atan2": np.arctan2,
    "power": np.power,
}
SHARED = [
    "exponential",
    "exponential-minus-one",
    "log",
    "log-plus-one",
    "logistic",
    "tanh",
    "rsqrt",
]
TYPES = {"f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128"}

# Each host hides some of this one's instructions, from hlod and from the C library alike.
HOSTS = [
    {},
    {"HLOD_MAX_ISA": "avx2"},
    {"HLOD_MAX_ISA": "portable", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX2,-FMA,-FMA4"},
]

RUN_ALL = """
import hashlib, json, sys, hlod, numpy as np
digests = {}
for name, module in json.load(sys.stdin).items():
    for level in "eager", "2":
        executable = hlod.compile(module, level=level, target="cpu:portable", cache=False)
        random = np.random.default_rng(0)
        parts = [random.random((2, *each.shape)) * 4 - 2 for each in executable.parameters]
        inputs = [
            (x + 1j * y if each.dtype.kind == "c" else x).astype(each.dtype)
            for (x, y), each in zip(parts, executable.parameters)
        ]
        for i, result in enumerate(executable.run(*inputs)):
            bits = np.nan_to_num(result).tobytes()
            digests[f"result {i} of {name} at {level}"] = hashlib.sha256(bits).hexdigest()
print(json.dumps(digests))
"""


def call(op):
    return f"{op}(a, b)" if op in ("atan2", "power", "divide") else f"{op}(a)"


def module_of(operand, results, helpers=""):
    """`results` are pairs of a shape and an expression of the parameters a and b."""
    lines = [f"r{i} = {shape} {text}" for i, (shape, text) in enumerate(results)]
    shapes = ", ".join(shape for shape, _ in results)
    names = ", ".join(f"r{i}" for i in range(len(results)))
    parameters = f"a = {operand} parameter(0)\nb = {operand} parameter(1)"
    body = "\n".join([parameters, *lines, f"ROOT all = ({shapes}) tuple({names})"])
    return f"HloModule m\n{helpers}\nENTRY e {{\n{body}\n}}"


def functions(t):
    ops = [*ORACLES, *SHARED, "divide", "erf"]
    ops = [op for op in ops if t.startswith("f") or op not in ("cbrt", "erf")]
    return module_of(f"{t}[8192]", [(f"{t}[8192]", call(op)) for op in ops])


def kernels(t):
    square, real = f"{t}[100,100]", {"c64": "f32", "c128": "f64"}.get(t, t)
    product = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    results = [
        (square, f"dot(a, b), {product}"),
        (f"{t}[100,1]", "slice(b), slice={[0:100], [0:1]}"),
        (f"{t}[100,1]", f"dot(a, r1), {product}"),
        (square, "convolution(a, b), dim_labels=bf_io->bf"),
        (square, "triangular-solve(a, b), left_side=true, lower=true, transpose_a=NO_TRANSPOSE"),
        (f"{t}[]", "constant(0)" if t == real else "constant((0, 0))"),
        (f"{t}[100]", "reduce(r0, r5), dimensions={1}, to_apply=sum"),
        (f"{real}[100]", 'custom-call(a), custom_call_target="hlod.Svd"'),
    ]
    if t != real:
        results.append((square, "fft(a), fft_type=FFT, fft_length={100,100}"))
    sum_of_two = f"sum {{ x = {t}[] parameter(0) y = {t}[] parameter(1) r = {t}[] add(x, y) }}"
    return module_of(square, results, sum_of_two)


def constants():
    """The compiler could fold these, on a host of its own."""
    results = []
    for i in range(100):
        results += [("f32[]", f"constant({i / 37})"), ("f32[]", f"exponential(r{len(results)})")]
    return module_of("f32[]", results)


def test_every_host_gives_the_same_bits(sandbox):
    modules = {f"{make.__name__} in {t}": make(t) for make in (functions, kernels) for t in TYPES}
    modules["constants"] = constants()
    found = []
    for threads, host in enumerate(HOSTS, 1):
        env = sandbox.env | host | {"HLOD_THREADS": str(threads)}
        found.append(json.loads(sandbox.python(RUN_ALL, env=env, input=json.dumps(modules)).stdout))
        sandbox.stop()
    assert [name for name in found[0] if len({each[name] for each in found}) > 1] == []


@pytest.mark.parametrize("t", ["f32", "f64"])
@pytest.mark.parametrize("op", ORACLES)
def test_a_function_is_accurate_over_its_whole_range(hlod, op, t):
    info, random = np.finfo(TYPES[t]), np.random.default_rng(0)
    special = [0, 0.5, 1, 2, 3, 1000, info.tiny, info.max, np.inf, np.nan]
    special = np.array([*special, *np.negative(special)], info.dtype)
    special[len(special) // 2] = -0.0

    def sample(corners):
        exponents = [
            random.integers(info.minexp + 1, info.maxexp, 5000),
            random.integers(-3, 8, 5000),
        ]
        sizes = np.ldexp(random.uniform(0.5, 1, 10000), np.concatenate(exponents))
        return np.concatenate([corners.ravel(), sizes * random.choice([-1, 1], 10000)])

    a, b = (sample(corners).astype(info.dtype) for corners in np.meshgrid(special, special))
    shape = f"{t}[{len(a)}]"
    module = module_of(shape, [(shape, call(op))])
    [found] = hlod.compile(module, level="eager", target="cpu:portable").run(a, b)
    with np.errstate(all="ignore"):
        exact = ORACLES[op](*np.longdouble([a, b])[: ORACLES[op].nin]).astype(info.dtype)
    exact = np.where(abs(exact) < info.tiny, np.copysign(0, exact), exact)
    np.testing.assert_allclose(found, exact, info.eps)
    assert (np.signbit(found) == np.signbit(exact))[~np.isnan(exact)].all()
