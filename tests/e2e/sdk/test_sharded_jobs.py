"""A fully sharded training step on four JAX processes: on one host, and on two."""

import contextlib
import json
import os
import shlex
import socket
import sys
from pathlib import Path

from numpy.testing import assert_allclose

from daemon_tools import PATIENCE, background, counter
from host_tools import run_on_hosts

STEP = Path(__file__).parent / "under_jax/sharded_step.py"
PYTHON = os.environ.get("HLOD_TEST_JAX_PYTHON", sys.executable)


def run_on_one_host(box, processes, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = box.env | {"JAX_PLATFORMS": "hlod", "HLOD_COLLECTIVE_TIMEOUT": str(PATIENCE)}
    command = PYTHON, STEP, address, str(processes)
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(background(box, *command, str(number), *arguments, env=env))
            for number in range(processes)
        ]
        outputs = [rank.communicate(timeout=4 * PATIENCE) for rank in ranks]
    assert all(output for output, _ in outputs), outputs
    return [json.loads(output) for output, _ in outputs]


def run_on_two_hosts(box, *arguments):
    """Each host has two ranks, which share memory. A packet between hosts takes 2 ms."""

    def rank(number):
        return shlex.join([PYTHON, str(STEP), "10.0.0.1:7000", "4", str(number), *arguments])

    hosts = [
        f"export HLOD_CACHE_DIR=$HLOD_CACHE_DIR/{i}; {rank(2 * i)} & {rank(2 * i + 1)} & wait"
        for i in range(2)
    ]
    done = run_on_hosts(box, hosts, JAX_PLATFORMS="hlod", GLOO_SOCKET_IFNAME="wire")
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_four_processes_train_a_model_that_one_cannot_hold_and_compile_it_once(sandbox):
    limited = "2048", "--spare-megabytes", "350"  # The weights alone are 256 MiB.
    losses = run_on_one_host(sandbox, 4, *limited)
    assert counter(sandbox, "compiles") == 3  # The two sizes of `draw`, and `step`.
    assert "out of memory" in run_on_one_host(sandbox, 1, *limited)[0]
    assert_allclose(losses, run_on_one_host(sandbox, 1, "2048") * 4, rtol=1e-4)
    assert losses[0][1] < losses[0][0]


def test_two_hosts_train_as_one_process_does(sandbox):
    assert_allclose(
        run_on_two_hosts(sandbox, "256"), run_on_one_host(sandbox, 1, "256") * 4, rtol=1e-4
    )


def test_a_rank_that_dies_fails_those_on_its_host_and_on_the_other(sandbox):
    errors = run_on_two_hosts(sandbox, "256", "--deserter", "3")
    assert len(errors) == 3
    assert all("has lost rank" in error for error in errors), errors
    assert "has lost rank 3" in " ".join(errors)
