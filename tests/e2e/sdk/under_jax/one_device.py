import inspect
import pickle
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import buffer_callback, checkify, io_callback, serialize_executable
from peer import assert_as_on_cpu, assert_close, normal

X, W = normal(6, 5), normal(5, 4, seed=1)


def loss(w, x):
    return jax.nn.logsumexp(jnp.tanh(x @ w), axis=-1).mean()


def control_flow(x):
    total, partial = lax.scan(lambda c, row: (c + row, c.max()), x[0], x)
    count = lax.while_loop(lambda n: n * n < 50, lambda n: n + 1, 0)
    return lax.cond(total[0] > 0, jnp.sin, jnp.cos, total), partial, count


def draws(_):
    keys = jax.random.split(jax.random.key(7), 3)
    return (
        jax.random.normal(keys[0], (9,)),
        jax.random.randint(keys[1], (9,), 0, 100),
        jax.random.permutation(keys[2], 9),
    )


PROGRAMS = {
    "unjitted": lambda x: jnp.where(x > 0, x, -x).sum(0)[::2] @ jnp.ones((3, 2)),
    "grad": jax.jit(lambda x: jax.value_and_grad(loss)(W, x)),
    "vmap": jax.jit(jax.vmap(jax.grad(lambda row: loss(W, row)))),
    "control flow": jax.jit(control_flow),
    "random": jax.jit(draws),
    "elementary functions": jax.jit(
        lambda x: [f(abs(x)) for f in (jnp.exp2, jnp.log2, jnp.log10, jnp.i0, lax.lgamma, lax.erfc)]
    ),
    "qr": jax.jit(jnp.linalg.qr),
    "solve": jax.jit(lambda x: jnp.linalg.solve(x.T @ x, W)),
    "eigenvalues and their gradient": jax.jit(
        jax.value_and_grad(lambda x: jnp.linalg.eigvalsh(x.T @ x)[-1])
    ),
    "no elements": jax.jit(lambda x: (x[:0] + 1, x[:0].sum())),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_what_it_does_on_the_cpu(name):
    assert_as_on_cpu(PROGRAMS[name], X, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_eigh_takes_a_matrix_apart(dtype):
    a = (normal(2, 7, 7) + (1j if dtype == np.complex64 else 0) * normal(2, 7, 7, seed=1)).astype(
        dtype
    )
    a = a + a.conj().mT
    values, vectors = map(np.asarray, jnp.linalg.eigh(a))
    assert_close(values, np.linalg.eigvalsh(a), 1e-4)
    assert_close(vectors * values[:, None] @ vectors.conj().mT, a, 1e-4)


def test_svd_takes_a_matrix_apart():
    u, s, vt = map(np.asarray, jnp.linalg.svd(X, full_matrices=False))
    assert_close(s, np.linalg.svd(X, compute_uv=False), 1e-4)
    assert_close(u * s @ vt, X, 1e-4)


@pytest.mark.parametrize(
    "dtype", [bool, jnp.int4, jnp.uint8, jnp.bfloat16, jnp.float8_e4m3fn, jnp.complex64]
)
def test_a_strided_array_travels_both_ways(dtype):
    array = (np.arange(60).reshape(3, 4, 5) % 7 - 3).astype(dtype)[::-1, :, ::2].transpose(2, 0, 1)
    np.testing.assert_array_equal(jax.jit(jnp.transpose)(array), array.T)


def test_every_common_type_passes_through_a_signature():
    kinds = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
    arrays = [np.arange(300).reshape(2, 150).astype(kind) for kind in [*kinds, jnp.bfloat16]]
    with jax.enable_x64():
        assert_close(jax.jit(lambda xs: [x.T for x in xs])(arrays), [x.T for x in arrays], 0)


def test_numpy_views_a_result_where_it_lies_and_keeps_it():
    x = jnp.asarray(X) + 0
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    np.testing.assert_array_equal(view, X)


def test_a_donated_argument_holds_the_result():
    x = jnp.asarray(X) + 0
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x * 2, donate_argnums=0)(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(y, X * 2)


def test_a_donated_argument_outlives_a_run_that_never_starts():
    def step(x, y):
        return x + y

    x = jnp.asarray(X) + 0
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jax.jit(lambda x: (x * 2, jnp.full((1 << 20, 1 << 20), x[0, 0])), donate_argnums=0)(x)
    np.testing.assert_array_equal(x, X)

    loaded = jax.jit(step, donate_argnums=0).lower(X, X).compile().runtime_executable()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"argument 1 is f32\[5,4\]"):
        loaded.execute_sharded([x, jnp.asarray(W)])
    np.testing.assert_array_equal(jax.jit(step, donate_argnums=0)(x, X), 2 * X)
    assert x.is_deleted()


def test_a_donated_argument_is_deleted_if_a_failed_run_may_have_overwritten_it():
    def step(x):
        io_callback(lambda _: 1 / 0, None, x * 2)
        return x * 2

    x = jnp.asarray(X) + 0
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        jax.jit(step, donate_argnums=0)(x)
    assert x.is_deleted()


@pytest.mark.parametrize(
    "dtype",
    ["float32", "bfloat16", "complex64", "int32", "uint32", "uint8", "bool", "int4", "float8_e5m2"],
)
def test_large_constants_keep_their_elements(dtype):
    places = np.arange(0, 600, 7)

    def program_with(table):
        def look_up(places):
            def step(i, rows):
                return lax.select(i == 1, jnp.asarray(table)[places + i], rows)

            first = jnp.asarray(table)[places]
            return first, lax.fori_loop(0, 3, step, first), jnp.asarray(np.ones_like(table))[places]

        return jax.jit(look_up)

    # The two programs differ in nothing but their constants.
    for seed in range(2):
        table = np.random.default_rng(seed).integers(-4, 4, (601, 500)).astype(jnp.dtype(dtype))
        expected = table[places], table[places + 1], np.ones_like(table)[places]
        for found, wanted in zip(program_with(table)(places), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def test_ahead_of_time_compilation_reports_memory_and_can_be_saved():
    step = jax.jit(lambda w, x: w - jax.grad(loss)(w, x), donate_argnums=0)
    compiled = step.lower(W, X).compile()
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == W.nbytes + X.nbytes
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == W.nbytes
    assert memory.temp_size_in_bytes > 0
    saved = pickle.dumps(serialize_executable.serialize(compiled))
    loaded = serialize_executable.deserialize_and_load(*pickle.loads(saved))
    np.testing.assert_array_equal(loaded(W, X), compiled(W, X))


def test_the_level_follows_from_the_graph():
    def text(function):
        return jax.jit(function).lower(X).compile().as_text()

    assert "level eager" in text(lambda x: x * 2 + 1)
    assert "level 2" in text(control_flow)
    square = jax.ShapeDtypeStruct((4096, 4096), jnp.float32)
    assert "level 2" in jax.jit(jnp.argmax).lower(square).compile().as_text()


def test_the_default_level_stores_no_large_array_that_fusion_would_avoid():
    x = jax.ShapeDtypeStruct((100_000,), jnp.float32)
    compiled = jax.jit(lambda a, b: (a[:, None] * b[None, :]).max(1)).lower(x, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1 << 20


def test_the_environment_picks_the_level(monkeypatch):
    monkeypatch.setenv("HLOD_LEVEL", "1")
    assert "level 1" in jax.jit(lambda x: x * 3).lower(X).compile().as_text()
    monkeypatch.setenv("HLOD_LEVEL", "fast")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"level.*'fast'"):
        jax.jit(lambda x: x * 3)(X)


def test_tiered_starts_eager_and_raises_what_is_hot(monkeypatch):
    monkeypatch.setenv("HLOD_LEVEL", "tiered")
    compiled = jax.jit(lambda x: jnp.tanh(x) * 5).lower(X).compile()
    assert "level eager" in compiled.as_text()
    deadline = time.monotonic() + 60
    while "level 2" not in compiled.as_text():
        assert time.monotonic() < deadline
        assert_close(compiled(X), np.tanh(X) * 5)


@pytest.mark.parametrize("ordered", [False, True])
def test_prints_come_once_each_from_loops_and_branches(ordered, capsys):
    def say(text, value):
        jax.debug.print(text + " {}", value, ordered=ordered)

    def body(i, _):
        say("trip", i)
        lax.cond(i == 1, lambda: say("branch", i), lambda: None)

    @jax.jit
    def talk(n):
        say("start", n)
        say("start", n)
        lax.fori_loop(0, n, body, None)
        say("end", n)

    talk(2)
    expected = ["start 2", "start 2", "trip 0", "trip 1", "branch 1", "end 2"]
    lines = capsys.readouterr().out.splitlines()
    assert lines == expected if ordered else sorted(lines) == sorted(expected)


def test_a_callback_in_a_loops_condition_runs_at_every_test():
    seen = []

    def condition(i):
        jax.debug.callback(lambda i: seen.append(int(i)), i)
        return i < 3

    jax.jit(lambda: lax.while_loop(condition, lambda i: i + 1, 0))()
    assert seen == [0, 1, 2, 3]


def test_callbacks_give_results():
    counter = iter(range(100))

    @jax.jit
    def mixed(x):
        shapes = (jax.ShapeDtypeStruct((5, 6), np.float32), jax.ShapeDtypeStruct((0,), np.int32))
        flipped, _ = jax.pure_callback(lambda x: (x.T, np.zeros(0, np.int32)), shapes, x + 1)
        draw = [
            io_callback(lambda: np.int32(next(counter)), np.int32(0), ordered=True) for _ in "ab"
        ]
        return flipped * 2, draw

    for first in (0, 2, 4):
        flipped, drawn = mixed(X)
        np.testing.assert_array_equal(flipped, (X.T + 1) * 2)
        assert drawn == [first, first + 1]


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: 1 // 0, "ZeroDivisionError"), (lambda x: x[:2], r"Actual: \(2, 5\)")],
)
def test_a_failed_callback_is_an_exception(function, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(lambda x: jax.pure_callback(function, x, x))(X)


@pytest.mark.parametrize(
    "dtype", [bool, jnp.int2, jnp.uint4, jnp.float4_e2m1fn, jnp.bfloat16, jnp.complex64]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_a_callback_takes_any_array_and_may_give_a_strided_one(dtype, shape):
    x = np.random.default_rng(0).integers(-2, 2, shape).astype(dtype)
    flipped = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x).T, x.T, x))(x)
    np.testing.assert_array_equal(flipped, x.T, strict=True)


def test_a_callback_computes_with_denormals():
    def halve(_):
        return np.float32(np.float32(2e-38) / np.float32(4) > 0)

    assert jax.jit(lambda x: jax.pure_callback(halve, x, x))(np.float32(0)) == 1


def test_a_buffer_callback_writes_its_result_in_place():
    def double(_, result, x):
        np.asarray(result)[...] = 2 * np.asarray(x)

    assert_close(jax.jit(buffer_callback.buffer_callback(double, X))(X), 2 * X)


def test_checkify_reports_through_the_backend():
    error, _ = jax.jit(checkify.checkify(jnp.log, checkify.nan_checks))(-jnp.ones(2))
    assert "nan" in error.get()


def test_a_callback_takes_jax_arrays_on_the_cpu_and_may_return_python_numbers():
    def count(x):
        assert x.device == jnp.ones(1).device == jax.devices("cpu")[0]
        return float(x.size)

    assert jax.jit(lambda x: jax.pure_callback(count, np.float32(0), x))(X) == X.size


def test_a_check_under_jit_is_dropped_refused_or_raised_as_on_the_cpu():
    def check(kind):
        jax.jit(lambda x: kind(x > 0, "{} is too small", x))(-1)

    check(checkify.debug_check)
    with pytest.raises(ValueError, match="functionalized"):
        check(checkify.check)
    jax.config.update("jax_experimental_unsafe_xla_runtime_errors", True)
    try:
        with pytest.raises(jax.errors.JaxRuntimeError, match="-1 is too small"):
            check(checkify.check)
    finally:
        jax.config.update("jax_experimental_unsafe_xla_runtime_errors", False)


def test_a_missing_handler_is_named():
    with pytest.raises(jax.errors.JaxRuntimeError, match="No FFI handler registered for mine"):
        jax.jit(lambda x: jax.ffi.ffi_call("mine", x)(x))(X)


def test_a_refusal_of_a_shape_names_the_users_line():
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(jax.errors.JaxRuntimeError, match=rf"one_device.py:{line}\b"):
        jax.jit(lambda x: lax.broadcast(x, (1 << 30, 1 << 30)).sum())(X)


def test_threads_compile_and_run_at_once():
    sums = {}

    def work(n):
        sums[n] = float(jax.jit(lambda x: (x * 2).sum())(np.ones(n, np.float32)))

    threads = [threading.Thread(target=work, args=[n]) for n in range(11, 15)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {n: 2 * n for n in range(11, 15)}
