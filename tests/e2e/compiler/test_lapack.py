"""Calls of LAPACK, as JAX writes them for the CPU, in a process that has registered no handlers.

Each runs on hlod's kernels or on the system's OpenBLAS, and is compared with XLA.
"""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

every_kind = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])


@pytest.fixture(autouse=True)
def doubles():
    with jax.enable_x64():
        yield


def noise(dtype, *shape):
    real, imaginary = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


def adjoint(a):
    return a.conj().mT


def definite(dtype, *shape):
    a = noise(dtype, *shape, shape[-1])
    return (a @ adjoint(a) / shape[-1] + np.eye(shape[-1])).astype(dtype)


def text_of(function, *arguments):
    return jax.jit(function, keep_unused=True).lower(*arguments).as_text()


def assert_close(actual, expected):
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        wanted = np.asarray(wanted)
        is_exact = wanted.dtype.kind in "iub"
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        allowed = 0 if is_exact else size * np.finfo(wanted.dtype).eps ** 0.6
        np.testing.assert_allclose(got, wanted, 0, allowed, err_msg=f"result {number}")


def check(hlod, function, *batches, level="eager"):
    """XLA takes a problem at a time, since several batched calls can deadlock its thread pool."""
    expected = jax.jit(lambda *xs: lax.map(lambda x: function(*x), xs))(*batches)
    executable = hlod.compile(text_of(jax.vmap(function), *batches), level=level)
    assert_close(executable.run(*batches), jax.tree.leaves(expected))


def lapack(name, operand, *others, **letters):
    """Calls a routine that updates its one operand, to see the results that JAX hides."""
    lax.linalg.cholesky(np.eye(1))  # JAX loads its LAPACK when it first lowers such a call.
    integers = [jax.ShapeDtypeStruct(shape, np.int32) for shape in others]
    return jax.ffi.ffi_call(
        f"lapack_{'sdcz'['fdFD'.index(operand.dtype.char)]}{name}_ffi",
        [operand, *integers],
        vmap_method="broadcast_all",
        input_layouts=[(1, 0)],
        output_layouts=[(1, 0)] + [None] * len(others),
    )(operand, **{key: np.uint8(ord(letter)) for key, letter in letters.items()})


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_every_routine_runs_on_the_systems_lapack(hlod, dtype):
    def everything(a, tall, positive):
        """Vectors have no one right sign, so those give the matrix that they decompose."""
        values, left, right = lax.linalg.eig(a)
        form, basis = lax.linalg.schur(a)
        w, v = jnp.linalg.eigh(positive, "U")
        u, s, vh = jnp.linalg.svd(tall, full_matrices=False)
        q, t, ph = lax.linalg.svd(tall.mT, algorithm=lax.linalg.SvdAlgorithm.QR)
        reflectors, scales = jnp.linalg.qr(tall, mode="raw")
        return (
            jnp.sort(abs(values)),
            a @ right - right * values,
            adjoint(left) @ a - adjoint(left) * values[..., None],
            (abs(left) ** 2 + abs(right) ** 2).sum(0),
            basis @ form @ adjoint(basis),
            v * w @ adjoint(v),
            u * s @ vh,
            q * t @ ph[:27],
            jnp.linalg.svdvals(tall),
            jnp.linalg.qr(tall),
            lax.linalg.qr(tall, pivoting=True),
            lax.linalg.ormqr(reflectors.mT, scales, tall, transpose=True),
            lax.linalg.ormqr(reflectors.mT, scales, tall.mT, left=False),
            lax.linalg.hessenberg(a[:6, :6]),
            lax.linalg.tridiagonal(positive[:6, :6], lower=False),
            jnp.linalg.cholesky(positive),
            jnp.linalg.solve(positive, a),
            jnp.linalg.eigvals(a.at[1, 2].set(np.inf)),
            lax.linalg.hessenberg(a[None][:0]),
        )

    check(
        hlod, everything, noise(dtype, 2, 27, 27), noise(dtype, 2, 31, 27), definite(dtype, 2, 27)
    )


@every_kind
def test_every_form_of_triangular_solve(hlod, dtype):
    def solves(a, b):
        results = []
        for left, lower, flips, unit in itertools.product([False, True], repeat=4):
            n, columns = [(3, 2), (70, 1), (19, 13), (70, 75), (5, 5)][len(results) % 5]
            read = np.tri(n, k=-unit, dtype=bool)
            triangle = jnp.where(read if lower else read.T, a[:n, :n], np.nan)
            right = b[:n, :columns]
            results.append(
                lax.linalg.triangular_solve(
                    triangle,
                    right if left else right.mT,
                    left_side=left,
                    lower=lower,
                    transpose_a=flips,
                    conjugate_a=flips and lower,
                    unit_diagonal=unit,
                )
            )
        return results

    check(hlod, solves, definite(dtype, 2, 70), noise(dtype, 2, 70, 75))


@every_kind
def test_cholesky_says_where_it_failed_and_leaves_the_other_triangle(hlod, dtype):
    def factors(a, middle):
        results = []
        for n, side in (1, "L"), (5, "U"), (15, "L"), (45, "U"), (100, "L"):
            factor, info = lapack("potrf", a[:n, :n].at[n // 2, n // 2].set(middle), (), uplo=side)
            results += [jnp.where(info == 0, factor, 0), info]
        return results, jnp.linalg.cholesky(a[:4, :4].at[2, 2].set(np.nan))

    check(hlod, factors, definite(dtype, 2, 100), np.array([3, -1], dtype))


@every_kind
def test_lu_has_lapacks_pivots_and_goes_on_past_a_zero(hlod, dtype):
    def factors(a, scale):
        shapes = (1, 1), (3, 3), (9, 4), (4, 9), (16, 16), (90, 3), (20, 90), (90, 75)
        return [
            lapack("getrf", a[:m, :n].at[:, min(m, n) // 2].multiply(scale), (min(m, n),), ())
            for m, n in shapes
        ]

    check(hlod, factors, noise(dtype, 2, 90, 90), np.array([1, 0], dtype))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_small_decompositions_have_lapacks_signs(hlod, dtype):
    def decompositions(a):
        squares = [a[:n, :n] for n in (1, 2, 3, 7)]
        return (
            [jnp.linalg.eigh(x, side) for x in squares for side in "LU"],
            [jnp.linalg.svd(x) for x in (*squares, a[:3], a[:, :3], a[:1])],
            [jnp.linalg.qr(x) for x in (a, a[:3], a[:, :3])],
        )

    check(hlod, decompositions, noise(dtype, 8, 7, 7))


def test_a_batch_of_small_solves_in_a_loop(hlod):
    def steps(a, x):
        def step(_, x):
            y = jnp.linalg.solve(a + jnp.tanh(x) / 9, x)
            y = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(a), y)
            return x + lax.linalg.tridiagonal_solve(a[0], a[1], a[2], y) / 1e4

        return lax.fori_loop(0, 3, step, x)

    check(hlod, steps, definite(np.float64, 3000, 3), noise(np.float64, 3000, 3, 1), level="2")


def test_the_bits_do_not_depend_on_the_threads(box):
    def solve(a, b):
        factor = jnp.linalg.cholesky(a)
        right = lax.linalg.triangular_solve(factor, b.T, lower=True)
        return right, jnp.linalg.solve(a, b), jnp.linalg.solve(a, b[:, 0])

    arguments = definite(np.float32, 600), noise(np.float32, 600, 161)
    np.savez(box.folder / "in.npz", *arguments)
    box.write("solve.mlir", text_of(solve, *arguments))
    runs = []
    for threads in "1", "3", "16":
        flags = "-O", "eager", "--inputs", "in.npz", "--outputs", "out.npz"
        box.run("hloc", "run", "solve.mlir", *flags, env=box.env | {"HLOD_THREADS": threads})
        with np.load(box.folder / "out.npz") as results:
            runs.append(list(results.values()))
    assert_close(runs[0], solve(*arguments))
    assert len({b"".join(x.tobytes() for x in run) for run in runs}) == 1


def other_front_ends(n):
    """A module with each op that a front end other than JAX writes."""
    square, vector, values = f"c128[2,{n},{n}]", f"c128[2,{n}]", f"f64[2,{n}]"
    return f"""HloModule m
    ENTRY e {{
      a = {square} parameter(0)
      factor = {square} cholesky(a)
      x = {square} triangular-solve(a, a), lower=true, transpose_a=ADJOINT
      qr = ({square}, {vector}) custom-call(a), custom_call_target="Qr"
      reflectors = {square} get-tuple-element(qr), index=0
      scales = {vector} get-tuple-element(qr), index=1
      q = {square} custom-call(reflectors, scales),
          custom_call_target="ProductOfElementaryHouseholderReflectors"
      eigh = ({square}, {values}) custom-call(a), custom_call_target="Eigh", backend_config="0,1"
      svd = ({values}, {square}, {square}) custom-call(a), custom_call_target="hlod.Svd"
      s = {values} custom-call(a), custom_call_target="hlod.Svd"
      ROOT all = ({square}, {square}, {square}, ({square}, {values}),
          ({values}, {square}, {square}), {values}) tuple(factor, x, q, eigh, svd, s)
    }}"""


def test_the_ops_of_other_front_ends_mean_the_same_on_lapack(hlod):
    a = definite(np.complex128, 2, 30)
    a[1, 3, 4] = np.nan
    ours, lapacks = (
        hlod.compile(other_front_ends(30), level="eager", target=target).run(a)
        for target in ("cpu:portable", "cpu")
    )
    assert_close([abs(x[0]) for x in lapacks], [abs(x[0]) for x in ours])
    assert all(np.isnan(x[1]).all() for x in (lapacks[0], *lapacks[3:]))


def routines_left(box, module, *flags):
    box.run("hloc", "compile", box.write("m", module), "-O", "eager", "--dump", "dumps", *flags)
    [dump] = (box.folder / "dumps").glob("*-order.hlo")
    return set(re.findall(r"lapack_.(\w+)_ffi", dump.read_text()))


def test_lapack_gets_only_what_it_is_faster_at(box):
    def common(a):
        solved = jnp.linalg.solve(a, a[0]), jnp.linalg.inv(a)
        return solved, jnp.linalg.cholesky(a), jnp.linalg.eigh(a), jnp.linalg.qr(a)

    assert not routines_left(box, text_of(common, noise(np.complex64, 4, 4)))
    large = text_of(common, noise(np.float32, 99, 99))
    assert routines_left(box, large) == {"syevd", "geqrf", "orgqr"}
    assert not routines_left(box, large, "--target", "cpu:portable")
    assert not routines_left(box, other_front_ends(4))
    assert not routines_left(box, other_front_ends(99), "--target", "cuda:sm_80")
    assert len(routines_left(box, other_front_ends(99))) == 6


def test_a_call_that_does_not_fit_its_routine_is_refused(hlod):
    a = np.eye(3, dtype=np.float32)
    module = text_of(lambda a: lapack("getrf", a, (2,), ()), a)
    with pytest.raises(hlod.Error, match=r"lapack_sgetrf_ffi.*returns .*s32\[\.\.\.,min\(m,n\)\]"):
        hlod.compile(module).run(a)


def test_a_broken_openblas_is_named(box):
    box.write("libopenblas.so.0", "")
    box.write("eig.mlir", text_of(lambda: jnp.linalg.eigvals(jnp.eye(2))))
    settings = box.env | {"LD_LIBRARY_PATH": str(box.folder)}
    failed = box.run("hloc", "run", "eig.mlir", env=settings, code=3)
    assert "dgeev, which needs OpenBLAS (the package libopenblas0" in failed.stderr
