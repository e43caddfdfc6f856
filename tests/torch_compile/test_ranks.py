"""Jobs of several processes, under torchrun."""

import re
from pathlib import Path

import pytest
from ranks import run_job


@pytest.mark.slow
def test_two_ranks_train_as_one_and_compile_each_graph_once(sandbox):
    # With no endpoint set, each rank derives the daemon's name from the sandbox's cache folder.
    del sandbox.env["HLOD_ENDPOINT"]
    output = run_job(sandbox, Path(__file__).with_name("ranks_job.py"), may_fall_back=True)
    first, second = map(int, re.findall(r"asked for (\d+)", output))
    assert first == second >= 12
    counters = sandbox.json("hloc", "status")["counters"]
    assert int(counters["requests"]) == 2 * first
    assert int(counters["compiles"]) == len(sandbox.json("hlocache", "ls")) <= first
