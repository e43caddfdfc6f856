"""Starts a job of two processes, under torchrun."""

import sys
from pathlib import Path

from daemon_tools import background

TORCHRUN = Path(__file__).parents[1] / "torch" / "jobs" / "torchrun.py"


def run_job(sandbox, *script, may_fall_back=False):
    """Gives the output of two ranks, which keep to the loopback interface."""
    command = sys.executable, TORCHRUN, "--nproc_per_node=2", *script
    with background(sandbox, *command, env=sandbox.env | {"GLOO_SOCKET_IFNAME": "lo"}) as job:
        try:
            output, errors = job.communicate(timeout=600)
        finally:
            job.terminate()  # torchrun passes this on to its ranks.
            job.wait(60)
    assert job.returncode == 0, f"{output}\n{errors}"
    assert "runs in PyTorch" not in errors or may_fall_back
    return output
