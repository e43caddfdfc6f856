"""Traces, costs and the optimized program, as JAX shows them. test_profiling.py runs this."""

import gzip
import json
import re
import threading
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.sharding import PartitionSpec as P

A = np.linspace(-1, 1, 256 * 256, dtype=np.float32).reshape(256, 256)
IMAGES = np.ones((2, 4, 9, 11), np.float32)
FILTERS = np.ones((6, 4, 3, 3), np.float32)


def layer(a, b):
    with jax.named_scope("hidden"):
        product = a @ b
    return jax.nn.softmax(jnp.where(product > 0, jnp.tanh(product), 0))


PRODUCT_LINE = f"{__file__}:{layer.__code__.co_firstlineno + 2}"
SOFTMAX_LINE = f"{__file__}:{layer.__code__.co_firstlineno + 3}"


def trace(folder, work):
    """Returns the events that Perfetto shows, with their arguments among their keys."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        jax.block_until_ready(work())
    found = json.loads(gzip.decompress(next(folder.rglob("*.json.gz")).read_bytes()))
    return [each | each.get("args", {}) for each in found["traceEvents"] if each.get("ph") == "X"]


def ops(events):
    return [event for event in events if "hlo_op" in event]


def text_of(function, *arguments, **options):
    return jax.jit(function, **options).lower(*arguments).compile().as_text()


def test_a_trace_names_each_kernel_as_the_optimized_program_does(tmp_path):
    compiled = jax.jit(layer).lower(A, A).compile()

    def work():
        with jax.profiler.TraceAnnotation("step"):
            compiled(A, A).block_until_ready()

    events = trace(tmp_path, work)
    [step] = [event for event in events if event["name"] == "step"]
    for event in ops(events):
        assert step["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= step["ts"] + step["dur"]
        assert event["hlo_module"] == "jit_layer"
    sources = {event["tf_op"]: event["source"] for event in ops(events)}
    assert sources.pop("jit(layer)/hidden/dot_general:") == PRODUCT_LINE
    assert set(sources.values()) == {SOFTMAX_LINE}
    with_kernels = re.findall(r'%(\S+) = .*"kernels"', compiled.as_text())
    assert {event["hlo_op"] for event in ops(events)} == set(with_kernels)


def test_programs_that_share_an_executable_keep_their_own_names(tmp_path):
    def first(x):
        return jnp.cos(x)

    def second(x):
        return jnp.cos(x)

    def work():  # Both are compiled, and freed, during the trace.
        for function in (first, second):
            thread = threading.Thread(target=lambda f=function: np.asarray(jax.jit(f)(A)))
            thread.start()
            thread.join()
        jax.clear_caches()

    lines = {(event["hlo_module"], event["source"]) for event in ops(trace(tmp_path, work))}
    assert lines == {
        (f"jit_{f.__name__}", f"{__file__}:{f.__code__.co_firstlineno + 1}")
        for f in (first, second)
    }


def test_a_long_loop_leaves_room_for_what_follows(tmp_path):
    trips = 40_000

    @jax.jit
    def sorts(x):
        return jnp.exp(lax.fori_loop(0, trips, lambda _, x: jnp.sort(-x), x))

    events = ops(trace(tmp_path, lambda: sorts(A[0, :4])))
    [loop] = [event for event in events if event["name"].startswith("while")]
    traced = sum(event["name"].startswith("sort") for event in events)
    assert 1000 < traced < trips
    assert traced + int(loop["untraced_trips"]) == trips
    assert any(event["ops"] == "exponential" for event in events)


def test_each_device_has_its_own_events(tmp_path):
    mesh = jax.make_mesh((jax.device_count(),), "i")
    total = jax.shard_map(
        lambda x: lax.psum(jnp.sin(x), "i"), mesh=mesh, in_specs=P("i"), out_specs=P()
    )
    x, run = jax.device_put(A[0], jax.NamedSharding(mesh, P("i"))), jax.jit(total)
    events = ops(trace(tmp_path, lambda: [run(x) for _ in range(3)]))
    sines = Counter(event["device_ordinal"] for event in events if "sine" in event["ops"])
    assert sines == {str(device.id): 3 for device in jax.devices()}


def convolve(strides=(1, 1), padding="SAME", filters=FILTERS, **options):
    return lambda x: lax.conv_general_dilated(x, filters, strides, padding, **options)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda a: a @ a, A),
        (lambda a: jnp.einsum("bij,bkj->bik", a, a), A.reshape(4, 64, 256)),
        (lambda a: jnp.exp(a) * a + jnp.sqrt(a), A),
        (lambda a: layer(a, a), A),
        (lambda a: lax.fori_loop(0, 100, lambda _, x: x @ x, a), A),
        (convolve(), IMAGES),
        (convolve((2, 3), [(4, 0), (-1, 2)], lhs_dilation=(3, 2), rhs_dilation=(2, 1)), IMAGES),
        (convolve(filters=FILTERS[:, :2], feature_group_count=2), IMAGES),
        (lambda a: lax.reduce_window(a, 0.0, lax.add, (2, 2), (2, 2), "VALID"), A),
    ],
)
def test_arithmetic_is_counted_as_xla_counts_it(function, argument):
    lowered = jax.jit(function).lower(argument)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(function).lower(argument).cost_analysis()
    assert lowered.cost_analysis() == expected
    costs = lowered.compile().cost_analysis()
    for name in ("flops", "transcendentals"):
        assert costs[name] == expected.get(name, 0)


@pytest.mark.parametrize(
    ("function", "arrays"),
    [(lambda a: a @ a, 3), (lambda a: jnp.exp(a) * a + 1, 2), (lambda a: -a[:128], 1)],
)
def test_only_what_reaches_memory_counts_as_bytes_accessed(function, arrays):
    costs = jax.jit(function).lower(A).compile().cost_analysis()
    assert costs["bytes accessed"] == arrays * A.nbytes


def test_the_optimized_program_shows_fusions_and_donations():
    text = text_of(lambda weights: jnp.tanh(weights * 2.5) + 1, A, donate_argnums=0)
    fusion, entry = text.split("ENTRY")
    assert "input_output_alias={ {}: (0, {}, may-alias) }" in fusion
    assert re.search(r"constant\(2\.5\).* multiply\(.* tanh\(.* add\(", fusion, re.DOTALL)
    assert re.search(r"%tanh_add_fusion\.1 = f32\[256,256\]\S* fusion\(%weights\.1\)", entry)


def with_effects(x):
    jax.debug.print("{}", x.sum(), ordered=True)
    return x, {"nothing": jnp.zeros(0)}


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        (lambda x: x, "parameter(0)"),
        (lambda x: x[0, :16] + np.arange(16, dtype=np.int8), "constant({...})"),
        (lambda x: lax.scan(lambda c, row: (c + row, c.max()), x[0], x), " while("),
        (lambda x: lax.cond(x[0, 0] > 0, jnp.sort, lambda y: y @ y, x), " conditional("),
        (lambda x: x.at[x[0].argsort()].add(1).argmax(0), " scatter("),
        (lambda x: jax.grad(lambda y: jax.checkpoint(jnp.sin)(y).sum())(x), "cosine("),
        (lambda x: (jnp.fft.fft(x), lax.top_k(x, 2), jnp.pad(x, 1).cumsum(0)), " fft("),
        (lambda x: jnp.linalg.eigh(x), "custom-call("),
        (
            lambda x: lax.conv(x.reshape(4, 64, 256), x.reshape(32, 64, 32), [1], "SAME"),
            "convolution",
        ),
        (lambda x: x.astype(jnp.bfloat16) @ x.T.astype(jnp.bfloat16), 'custom_call_target="dot"'),
        (with_effects, "custom_call_has_side_effect=true"),
    ],
)
def test_xla_reads_the_optimized_program(function, shown):
    assert shown in text_of(function, A)


def test_a_saved_executable_keeps_its_names():
    compiled = jax.jit(layer).lower(A, A).compile()
    loaded = deserialize_and_load(*serialize(compiled), execution_devices=jax.devices()[:1])
    assert loaded.as_text() == compiled.as_text()
    assert "jit(layer)/hidden/dot_general" in loaded.as_text()
