"""Replicas, their collectives and the rng seed, from Python and from hloc."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from small_modules import ADD, counting

LEVELS = ["eager", "1", "2"]


def module(*lines, computations=""):
    body = "".join(f"  {line}\n" for line in lines)
    return (
        "HloModule m\n"
        "sum {\n  a = f32[] parameter(0)\n  b = f32[] parameter(1)\n"
        "  ROOT c = f32[] add(a, b)\n}\n"
        f"{computations}ENTRY main {{\n{body}}}\n"
    )


def ring(n):
    return ",".join(f"{{{r},{(r + 1) % n}}}" for r in range(n))


def piece(array, n, r):
    return np.split(array, n)[r]


def collectives(n):
    """Each gives the root of a module, and replica r's results from all replicas' x and y."""
    everyone = "replica_groups={{" + ",".join(map(str, range(n))) + "}}"
    pairs = f"replica_groups=[{n // 2},2]<=[{n}]"
    return {
        "all-reduce": (
            "f32[8,3] all-reduce(x), replica_groups={}, to_apply=sum",
            lambda x, y, r: [x.sum(0)],
        ),
        "all-reduce in pairs": (
            f"f32[8,3] all-reduce(x), {pairs}, to_apply=sum",
            lambda x, y, r: [x[r] + x[r ^ 1]],
        ),
        "all-reduce of a tuple": (
            f"(f32[8,3], f32[4]) all-reduce(x, y), {everyone}, to_apply=sum",
            lambda x, y, r: [x.sum(0), y.sum(0)],
        ),
        "all-gather": (
            f"f32[8,{3 * n}] all-gather(x), {everyone}, dimensions={{1}}",
            lambda x, y, r: [np.hstack(x)],
        ),
        "all-gather of a tuple": (
            f"(f32[{8 * n},3], f32[{4 * n}]) all-gather(x, y), {everyone}, dimensions={{0}}",
            lambda x, y, r: [np.concatenate(x), np.concatenate(y)],
        ),
        "reduce-scatter": (
            f"f32[{8 // n},3] reduce-scatter(x), {everyone}, dimensions={{0}}, to_apply=sum",
            lambda x, y, r: [piece(x.sum(0), n, r)],
        ),
        "reduce-scatter of a tuple": (
            f"(f32[{8 // n},3], f32[{4 // n}]) reduce-scatter(x, y), {everyone}, "
            "dimensions={0}, to_apply=sum",
            lambda x, y, r: [piece(x.sum(0), n, r), piece(y.sum(0), n, r)],
        ),
        "all-to-all": (
            f"f32[8,3] all-to-all(x), {everyone}, dimensions={{0}}",
            lambda x, y, r: [np.concatenate([piece(own, n, r) for own in x])],
        ),
        "all-to-all of a tuple": (
            f"(f32[4], f32[4]) all-to-all(y, minus_y), {pairs}",
            lambda x, y, r: [y[peer] * (-1) ** r for peer in sorted([r, r ^ 1])],
        ),
        "collective-permute": (
            f"f32[4] collective-permute(y), source_target_pairs={{{ring(n)}}}",
            lambda x, y, r: [y[r - 1]],
        ),
        "collective-permute to one": (
            "f32[4] collective-permute(y), source_target_pairs={{0,1}}",
            lambda x, y, r: [y[0] * (r == 1)],
        ),
        "collective-broadcast": (
            f"f32[4] collective-broadcast(y), {everyone}",
            lambda x, y, r: [y[0]],
        ),
        "replica-id": ("u32[] replica-id()", lambda x, y, r: [np.uint32(r)]),
    }


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("replicas", [2, 4])
@pytest.mark.parametrize("name", collectives(2))
def test_collectives_agree_with_numpy(hlod, name, replicas, level):
    root, expected = collectives(replicas)[name]
    text = module(
        "x = f32[8,3] parameter(0)",
        "y = f32[4] parameter(1)",
        "minus_y = f32[4] negate(y)",
        f"ROOT r = {root}",
    )
    numbers = np.random.default_rng(0)
    x = numbers.integers(-99, 99, (replicas, 8, 3)).astype(np.float32)
    y = numbers.integers(-99, 99, (replicas, 4)).astype(np.float32)
    executable = hlod.compile(text, level=level, replicas=replicas)
    per_replica = executable.run_replicas(list(zip(x, y, strict=True)))
    assert len(per_replica) == replicas
    for r, outputs in enumerate(per_replica):
        for output, wanted in zip(outputs, expected(x, y, r), strict=True):
            assert_array_equal(output, wanted, strict=True)


TOTAL = module(
    "x = f32[2,3] parameter(0)", "ROOT r = f32[2,3] all-reduce(x), replica_groups={}, to_apply=sum"
)
X = counting(2, 3)


def test_each_count_of_replicas_has_its_own_entry_in_the_cache(hlod, tmp_path):
    first = {n: hlod.compile(TOTAL, replicas=n) for n in (1, 3, 256)}
    assert len({executable.key for executable in first.values()}) == 3
    for n, executable in first.items():
        again = hlod.compile(TOTAL.replace("main", "renamed"), replicas=n)
        assert (again.cache, again.key) == ("hit", executable.key)
        again.save(tmp_path / "total.hlox")
        assert_array_equal(
            hlod.load(tmp_path / "total.hlox").run_replicas([[X]] * n), [[n * X]] * n
        )
    with pytest.raises(hlod.Error, match="1 to 256 replicas"):
        hlod.compile(TOTAL, replicas=257)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([[X], [X.T.copy()]], "replica 1: argument 0 is f32[3,2], but the module takes f32[2,3]"),
        ([[X], [X.astype(float)]], "replica 1: argument 0 is f64[2,3]"),
        ([[X], [X, X]], "replica 1: the module takes 1 argument, but was given 2"),
        ([[X], X], "replica 1: pass its arguments in a list"),
        ([[X]], "has 2 replicas, but got arguments for 1"),
    ],
)
def test_a_replica_with_wrong_arguments_is_named(hlod, arrays, message):
    with pytest.raises(hlod.Error) as caught:
        hlod.compile(TOTAL, replicas=2).run_replicas(arrays)
    assert message in str(caught.value)


def test_run_is_for_one_replica(hlod):
    with pytest.raises(hlod.Error, match="call run_replicas"):
        hlod.compile(TOTAL, replicas=2).run(X)


def test_each_replica_donates_its_own_arrays(hlod):
    in_place = ADD.replace("add\n", "add, input_output_alias={ {}: (0, {}, may-alias) }\n")
    executable = hlod.compile(in_place, replicas=2)
    totals = [X * 10, X * 20]
    outputs = executable.run_replicas([[total, X] for total in totals], donate=[0])
    assert_array_equal(outputs, [[X * 11], [X * 21]])
    assert all(np.shares_memory(out, total) for (out,), total in zip(outputs, totals, strict=True))

    shared = X.copy()
    assert_array_equal(executable.run_replicas([[shared, X]] * 2, donate=[0]), [[2 * X]] * 2)
    assert_array_equal(shared, X)


DIVERGING = module(
    "joins = pred[] parameter(0)",
    "x = f32[] constant(1)",
    "ROOT r = f32[] conditional(joins, x, x), true_computation=join, false_computation=skip",
    computations="""\
join {
  a = f32[] parameter(0)
  ROOT b = f32[] all-reduce(a), replica_groups={}, to_apply=sum
}
skip {
  ROOT a = f32[] parameter(0)
}
""",
)


@pytest.mark.parametrize("level", LEVELS)
def test_a_collective_that_a_peer_never_reaches_is_an_error(shared_sandbox, level):
    # In a process of its own, so that a hang meets a timeout.
    script = f"""
import hlod, numpy as np
executable = hlod.compile({DIVERGING!r}, level={level!r}, replicas=2)
for joins in ([True, False], [False, True], [True, True]):
    try:
        print(*(r for (r,) in executable.run_replicas([[np.bool_(j)] for j in joins])))
    except hlod.Error as error:
        print(error)
"""
    assert shared_sandbox.python(script).stdout.splitlines() == [
        "replica 0 waits in a collective that its peers never reach",
        "replica 1 waits in a collective that its peers never reach",
        "2.0 2.0",
    ]


NOISE = module(
    "low = f32[] constant(0)",
    "high = f32[] constant(1)",
    "ROOT r = f32[64] rng(low, high), distribution=rng_uniform",
)


def test_the_seed_alone_decides_what_rng_gives(hlod):
    seeds = [0, 1, 2**32, 2**64 - 1]
    eager = [hlod.compile(NOISE, level="eager").run(seed=seed) for seed in seeds]
    assert len({noise.tobytes() for (noise,) in eager}) == len(seeds)
    for level in LEVELS:
        executable = hlod.compile(NOISE, level=level)
        assert_array_equal([executable.run(seed=seed) for seed in seeds], eager)
    for seed in (-1, 2**64):
        with pytest.raises(hlod.Error, match="the seed is"):
            executable.run(seed=seed)


@pytest.mark.parametrize("level", LEVELS)
def test_without_a_seed_every_run_and_replica_draws_new_numbers(hlod, level):
    alone, pair = (hlod.compile(NOISE, level=level, replicas=n) for n in (1, 2))
    draws = [alone.run(), alone.run(), *pair.run_replicas([[], []]), *pair.run_replicas([[], []])]
    assert len({noise.tobytes() for (noise,) in draws}) == 6


def test_without_a_seed_every_process_draws_new_numbers(box):
    script = f"""
import hlod, os
executable = hlod.compile({NOISE!r})
executable.run()
child = os.fork()
os.write(1, f"{{executable.run()[0].tobytes().hex()}}\\n".encode())
if child:
    os.wait()
"""
    assert len({*box.python(script).stdout.split(), *box.python(script).stdout.split()}) == 4
    box.write("noise.hlo", NOISE)
    assert box.json("hloc", "run", "noise.hlo") != box.json("hloc", "run", "noise.hlo")


def test_replicas_take_a_seed_too(hlod):
    run = hlod.compile(NOISE, replicas=2).run_replicas
    assert_array_equal(run([[], []], seed=5), run([[], []], seed=5))
    for (one,), (other,) in zip(run([[], []], seed=5), run([[], []], seed=6), strict=True):
        assert (one != other).any()


def test_hloc_gives_the_seed_to_the_run(box, hlod):
    box.write("noise.hlo", NOISE)
    for flags, seed in [
        (["--seed", 0], 0),
        (["--seed", "010"], 10),
        (["--seed", 2**64 - 1], 2**64 - 1),
    ]:
        (result,) = box.json("hloc", "run", "noise.hlo", *flags)["results"]
        assert_array_equal([np.float32(result["values"])], hlod.compile(NOISE).run(seed=seed))


def test_hloc_takes_and_gives_a_file_for_each_replica(box):
    np.savez(box.folder / "a.npz", X, X)
    np.savez(box.folder / "b.npz", X, 9 * X)
    files = ["--inputs", "a.npz", "--inputs", "b.npz", "--outputs", "0.npz", "--outputs", "1.npz"]
    box.run("hloc", "run", *files, "add.hlo", "--replicas", 2)
    for name, expected in (("0.npz", 2 * X), ("1.npz", 10 * X)):
        with np.load(box.folder / name) as outputs:
            assert_array_equal(outputs["arr_0"], expected)


def test_one_file_of_inputs_serves_all_the_replicas_of_an_executable(box):
    box.write("total.hlo", TOTAL.replace("m\n", "m, input_output_alias={ {}: (0, {}) }\n", 1))
    np.savez(box.folder / "in.npz", X)
    compiled = box.json("hloc", "compile", "total.hlo", "--replicas", 3, "-o", "total.hlox")
    assert compiled["replicas"] == 3
    command = ["hloc", "run", "total.hlox", "--inputs", "in.npz"]
    result = {"type": "f32", "shape": [2, 3], "values": (3 * X).tolist()}
    assert box.json(*command) == {"replicas": [{"results": [result]}] * 3}
    assert "replica 2, result 0: f32[2,3]\n" in box.run(*command).stdout
    assert "for 3 replicas, not 2" in box.run(*command, "--replicas", 2, code=2).stderr
