"""CHLO's ops, as MLIR text and as the composites that stand for them in bytecode."""

import numpy as np
import pytest
from scipy import special

X = np.float32([0.125, 0.25, 0.75])
NAMES = {"float32": "f32", "int32": "i32", "bool": "i1", "complex64": "complex<f32>"}


def tensor(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{NAMES[array.dtype.name]}>"


def check(hlod, op, operands, expected, rest="", functions=""):
    """Runs one op in the generic form. `rest` is its regions and attributes."""
    names = [f"%a{i}" for i in range(len(operands))]
    given, returned = ", ".join(map(tensor, operands)), ", ".join(map(tensor, expected))
    parameters = ", ".join(f"{name}: {tensor(x)}" for name, x in zip(names, operands, strict=True))
    results = ", ".join(f"%r{i}" for i in range(len(expected)))
    module = f"""func.func @main({parameters}) -> ({returned}) {{
          {results} = "{op}"({", ".join(names)}) {rest} : ({given}) -> ({returned})
          return {results} : {returned}
        }} {functions}"""
    for found, wanted in zip(
        hlod.compile(module, level="eager").run(*operands), expected, strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=2e-6, strict=True)


# fmt: off
FUNCTIONS = {
    "acos": np.arccos, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "cosh": np.cosh, "sinh": np.sinh, "tan": np.tan, "square": np.square,
    "conj": np.conj, "erf": special.erf, "erfc": special.erfc, "erf_inv": special.erfinv,
    "lgamma": special.gammaln, "digamma": special.digamma, "bessel_i1e": special.i1e,
}
BROADCASTING = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide,
    "remainder": np.fmod, "maximum": np.maximum, "minimum": np.minimum, "power": np.power,
    "atan2": np.arctan2, "next_after": np.nextafter, "zeta": special.zeta,
    "polygamma": lambda n, x: np.float32(special.polygamma(n, x)),
    "complex": lambda x, y: x + 1j * y,
}
BROADCASTING_BITS = {
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": lambda x, y: (x.view(np.uint32) >> y.view(np.uint32)).view(np.int32),
}
# fmt: on


def test_functions(hlod):
    for name, function in FUNCTIONS.items():
        check(hlod, f"chlo.{name}", [X], [function(X)])
    check(hlod, "chlo.conj", [X + 1j], [X - 1j])
    x = np.float32([-np.inf, -1, 0, np.inf, np.nan])
    for name, function in {"inf": np.isinf, "pos_inf": np.isposinf, "neg_inf": np.isneginf}.items():
        check(hlod, f"chlo.is_{name}", [x], [function(x)])


def test_operands_are_broadcast_as_in_numpy(hlod):
    column = np.float32([[2], [3]])
    for name, function in BROADCASTING.items():
        check(hlod, f"chlo.broadcast_{name}", [column, X], [function(column, X)])
    x, y = np.int32([[-77], [12]]), np.int32([1, 2, 5])
    for name, function in BROADCASTING_BITS.items():
        check(hlod, f"chlo.broadcast_{name}", [x, y], [function(x, y)])
    less = "{comparison_direction = #chlo<comparison_direction LT>}"
    check(hlod, "chlo.broadcast_compare", [y, x], [y < x], less)
    check(hlod, "chlo.broadcast_select", [x < 0, X, column], [np.where(x < 0, X, column)])


def test_an_op_may_say_which_dimensions_line_up(hlod):
    matrix = np.ones((3, 3), np.float32)
    stated = "{{broadcast_dimensions = array<i64: {}>}}".format
    check(hlod, "chlo.broadcast_add", [X, matrix], [X[:, None] + matrix], stated(0))
    with pytest.raises(hlod.Error, match="broadcast_dimensions must name"):
        check(hlod, "chlo.broadcast_add", [X, matrix], [matrix], stated(2))


def test_constants(hlod):
    check(hlod, "chlo.constant", [], [np.int32([1, 2])], "{value = dense<[1, 2]> : tensor<2xi32>}")
    check(hlod, "chlo.constant_like", [X], [np.full_like(X, 0.1)], "{value = 0.1 : f32}")
    check(hlod, "chlo.constant_like", [X], [np.int32([-7] * 3)], "{value = -7 : i32}")


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(hlod, reverse):
    x, start = np.arange(6, dtype=np.int32).reshape(2, 3), np.int32([10, 20])
    order = slice(None, None, -1 if reverse else 1)
    sums = start[:, None] + x[:, order].cumsum(axis=1, dtype=np.int32)
    region = f"""({{
          ^bb0(%x: tensor<2xi32>, %carry: tensor<2xi32>):
            %sum = stablehlo.add %x, %carry : tensor<2xi32>
            %out = stablehlo.negate %sum : tensor<2xi32>
            stablehlo.return %out, %sum : tensor<2xi32>, tensor<2xi32>
        }}) {{dimension = 1 : i64, is_reverse = {str(reverse).lower()}}}"""
    check(hlod, "chlo.scan", [x, start], [-sums[:, order], sums[:, -1]], region)


def test_a_composite_is_its_op_unless_its_name_or_version_is_unknown(hlod):
    same = """func.func private @same(%x: tensor<3xf32>) -> tensor<3xf32> {
          return %x : tensor<3xf32> }"""
    for name, version, expected in [("erf", 1, special.erf(X)), ("erf", 2, X), ("new", 1, X)]:
        attributes = f'{{name = "chlo.{name}", version = {version} : i32, decomposition = @same}}'
        check(hlod, "stablehlo.composite", [X], [expected], attributes, same)


def test_ragged_dot_as_an_op_and_as_a_composite(hlod):
    lhs = np.arange(6, dtype=np.float32).reshape(3, 2)
    rhs = np.arange(16, dtype=np.float32).reshape(2, 2, 4)
    operands, expected = (
        [lhs, rhs, np.int32([1, 2])],
        np.vstack([lhs[:1] @ rhs[0], lhs[1:] @ rhs[1]]),
    )
    numbers = """{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1],
        rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
        rhs_group_dimensions = [0]>}"""
    check(hlod, "chlo.ragged_dot", operands, [expected], numbers)
    lists = ", ".join(f"dense<{x}> : tensor<{len(x)}xi64>" for x in ("", "", "1", "1", "0", "0"))
    attributes = f"""{{name = "chlo.ragged_dot", decomposition = @main,
        composite_attributes = {{ragged_dot_dimension_numbers = [{lists}]}}}}"""
    check(hlod, "stablehlo.composite", operands, [expected], attributes)
