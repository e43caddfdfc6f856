"""StableHLO programs, as jaxlib writes them in each form, held against NumPy."""

import io
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from small_modules import counting

X = counting(4, 6) - 3


def in_each_form(text):
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(text)
        module.operation.write_bytecode(plain := io.BytesIO())
        return {
            "pretty": module.operation.get_asm(enable_debug_info=True),
            "generic": module.operation.get_asm(print_generic_op_form=True),
            "bytecode": plain.getvalue(),
        } | {
            version: stablehlo.serialize_portable_artifact_str(plain.getvalue(), version)
            for version in (stablehlo.get_minimum_version(), stablehlo.get_current_version())
        }


def program(x, n):
    def step(i, total):
        return total + jax.lax.cond(i % 2 == 0, lambda: x * i, lambda: -x)

    looped = jax.lax.fori_loop(0, n, step, jnp.zeros_like(x))
    rows = jnp.array([3, 0, 3])
    images = jax.lax.conv(x[None, None], jnp.ones((1, 1, 2, 2)), (2, 2), "VALID")
    return looped, jnp.sort(x @ x.T), x.at[rows].add(x[rows]), x.argmax(1), images, x.cumsum(1)


def test_every_form_of_a_program_is_one_module_with_the_right_results(hlod):
    lowered = jax.jit(program).trace(X, 3).lower(lowering_platforms=("hlod",))
    results = jax.jit(program)(X, 3)
    keys = set()
    for form, module in in_each_form(lowered.as_text(debug_info=True)).items():
        executable = hlod.compile(module, level="eager")
        keys.add(executable.key)
        for got, expected in zip(executable.run(X, np.int32(3)), results, strict=True):
            np.testing.assert_array_equal(got, expected, err_msg=form)
    assert len(keys) == 1


def test_approximate_top_k_is_exact(hlod):
    x = np.arange(120, dtype=np.float32).reshape(3, 40) * 7 % 41
    lowered = jax.jit(lambda x: jax.lax.approx_max_k(x, 3)).lower(x)
    values, places = hlod.compile(lowered.as_text(), level="eager").run(x)
    np.testing.assert_array_equal(places, np.argsort(-x)[:, :3])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :3])


def tensor(array):
    names = {"bool": "i1", "complex64": "complex<f32>"}
    name = names.get(array.dtype.name, re.sub(r"loat|nt", "", array.dtype.name))
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{name}>"


def one_op(op, inputs, result, before=""):
    """`op` is in the generic form, without its types. It sees the inputs as %a, %b and so on."""
    types = dict(zip("abcd", map(tensor, inputs), strict=False))
    types |= dict(re.findall(r"%(\w+) = .* (tensor<\S+>)$", before, re.M))
    arguments = ", ".join(f"%{name}: {types[name]}" for name in "abcd"[: len(inputs)])
    used = ", ".join(types[name] for name in re.findall(r"%(\w+)", op[: op.index(")")]))
    return f"""func.func @main({arguments}) -> {tensor(result)} {{
        {before}
        %r = {op} : ({used}) -> {tensor(result)}
        return %r : {tensor(result)}
    }}"""


def region(body, scalar="f32", result=None):
    """`body` computes %z from the scalars %x and %y."""
    t = f"tensor<{scalar}>"
    return f"""({{ ^bb0(%x: {t}, %y: {t}):
        {body.replace("$T", t)}
        stablehlo.return %z : tensor<{result or scalar}> }})"""


def constants(**values):
    return "\n".join(
        f"%{name} = stablehlo.constant dense<{value}> : {tensor(np.array(value))}"
        for name, value in values.items()
    )


ADD = "%z = stablehlo.add %x, %y : $T"
# It uses the op's third input, %c, from outside the region.
ADD_UP_TO = "%s = stablehlo.add %x, %y : $T\n%z = stablehlo.minimum %s, %c : $T"
NEARER = """%p = stablehlo.subtract %x, %c : $T
    %q = stablehlo.subtract %y, %c : $T
    %u = stablehlo.abs %p : $T
    %v = stablehlo.abs %q : $T
    %z = stablehlo.compare LT, %u, %v : ($T, $T) -> tensor<i1>"""
GREATER = "%z = stablehlo.compare GE, %x, %y : ($T, $T) -> tensor<i1>"
SCATTER = """{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
    scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}"""
PAIRS = "{window_dimensions = array<i64: 2>}"
ZERO, FOUR = np.float32(0), np.float32(4)
V = np.float32([1, 7, 3.5, 2])
BYTES = np.int8([100, 120, 90, 110])
Z, W = np.complex64([1 + 2j, 1 + 1j, 3 - 9j]), np.complex64([1 + 1j, 2 - 5j, 3 - 8j])
BITS = np.arange(32).reshape(2, 16) % 3 == 0
WORDS = np.packbits(BITS, axis=1, bitorder="little").view(np.int16)[:, 0]
ROWS = np.int32([[5, 0], [1, 1], [2, 4], [0, 3]])

# fmt: off
OPS = {
    "reduce with a capture": (
        f'"stablehlo.reduce"(%a, %b) {region(ADD_UP_TO)} {{dimensions = array<i64: 1>}}',
        [abs(X) / 2.5, ZERO, FOUR], np.minimum((abs(X) / 2.5).sum(1), 4)),
    "reduce_window with a capture": (
        f'"stablehlo.reduce_window"(%a, %b) {region(ADD_UP_TO)} {PAIRS}',
        [V, ZERO, np.float32(9)], np.float32([8, 9, 5.5])),
    "sort with a capture": (
        f'"stablehlo.sort"(%a) {region(NEARER, result="i1")}',
        [V, ZERO, np.float32(3)], np.float32([3.5, 2, 1, 7])),
    "map with a capture": (
        f'"stablehlo.map"(%a, %b) {region(ADD_UP_TO)} {{dimensions = array<i64: 0>}}',
        [V, V, FOUR], np.minimum(V + V, 4)),
    "scatter with a capture": (
        f'"stablehlo.scatter"(%a, %b, %d) {region(ADD_UP_TO)} {SCATTER}',
        [V, np.int32([[0], [3]]), FOUR, V[:2]], np.float32([2, 7, 3.5, 4])),
    "reduce that promotes": (
        f'"stablehlo.reduce"(%a, %b) {region(ADD, "i32")} {{dimensions = array<i64: 0>}}',
        [BYTES, np.int8(0)], np.int32(420)),
    "scatter that promotes": (
        f'"stablehlo.scatter"(%a, %b, %c) {region(ADD, "i32")} {SCATTER}',
        [BYTES, np.int32([[1], [1]]), BYTES[:2]], np.int32([100, 340, 90, 110])),
    "select_and_scatter that promotes": (
        f'"stablehlo.select_and_scatter"(%a, %b, %c) {region(GREATER, "i8", "i1")[:-1]}, '
        f'{region(ADD, "i32")[1:]} {PAIRS}',
        [BYTES, BYTES[:3], np.int8(0)], np.int32([0, 220, 0, 90])),
    "complex maximum": ('"stablehlo.maximum"(%a, %b)', [Z, W], np.maximum(Z, W)),
    "complex clamp": ('"stablehlo.clamp"(%a, %b, %c)', [Z[0], W, W[1]], np.clip(W, Z[0], W[1])),
    "complex order": (
        '"stablehlo.compare"(%a, %b) {comparison_direction = #stablehlo<comparison_direction LE>}',
        [Z, W], Z <= W),
    "complex to i1": ('"stablehlo.convert"(%a)', [Z - 1], Z.real != 1),
    "complex cbrt": ('"stablehlo.cbrt"(%a)', [Z], Z ** (1 / 3)),
    "packing bits": ('"stablehlo.bitcast_convert"(%a)', [BITS], WORDS),
    "unpacking bits": ('"stablehlo.bitcast_convert"(%a)', [WORDS], BITS),
    "broadcast": (
        '"stablehlo.broadcast"(%a) {broadcast_sizes = array<i64: 2>}', [X], np.stack([X, X])),
    "dot": ('"stablehlo.dot"(%a, %b)', [V, X], V @ X),
    "einsum": (
        '"stablehlo.einsum"(%a, %b) {einsum_config = "...ij,...kil->k...j"}',
        [counting(2, 3, 4), counting(2, 5, 3, 2)],
        np.einsum("bij,bkil->kbj", counting(2, 3, 4), counting(2, 5, 3, 2))),
    "unary_einsum": ('"stablehlo.unary_einsum"(%a) {einsum_config = "ij->j"}', [X], X.sum(0)),
    "torch_index_select": (
        '"stablehlo.torch_index_select"(%a, %b) {dim = 1, batch_dims = 1}',
        [X, ROWS], np.take_along_axis(X, ROWS, 1)),
    "real_dynamic_slice": (
        '"stablehlo.real_dynamic_slice"(%a, %b, %c, %strides)',
        [X, np.int64([1, 1]), np.int64([3, 6])], X[1:3, 1::2], constants(strides=[1, 2])),
    "dynamic_pad": (
        '"stablehlo.dynamic_pad"(%a, %b, %low, %high, %gaps)', [V, ZERO],
        np.float32([0, 1, 0, 7, 0, 3.5, 0]), constants(low=[1], high=[-1], gaps=[1])),
}

# Each takes the arrays of two replicas, X and 2 * X.
GROUP = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
COLLECTIVES = {
    "all_to_all": (
        f'"stablehlo.all_to_all"(%a) {{split_dimension = 1, concat_dimension = 0, '
        f"split_count = 2, {GROUP}}}",
        [np.concatenate([half, 2 * half]) for half in np.split(X, 2, 1)]),
    "cross-replica-sum": (f'"stablehlo.cross-replica-sum"(%a) {{{GROUP}}}', [3 * X, 3 * X]),
    "reduce_scatter": (
        f'"stablehlo.reduce_scatter"(%a) {region(ADD, "f64")} {{scatter_dimension = 0, {GROUP}}}',
        np.split(3 * X.astype(np.float64), 2)),
    "collective_reduce": (
        f'"stablehlo.collective_reduce"(%a) {region(ADD)} {{{GROUP}}}', [3 * X, 0 * X]),
}
# fmt: on


@pytest.mark.parametrize("name", OPS)
def test_ops_that_hlo_has_no_twin_for(hlod, name):
    op, inputs, expected, *before = OPS[name]
    [got] = hlod.compile(one_op(op, inputs, expected, *before), level="eager").run(*inputs)
    np.testing.assert_allclose(got, expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives_that_hlo_has_no_twin_for(hlod, name):
    op, expected = COLLECTIVES[name]
    executable = hlod.compile(one_op(op, [X], expected[0]), level="eager", replicas=2)
    np.testing.assert_array_equal(executable.run_replicas([[X], [2 * X]]), [[x] for x in expected])


@pytest.mark.parametrize(("dtype", "wrong"), [(np.int8, "UNSIGNED"), (np.uint8, "SIGNED")])
def test_a_compare_type_must_agree_with_the_integers_that_it_orders(hlod, dtype, wrong):
    a, b = np.array([[-1, 1], [1, 1]]).astype(dtype)

    def compare(direction):
        op = (
            f'"stablehlo.compare"(%a, %b) {{compare_type = #stablehlo<comparison_type {wrong}>, '
            f"comparison_direction = #stablehlo<comparison_direction {direction}>}}"
        )
        return hlod.compile(one_op(op, [a, b], a == b), level="eager").run(a, b)[0]

    np.testing.assert_array_equal(compare("EQ"), a == b)
    with pytest.raises(hlod.Error, match=f"compare_type is {wrong}, but the operands are"):
        compare("LT")


def test_precompile_finds_stablehlo_by_name_and_by_content(box):
    forms = in_each_form(jax.jit(jnp.negative).lower(X).as_text())
    (box.folder / "models").mkdir()
    for form, module in forms.items():
        box.write(f"models/{form}", module)
    box.write("models/broken.mlir", "// Nothing is here yet.\n")
    done = box.run("hloc", "precompile", "models", "-O", "eager", "--json", code=1)
    assert all(f"models/{name}" in done.stdout for name in [*forms, "broken.mlir"])
