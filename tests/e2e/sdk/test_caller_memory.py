"""Memory in the caller's process: the pool, runs that lack memory, and large constants."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from memory_tools import MIB, filler

PREAMBLE = """
import resource, hlod, numpy as np
from memory_tools import MIB, filler, peak_growth, resident, room_for
x = np.zeros(4, np.float32)
"""

needs_own_mounts = pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode != 0,
    reason="this user cannot have mounts of its own",
)


def run_script(box, script, through=(), **variables):
    path = f"{box.env['PYTHONPATH']}:{Path(__file__).parents[1] / 'tools'}"
    env = box.env | {"PYTHONPATH": path, "HLOD_THREADS": "1"} | variables
    return box.run(*through, sys.executable, "-c", PREAMBLE + script, env=env).stdout.split()


def test_idle_memory_is_given_up_before_an_allocation_fails(box):
    script = """
first, second = hlod.compile(filler(48)), hlod.compile(filler(64))
first.run(x)
with room_for(32 * MIB):
    print(second.run(x)[1].nbytes // MIB)
"""
    assert run_script(box, script) == ["64"]


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_pool_leaves_a_resource_limit_to_the_rest_of_the_process(box, limit):
    script = f"""
executable = hlod.compile(filler(64))
untouched = np.empty(1024 * MIB, np.uint8)
with room_for(96 * MIB, resource.{limit}):
    executable.run(x)
    print(np.empty(64 * MIB, np.uint8).nbytes // MIB)
"""
    assert run_script(box, script) == ["64"]


@needs_own_mounts
@pytest.mark.parametrize(
    ("groups", "file", "limit", "kept"),
    [
        ("0::/jobs/mine", "jobs/mine/memory.max", "max", 32),
        ("0::/jobs/mine", "jobs/mine/memory.max", 512 * MIB, 32),
        ("0::/jobs/mine", "jobs/mine/memory.max", 128 * MIB, 0),
        ("0::/jobs/mine", "jobs/memory.max", 128 * MIB, 0),
        ("0::/jobs/mine", "jobs/memory.high", 128 * MIB, 0),
        ("4:memory:/jobs/mine", "memory/jobs/memory.limit_in_bytes", 128 * MIB, 0),
        ("4:memory:/docker/1234", "memory/memory.limit_in_bytes", 128 * MIB, 0),
    ],
)
def test_what_the_pool_keeps_follows_the_cgroup(box, groups, file, limit, kept):
    box.run("hloc", "compile", box.write("filler.hlo", filler(32)), "-o", "filler.hlox")
    (box.folder / "cgroup" / file).parent.mkdir(parents=True)
    box.write(f"cgroup/{file}", f"{limit}\n")
    box.write("groups", f"{groups}\n")
    mounts = 'mount --bind cgroup /sys/fs/cgroup; mount --bind groups /proc/$$/cgroup; exec "$@"'
    script = """
executable = hlod.load("filler.hlox")
before = resident()
executable.run(x)
print(round((resident() - before) / (32 * MIB)) * 32)
"""
    through = ["/usr/bin/env", "unshare", "-rm", "sh", "-ec", mounts, "sh"]
    assert run_script(box, script, through) == [str(kept)]


def test_a_run_that_never_starts_leaves_donated_arguments_alone(box):
    script = """
def attempt(run, *arguments):
    try:
        run(*arguments, donate=[0])
    except hlod.Error as error:
        print(error.fault, x.sum())

large, replicated = hlod.compile(filler(256)), hlod.compile(filler(0), replicas=64)
others = [[x.copy()] for _ in range(63)]
attempt(replicated.run_replicas, [[x], *others[1:], [x[:2]]])
with room_for(32 * MIB):
    attempt(large.run, x)
    attempt(replicated.run_replicas, [[x], *others])  # There is no room for the threads' stacks.
print(np.sum(others))
large.run(x, donate=[0])
print(x.sum())
"""
    refused, no_memory, no_threads, after = np.reshape(run_script(box, script), (4, 2)).tolist()
    assert refused == ["refused", "0.0"]
    assert no_memory[1] == "0.0"
    assert no_threads == ["environment", "0.0"]
    assert after == ["0.0", "4.0"]


TABLE_BYTES = 48 * MIB  # Past the size up to which malloc may keep what is freed.
TWO_COPIES = 2.4  # With room for what a compile needs besides.
LOOKUP = f"""
import jax
table = np.random.default_rng(0).random({TABLE_BYTES // 4}, np.float32)
def lookup(i):
    return jax.numpy.asarray(table)[i]
"""


@pytest.mark.parametrize(
    ("devices", "table"), [(1, "table"), (2, "table"), (1, "-table.view(np.int32)")]
)
def test_jax_holds_a_large_constant_at_most_twice(box, devices, table):
    script = f"""{LOOKUP}
table = {table}
jax.jit(lambda i: i + 1)(1)
places = np.arange({devices}, dtype=np.int32)
for _ in "miss", "hit":
    jax.clear_caches()
    lowered = (jax.jit if {devices} == 1 else jax.pmap)(lookup).lower(places)
    print(peak_growth(lowered.compile))
np.testing.assert_array_equal(lowered.compile()(places), table[places])
"""
    peaks = run_script(box, script, JAX_PLATFORMS="hlod", HLOD_DEVICES=str(devices))
    assert max(map(int, peaks)) < TWO_COPIES * TABLE_BYTES


def test_python_and_hloc_hold_a_large_constant_at_most_twice(sandbox):
    script = f"""{LOOKUP}
module = jax.jit(lookup).lower(1).compiler_ir("hlo").as_serialized_hlo_module_proto()
open("lookup.pb", "wb").write(module)
for _ in "miss", "hit":
    print(peak_growth(lambda: hlod.compile(module)))
"""
    assert max(map(int, run_script(sandbox, script))) < TWO_COPIES * TABLE_BYTES

    def peak_of_hloc(*arguments):
        # A process starts with its parent's peak, so a small parent measures it.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"
        )
        done = sandbox.run(sys.executable, "-Sc", measure, sandbox.bin / "hloc", *arguments)
        return int(done.stdout.split()[-1])

    np.savez(sandbox.folder / "in.npz", np.int32(1))
    most = peak_of_hloc("status") + TWO_COPIES * TABLE_BYTES
    assert peak_of_hloc("compile", "lookup.pb", "-O1", "-o", os.devnull) < most  # A miss.
    assert peak_of_hloc("run", "lookup.pb", "--inputs", "in.npz") < most  # A hit.
