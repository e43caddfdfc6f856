"""ragged-dot in each of its three modes, against a loop over the groups."""

import numpy as np
import pytest

every_level = pytest.mark.parametrize("level", ["eager", "2"])


def ragged_dot(hlod, level, lhs, rhs, sizes, result_shape, dims):
    t = {"float32": "f32", "float64": "f64", "int32": "s32"}[lhs.dtype.name]
    module = f"""HloModule m ENTRY e {{
        a = {t}{list(lhs.shape)} parameter(0)  b = {t}{list(rhs.shape)} parameter(1)
        sizes = s32{list(sizes.shape)} parameter(2)
        r = {t}{list(result_shape)} ragged-dot(a, b, sizes), {dims} }}"""
    return hlod.compile(module, level=level).run(lhs, rhs, sizes)[0]


def whole_numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float32)


def groups(sizes):
    """Each batch index and group, with the group's range."""
    sizes = np.broadcast_to(sizes, (2, 4))
    ends = sizes.cumsum(axis=1)
    return [(b, g, slice(ends[b, g] - sizes[b, g], ends[b, g])) for b, g in np.ndindex(2, 4)]


# The groups include an empty one, and ones that stop short of the end.
every_grouping = pytest.mark.parametrize(
    "sizes", [np.int32([3, 0, 5, 2]), np.int32([[3, 0, 5, 3], [1, 1, 1, 4]])], ids=["shared", "own"]
)


@every_level
@every_grouping
def test_each_row_meets_the_matrix_of_its_group(hlod, level, sizes):
    lhs, rhs = whole_numbers(5, 2, 11), whole_numbers(2, 7, 4, 5)
    rhs[0, :, 1] = np.nan  # No row is in this group.
    expected = np.zeros((2, 11, 7), np.float32)
    for b, g, rows in groups(sizes):
        expected[b, rows] = lhs[:, b, rows].T @ rhs[b, :, g].T
    dims = """lhs_batch_dims={1}, lhs_contracting_dims={0}, lhs_ragged_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={3}, rhs_group_dims={2}"""
    found = ragged_dot(hlod, level, lhs, rhs, sizes, expected.shape, dims)
    np.testing.assert_array_equal(found, expected)


@every_level
@every_grouping
def test_each_group_of_terms_makes_a_product(hlod, level, sizes):
    lhs, rhs = whole_numbers(2, 5, 11), whole_numbers(11, 2, 7)
    expected = np.zeros((4, 2, 5, 7), np.float32)
    for b, g, terms in groups(sizes):
        expected[g, b] = lhs[b, :, terms] @ rhs[terms, b]
    dims = """lhs_batch_dims={0}, lhs_contracting_dims={2}, lhs_ragged_dims={2},
        rhs_batch_dims={1}, rhs_contracting_dims={0}"""
    found = ragged_dot(hlod, level, lhs, rhs, sizes, expected.shape, dims)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("sizes", [[1, 130, 0, 7, 40], [-5, 90, 2**31 - 1, 2**31 - 1, 3]], ids=str)
def test_large_groups_and_sizes_out_of_range(hlod, dtype, sizes):
    x, y, w = (whole_numbers(*dims).astype(dtype) for dims in [(200, 150), (200, 70), (5, 150, 70)])
    ends = np.maximum(sizes, 0).cumsum()
    by_rows, by_terms = np.zeros_like(y), np.zeros_like(w)
    for g, rows in enumerate(map(slice, [0, *ends], ends)):
        by_rows[rows], by_terms[g] = x[rows] @ w[g], x[rows].T @ y[rows]
    dims = "lhs_contracting_dims={%d}, rhs_contracting_dims={%d}, lhs_ragged_dims={0}"
    found = ragged_dot(
        hlod, "2", x, w, np.int32(sizes), y.shape, dims % (1, 1) + ", rhs_group_dims={0}"
    )
    np.testing.assert_array_equal(found, by_rows)
    found = ragged_dot(hlod, "2", x, y, np.int32(sizes), w.shape, dims % (0, 0))
    np.testing.assert_array_equal(found, by_terms)


def test_groups_of_whole_matrices_change_nothing(hlod):
    lhs, rhs = whole_numbers(3, 5, 11), whole_numbers(3, 11, 7)
    dims = """lhs_batch_dims={0}, lhs_contracting_dims={2}, lhs_ragged_dims={0},
        rhs_batch_dims={0}, rhs_contracting_dims={1}"""
    found = ragged_dot(hlod, "2", lhs, rhs, np.int32([1, 2]), (3, 5, 7), dims)
    np.testing.assert_array_equal(found, lhs @ rhs)
