"""Jobs of several processes, under torchrun."""

import re
import sys
from pathlib import Path

import pytest

from daemon_tools import background

HERE = Path(__file__).parent
TORCHRUN = HERE.parent / "torch" / "jobs" / "torchrun.py"


def run_job(sandbox, script):
    """Gives the output of two ranks, which keep to the loopback interface."""
    command = sys.executable, TORCHRUN, "--nproc_per_node=2", script
    with background(sandbox, *command, env=sandbox.env | {"GLOO_SOCKET_IFNAME": "lo"}) as job:
        try:
            output, errors = job.communicate(timeout=600)
        finally:
            job.terminate()  # torchrun passes this on to its ranks.
            job.wait(60)
    assert job.returncode == 0, f"{output}\n{errors}"
    return output


@pytest.mark.slow
def test_two_ranks_train_as_one_and_compile_each_graph_once(sandbox):
    # With no endpoint set, each rank derives the daemon's name from the sandbox's cache folder.
    del sandbox.env["HLOD_ENDPOINT"]
    output = run_job(sandbox, HERE / "ranks_job.py")
    first, second = map(int, re.findall(r"asked for (\d+)", output))
    assert first == second >= 12
    counters = sandbox.json("hloc", "status")["counters"]
    assert int(counters["requests"]) == 2 * first
    assert int(counters["compiles"]) == len(sandbox.json("hlocache", "ls")) <= first
