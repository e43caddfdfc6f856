"""Fixed arguments: what is prepared, and how a bound executable behaves."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from daemon_tools import compile_text

LAYER = """HloModule layer
ENTRY e {
  w = f32[4] parameter(0)
  x = f32[4] parameter(1)
  b = f32[4] parameter(2)
  square = f32[4] multiply(w, w)
  product = f32[4] multiply(square, x)
  ROOT y = f32[4] add(product, b)
}"""
W, X, B = np.float32([[1, 2, 3, 4], [5, 6, 7, 8], [0, 1, 0, -1]])
Y = (W * W * X + B).tolist()

ACROSS_REPLICAS = """HloModule m
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY e {
  w = f32[] parameter(0)
  x = f32[] parameter(1)
  square = f32[] multiply(w, w)
  total = f32[] all-reduce(square), replica_groups={}, to_apply=sum
  id = u32[] replica-id()
  number = f32[] convert(id)
  own = f32[] multiply(number, square)
  shifted = f32[] add(own, x)
  ROOT r = (f32[], f32[]) tuple(total, shifted)
}"""

NOISE = """HloModule m
ENTRY e {
  w = f32[] parameter(0)
  low = f32[] negate(w)
  ROOT r = f32[16] rng(low, w), distribution=rng_uniform
}"""


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def convolve(w, x):
    return jax.lax.conv(x, w, (1, 1), "SAME")


def normalise(variance, x):
    return x * jax.lax.rsqrt(variance + 1)


def masked(w, x):
    return jnp.where(jnp.tri(8, dtype=bool), x + w, 0) @ x


def iterate(w, x):
    return x + jax.lax.fori_loop(0, 3, lambda _, w: w @ w, w)


# Each is a function, the types of its fixed and its other argument, and what is prepared.
CUTS = {
    "a convolution's kernel": (convolve, f32(5, 4, 3, 3), f32(1, 4, 8, 8), ["f32[3,3,4,5]"]),
    "a scale, before its broadcast": (normalise, f32(16), f32(32, 16), ["f32[16]"]),
    "a product of weights": (lambda w, x: x @ (w @ w).T, f32(16, 16), f32(9, 16), ["f32[16,16]"]),
    "a whole loop": (iterate, f32(9, 9), f32(9, 9), ["f32[9,9]"]),
    "a result": (lambda w, x: (w.sum(0), x), f32(9, 4), f32(2), ["f32[4]"]),
    "a packed factor": (lambda w, x: x @ w.T, f32(8, 16), f32(9, 16), ["f32[16,8]"]),
    "a transpose that is strides": (lambda w, x: x @ w.T, f32(32, 16), f32(16), []),
    "a reshape and a slice": (lambda w, x: x + w.reshape(4, 8)[1], f32(32), f32(8), []),
    "a mask and a broadcast": (masked, f32(8), f32(8, 8), []),
    "a table of pairs": (lambda w, x: x * (w[:, None] - w), f32(64), f32(64, 64), []),
    "what follows a barrier": (
        lambda w, x: x * jnp.abs(jax.lax.optimization_barrier(w)),
        f32(8),
        f32(8),
        [],
    ),
    "widened weights": (
        lambda w, x: x @ w.astype(np.float32),
        jax.ShapeDtypeStruct((32, 16), jnp.bfloat16),
        f32(9, 32),
        [],
    ),
    "dequantised weights": (
        lambda w, x: x @ (w.astype(np.float32) * 0.5),
        jax.ShapeDtypeStruct((32, 16), np.int8),
        f32(9, 32),
        [],
    ),
}


@pytest.mark.parametrize("name", CUTS)
def test_only_what_is_worth_keeping_is_prepared(hlod, box, name):
    function, *types, prepared = CUTS[name]
    module = box.write("m.mlir", jax.jit(function).lower(*types).as_text())
    report = box.json("hloc", "inspect", module, "--fixed", "0", "--target", "cpu:avx2")
    assert (report["preparation"] or {"results": []})["results"] == prepared

    random = np.random.default_rng(0)
    w, x = (random.integers(0, 2, each.shape).astype(each.dtype) for each in types)
    actual = hlod.compile(module, fixed=[0]).bind(w).run(x)
    for got, expected in zip(actual, jax.tree.leaves(function(w, x)), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize(("narrow", "wide"), [(jnp.bfloat16, np.float32), (np.uint8, np.int32)])
def test_a_narrow_factor_keeps_its_strides_when_a_branch_takes_its_view(hlod, narrow, wide):
    def function(w, x, flag):
        odd = w[:, :63]
        chosen = jax.lax.cond(flag, lambda: odd * 2, lambda: odd + 1)
        return odd[:, :60].astype(wide) @ x.astype(wide), chosen

    random = np.random.default_rng(0)
    w = random.integers(0, 5, (130, 64)).astype(narrow)
    x = random.integers(0, 5, (60, 40)).astype(np.int8 if wide is np.int32 else narrow)
    module = jax.jit(function).lower(w, x, True).as_text()
    product, _ = hlod.compile(module, fixed=[0]).bind(w).run(x, np.True_)
    np.testing.assert_array_equal(product, w[:, :60].astype(wide) @ x.astype(wide))


@pytest.mark.parametrize("has_effect", ["true", "false"])
def test_a_handler_is_called_in_each_run(box, has_effect):
    module = f"""HloModule m ENTRY e {{
      w = f32[4] parameter(0)  n = f32[4] negate(w)
      ROOT y = f32[4] custom-call(n), custom_call_target="count",
        api_version=API_VERSION_TYPED_FFI, custom_call_has_side_effect={has_effect}
    }}"""
    report = box.json("hloc", "inspect", box.write("m.hlo", module), "--fixed", "0")
    assert [each["work"] for each in report["preparation"]["kernels"]] == ["[4]: negate"]
    assert "custom-call" in [each["kind"] for each in report["kernels"]]


def test_a_factorisation_by_lapack_is_prepared(hlod):
    def function(w, x):
        return x * jnp.abs(jnp.linalg.eigvals(w)).max()

    w = np.float32([[2, 1], [0, 3]])
    executable = hlod.compile(jax.jit(function).lower(w, X).as_text(), fixed=[0])
    assert executable.prepared_bytes == 4
    np.testing.assert_allclose(executable.bind(w).run(X)[0], 3 * X, rtol=1e-6)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("level", ["eager", "1", "2", "3", "auto"])
def test_bound_and_unbound_runs_agree(hlod, monkeypatch, level, target):
    monkeypatch.setenv("HLOD_CUDA_SIMULATE", "1")
    executable = hlod.compile(LAYER, level, target, fixed=[0, 2])
    assert (executable.fixed, executable.prepared_bytes) == ((0, 2), 16)
    assert executable.run(W, X, B)[0].tolist() == Y
    bound, other = executable.bind(W, B), executable.bind(B, W)
    assert (bound.fixed, len(bound.parameters), bound.key) == ((), 1, executable.key)
    assert bound.run(X)[0].tolist() == Y
    assert other.run(X)[0].tolist() == (B * B * X + W).tolist()
    if target == "cuda":
        assert np.asarray(bound.run_on_gpu(hlod.to_gpu(X))[0]).tolist() == Y


def test_the_preparation_runs_once_and_other_weights_are_read_in_place(hlod):
    w, b = W.copy(), B.copy()
    bound = hlod.compile(LAYER, fixed=[0, 2]).bind(w, b)
    w[:], b[:] = 0, 100
    assert bound.run(X)[0].tolist() == (W * W * X + 100).tolist()


def test_a_bound_executable_outlives_its_source_and_its_arrays(hlod):
    bound = hlod.compile(LAYER, fixed=[0, 2]).bind(W.copy(), np.repeat(B, 2)[::2])
    gc.collect()
    reusers = [np.full(4, np.nan, np.float32) for _ in range(16)]
    assert bound.run(X)[0].tolist() == Y
    del reusers


def test_a_fixed_argument_is_never_donated(hlod):
    executable = hlod.compile(LAYER, fixed=[0, 2])
    w, x, b = W.copy(), X.copy(), B.copy()
    assert executable.run(w, x, b, donate=[0, 2])[0].tolist() == Y
    bound = executable.bind(w, b)
    assert bound.run(b, donate=0)[0].tolist() == (W * W * B + B).tolist()
    assert (w.tolist(), b.tolist()) == (W.tolist(), B.tolist())
    (y,) = bound.run(x, donate=0)
    assert y.tolist() == Y
    assert np.shares_memory(x, y)


def test_replicas_share_a_binding_and_keep_their_own_work(hlod):
    executable = hlod.compile(ACROSS_REPLICAS, replicas=2, fixed=[0])
    two, three, ten = np.float32([2, 3, 10])
    assert executable.bind(three).run_replicas([[two], [ten]]) == [[18, 2], [18, 19]]
    assert executable.run_replicas([[two, ten], [three, ten]]) == [[13, 10], [13, 19]]


def test_random_numbers_are_drawn_in_each_run(hlod):
    bound = hlod.compile(NOISE, fixed=[0]).bind(np.float32(2))
    first, second, again = (bound.run(seed=seed)[0].tolist() for seed in (1, 2, 1))
    assert first == again != second


def test_tiers_keep_their_bindings(sandbox):
    sandbox.python(f"""
import hlod, numpy as np
w, x, b = np.float32({[W.tolist(), X.tolist(), B.tolist()]})
executable = hlod.compile({LAYER!r}, "tiered", fixed=[0, 2])
hot, cold = executable.bind(w, b), executable.bind(w, 2 * b)
del executable
assert hot.level == "eager"
while hot.level != "2":
    assert hot.run(x)[0].tolist() == {Y}
assert (cold.run(x)[0] - b).tolist() == hot.run(x)[0].tolist() == {Y}
assert cold.level == "2"
""")
    assert compile_text(sandbox, LAYER, "--fixed", "0,2")["cache"] == "hit"


def test_equal_prepared_values_are_kept_once(sandbox):
    sandbox.python("""
import hlod, numpy as np, os
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
def bound(size):
    return hlod.compile(f'''HloModule m ENTRY e {{
      w = f32[4000000] parameter(0)  i = s32[] parameter(1)  n = f32[4000000] negate(w)
      ROOT y = f32[{size}] dynamic-slice(n, i), dynamic_slice_sizes={{{size}}} }}''',
      "eager", fixed=[0]).bind(w)
w = np.arange(4000000, dtype=np.float32)
kept = [bound(1), bound(2)]
before = resident()
kept += [bound(size) for size in range(3, 11)]
assert resident() - before < 2 * w.nbytes
del kept[:-1]
assert kept[0].run(np.int32(5))[0].tolist() == (-w[5:15]).tolist()
""")


@pytest.mark.parametrize("stale", [False, True])
def test_a_saved_executable_keeps_both_halves(hlod, box, stale):
    path = box.folder / "layer.hlox"
    hlod.compile(LAYER, fixed=[0, 2]).bind(B, B).save(path)
    if stale:
        box.run(box.bin.parent / "tests" / "amend_hlox", path, input=b"\x08\xff\x7f", text=False)
    loaded = hlod.load(path)
    assert (loaded.fixed, loaded.prepared_bytes) == ((0, 2), 16)
    assert loaded.bind(W, B).run(X)[0].tolist() == Y

    report = box.json("hloc", "inspect", path)
    assert (report["fixed"], report["same_compiler"]) == ([0, 2], not stale)
    assert (report["parameters"], report["memory_bytes"]["arguments"]) == (["f32[4]"] * 3, 48)
    text = box.run("hloc", "inspect", path).stdout
    assert "fixed    0,2\n" in text
    assert "prepared from the fixed arguments (16 B)" in text


def test_hloc_compiles_runs_and_dumps(box):
    box.write("layer.hlo", LAYER)
    np.savez(box.folder / "in.npz", W, X, B)
    box.run("hloc", "compile", "layer.hlo", "--fixed", "0-2", "-o", "layer.hlox", "--dump", "out")
    assert list((box.folder / "out").glob("preparation-*-plan.plan"))
    for program in ["layer.hlox"], ["layer.hlo", "--fixed", "0"]:
        assert box.json("hloc", "run", *program, "--inputs", "in.npz")["results"][0]["values"] == Y
    assert "are 0-2, not 1" in box.run("hloc", "run", "layer.hlox", "--fixed", "1", code=2).stderr
    for wrong in "a", "2-1", "0,", "-1", "0-99999999999", "1,1", "3":
        assert "fix" in box.run("hloc", "compile", "layer.hlo", f"--fixed={wrong}", code=2).stderr


def test_the_cache_tells_the_choices_apart_and_says_why(sandbox):
    plain = compile_text(sandbox, LAYER, "-O", "eager")
    split = compile_text(sandbox, LAYER, "-O", "eager", "--fixed", "0,2")
    assert split["key"] != plain["key"]
    assert split["memory_bytes"]["arguments"] == plain["memory_bytes"]["arguments"]
    assert split["recompile"]["reason"] == "the list of fixed arguments was none, now 0,2"
    sandbox.run("hloc", "precompile", "--from-cache")
    assert compile_text(sandbox, LAYER, "--fixed", "0,2")["cache"] == "hit"
    sandbox.stop()
    module = sandbox.write("layer.hlo", LAYER)
    assert sandbox.json("hlocache", "why", module, "--fixed", "0,2")["cached"]
    [difference] = sandbox.json("hlocache", "why", module, "--fixed", "1")["differences"]
    assert (difference["kind"], difference["now"]) == ("fixed", "1")


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ([2, 0], "rising order, each once: 0 follows 2"),
        ([3], "cannot fix argument 3: the module takes 3 arguments"),
        ([-1], "no argument's position"),
        ([False, True], "takes positions"),
        ("0", "takes positions"),
    ],
)
def test_wrong_positions_are_refused(hlod, fixed, message):
    with pytest.raises(hlod.Error, match=message) as raised:
        hlod.compile(LAYER, fixed=fixed)
    assert raised.value.fault == "usage"


def test_wrong_arrays_are_refused(hlod):
    executable = hlod.compile(LAYER, fixed=[0, 2])
    with pytest.raises(hlod.Error, match="2 fixed arguments, but was given 1"):
        executable.bind(W)
    with pytest.raises(hlod.Error, match=r"argument 2 is f32\[3\], but the module takes f32\[4\]"):
        executable.bind(W, B[:3])
    with pytest.raises(hlod.Error, match="takes 1 argument, but was given 3"):
        executable.bind(W, B).run(W, X, B)
    with pytest.raises(hlod.Error, match="bound already"):
        executable.bind(W, B).bind()
