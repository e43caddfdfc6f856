"""Modules for several partitions. Partition p of replica r runs as replica r * partitions + p."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

GRID = ", replica_count=2, num_partitions=3"
# Each device has a bit of its own, so a sum tells which devices took part.
BITS = 2 ** np.arange(6, dtype=np.int32)


def module(header, *lines):
    body = "".join(f"  {line}\n" for line in lines)
    return (
        f"HloModule m{header}\n"
        "sum {\n  a = s32[] parameter(0)\n  b = s32[] parameter(1)\n"
        "  ROOT c = s32[] add(a, b)\n}\n"
        f"ENTRY main {{\n{body}}}\n"
    )


def ids(header, *lines):
    both = "ROOT both = (u32[], u32[]) tuple(r, p)"
    return module(header, "r = u32[] replica-id()", "p = u32[] partition-id()", *lines, both)


@pytest.mark.parametrize("level", ["eager", "2"])
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (", num_partitions=2", [(0, 0), (0, 1)]),
        (GRID, [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]),
        (", replica_count=2", [(0, 0), (1, 0)]),
        ("", [(0, 0), (1, 0)]),
    ],
)
def test_each_device_knows_its_replica_and_partition(hlod, header, expected, level):
    executable = hlod.compile(ids(header), level=level, replicas=len(expected))
    assert_array_equal(executable.run_replicas([[]] * len(expected)), expected)


GATHER = "all-gather(x), dimensions={0}"
REDUCE = "s32[1] all-reduce(x), to_apply=sum"
CHANNEL = "channel_id=1"
DEVICES = f"{CHANNEL}, use_global_device_ids=true"
# A collective, and its result on each of the six devices.
COLLECTIVES = {
    f"{REDUCE}, replica_groups={{}}": [9, 18, 36] * 2,
    f"{REDUCE}, replica_groups={{{{0}},{{1}}}}": BITS,
    f"{REDUCE}, {CHANNEL}, replica_groups={{}}": [63] * 6,
    f"{REDUCE}, {CHANNEL}, replica_groups={{{{0}},{{1}}}}": [7] * 3 + [56] * 3,
    f"{REDUCE}, {DEVICES}, replica_groups=[3,2]<=[6]": [3, 3, 12, 12, 48, 48],
    f"s32[2] {GATHER}, replica_groups={{{{1,0}}}}": [[8, 1], [16, 2], [32, 4]] * 2,
    f"s32[6] {GATHER}, {CHANNEL}, replica_groups={{{{1,0}}}}": [[8, 16, 32, 1, 2, 4]] * 6,
    f"s32[1] reduce-scatter(row), dimensions={{0}}, to_apply=sum, {CHANNEL}, "
    "replica_groups={{0},{1}}": [7, 14, 21, 56, 112, 168],
    f"s32[3] all-to-all(row), dimensions={{0}}, {CHANNEL}, replica_groups={{}}": [
        BITS[first : first + 3] * factor for first in (0, 3) for factor in (1, 2, 3)
    ],
    "s32[1] collective-permute(x), source_target_pairs={{0,1}}": [0, 0, 0, 1, 2, 4],
    f"s32[1] collective-permute(x), {CHANNEL}, source_target_pairs={{{{0,2}},{{2,1}}}}": (
        [0, 4, 1, 0, 32, 8]
    ),
    "s32[1] collective-broadcast(x), replica_groups={{1,0}}": [8, 16, 32] * 2,
    f"s32[1] collective-broadcast(x), {CHANNEL}, replica_groups={{{{2,0}}}}": [4, 0, 4, 32, 0, 32],
}


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_a_collective_joins_the_devices_that_its_ids_stand_for(hlod, collective):
    text = module(
        GRID, "x = s32[1] parameter(0)", "row = s32[3] parameter(1)", f"ROOT r = {collective}"
    )
    arguments = [[np.int32([bit]), np.int32([1, 2, 3]) * bit] for bit in BITS]
    results = hlod.compile(text, replicas=6).run_replicas(arguments)
    assert_array_equal(np.ravel(results), np.ravel(COLLECTIVES[collective]))


def test_a_proto_gives_its_partitions_in_its_device_assignment(hlod):
    from jaxlib import _hlo

    bare = _hlo.hlo_module_from_text(ids("")).as_serialized_hlo_module_proto()
    one_replica_of_two_partitions = b"\x7a\x04\x08\x01\x10\x02"
    executable = hlod.compile(bare + one_replica_of_two_partitions, replicas=2)
    assert_array_equal(executable.run_replicas([[], []]), [(0, 0), (0, 1)])


def test_the_module_that_an_executable_carries_keeps_its_partitions(hlod):
    executable = hlod.compile(ids(", num_partitions=2"), "tiered", replicas=2, cache=False)
    executable.promote()
    assert_array_equal(executable.run_replicas([[], []]), [(0, 0), (0, 1)])


def test_a_module_that_is_yet_to_be_partitioned_runs_whole(hlod):
    text = module(
        ", num_partitions=512",
        "x = s32[512] parameter(0), sharding={devices=[512]<=[512]}",
        "ROOT r = s32[512] negate(x)",
    )
    x = np.arange(512, dtype=np.int32)
    assert_array_equal(hlod.compile(text).run(x), [-x])


ONE = "x = s32[1] constant({1})"


@pytest.mark.parametrize(
    ("text", "replicas", "message"),
    [
        (ids(", num_partitions=2"), 1, "1 replica of 2 partitions.* for 2 replicas, not 1"),
        (ids(GRID), 2, "2 replicas of 3 partitions.* for 6 replicas, not 2"),
        (ids(", num_partitions=257"), 1, "num_partitions=257.* 1 to 256 devices"),
        (ids(", num_partitions=2, replica_count=0"), 2, "replica_count=0"),
        (
            ids(GRID, ONE, f"y = {REDUCE}, replica_groups={{{{0,1,2}}}}"),
            6,
            "'y'.* names replica 2, but the module has replica_count=2 and num_partitions=3",
        ),
        (
            ids("", ONE, f"y = {REDUCE}, {DEVICES}, replica_groups={{{{0,1}}}}"),
            2,
            "'p'.*'y'.* does not say how many partitions",
        ),
    ],
    ids=range(6),
)
def test_a_module_whose_partitions_do_not_fit_is_refused(hlod, text, replicas, message):
    with pytest.raises(hlod.Error, match=message) as caught:
        hlod.compile(text, replicas=replicas)
    assert caught.value.fault == "refused"
