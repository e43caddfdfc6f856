"""StableHLO bytecode and jax.export payloads, as the installed JAX writes them."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.mlir import refine_polymorphic_shapes
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def model(x):
    rows = jnp.sort(x @ x.T)[jnp.array([2, 0])]
    steps = jax.lax.fori_loop(0, 3, lambda i, total: total + jnp.tanh(x * i), x)
    return rows.at[0].add(1.0), jnp.where(np.arange(12).reshape(3, 4) % 5 == 0, steps, 0).max(0)


def plain_bytecode(text):
    with mlir.make_ir_context():
        written = io.BytesIO()
        ir.Module.parse(text).operation.write_bytecode(written)
        return written.getvalue()


def check(hlod, module, arguments, expected):
    results = hlod.compile(bytes(module), level="eager").run(*arguments)
    for result, wanted in zip(results, jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("version", ["0.9.0", "1.0.0", "1.8.0", stablehlo.get_current_version()])
def test_a_portable_artifact_runs(hlod, version):
    text = jax.jit(model).lower(X).as_text()
    check(hlod, stablehlo.serialize_portable_artifact_str(text, version), [X], jax.jit(model)(X))


def test_plain_bytecode_runs_with_its_chlo_ops(hlod):
    @jax.jit
    def function(x):
        grouped = jax.lax.ragged_dot(x, jnp.stack([x.T, -x.T]), jnp.array([1, 2]))
        return jax.lax.top_k(jax.lax.erf(x), 2), grouped, model(x)

    check(hlod, plain_bytecode(function.lower(X).as_text()), [X], function(X))


def test_plain_bytecode_may_keep_a_constant_as_a_resource(hlod):
    text = """
    func.func @main() -> tensor<2xi16> {
      %0 = stablehlo.constant dense_resource<weights> : tensor<2xi16>
      return %0 : tensor<2xi16>
    }
    {-# dialect_resources: {builtin: {weights: "0x400000000700FEFF"}} #-}
    """
    check(hlod, plain_bytecode(text), [], np.array([7, -2]))


def test_an_export_runs_whole_or_as_its_module(hlod):
    exported = jax.export.export(jax.jit(model))(X)
    for module in exported.serialize(), exported.serialize(2), exported.mlir_module_serialized:
        check(hlod, module, [X], exported.call(X))


def test_an_export_takes_the_arguments_that_its_module_dropped(hlod):
    key, count = jax.random.key(0), np.zeros((2, 5), np.int8)
    exported = jax.export.export(jax.jit(lambda key, x, count, y: x - y))(key, X, count, 2 * X)
    check(hlod, exported.serialize(), [np.asarray(jax.random.key_data(key)), X, count, 2 * X], -X)
    check(hlod, exported.mlir_module_serialized, [X, 2 * X], -X)


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_export_for_several_platforms_runs_as_on_the_cpu(hlod, is_nested):
    unknown = jax.ffi.ffi_call("only_elsewhere", jax.ShapeDtypeStruct(X.shape, X.dtype))
    inner = jax.jit(lambda x: jax.lax.platform_dependent(x, cpu=jnp.negative, default=unknown))
    function = jax.jit(lambda x: inner(x) + inner(x * x))
    checks = [jax.export.DisabledSafetyCheck.custom_call("only_elsewhere")]
    exported = jax.export.export(function, platforms=["tpu", "cpu"], disabled_checks=checks)(X)
    if is_nested:
        exported = jax.export.export(jax.jit(exported.call), disabled_checks=checks)(X)
    check(hlod, exported.serialize(), [X], function(X))


def test_an_export_for_hlod_and_the_cpu_needs_no_lapack(hlod):
    function = jax.jit(lambda x: jnp.linalg.cholesky(x @ x.T + jnp.eye(3)))
    exported = jax.export.export(function, platforms=["cpu", "hlod"])(X)
    check(hlod, exported.serialize(), [X], function(X))


def test_an_export_with_symbolic_shapes_runs_once_its_sizes_are_fixed(hlod):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: x - x.mean(0)))(rows)
    with pytest.raises(hlod.Error, match="dynamic"):
        hlod.compile(bytes(exported.serialize()))
    text = jax.jit(exported.call).lower(X).as_text()
    check(hlod, refine_polymorphic_shapes(text.encode()), [X], X - X.mean(0))
