"""Jobs of several processes."""

import contextlib
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import data_parallel
import pytest
import recommender
from peer import assert_close, train
from torch.nn.functional import cross_entropy

from daemon_tools import background, counter
from host_tools import run_on_hosts

JOBS = Path(__file__).parent / "jobs"
TIMEOUT = 300


def run_job(sandbox, *arguments, **variables):
    """Gives the job's output. Its ranks end with it, whatever happens."""
    options = {"env": sandbox.env | variables, "start_new_session": True}
    with background(sandbox, sys.executable, *arguments, **options) as job:
        try:
            output, errors = job.communicate(timeout=TIMEOUT)
        finally:
            # torchrun passes this on to its ranks, which have sessions of their own.
            job.terminate()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == 0, f"{output}\n{errors}"
    return output


def assert_losses_of_one_process(example, output):
    def loss_of(model, inputs, labels):
        return cross_entropy(model(inputs), labels)

    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    recipe = (example.make_model(), loss_of, example.batches(), example.make_optimizer)
    assert_close(losses, train(*recipe, "cpu")[0])
    assert losses[-1] < 0.9 * losses[0]


def test_four_ranks_train_as_one_and_compile_each_graph_once(sandbox):
    output = run_job(sandbox, data_parallel.__file__, HLOD_DEVICES="4")
    assert_losses_of_one_process(data_parallel, output)
    # The first step has a graph of its own, since it creates the momentum.
    assert (counter(sandbox, "requests"), counter(sandbox, "compiles")) == (4 * 2, 2)


def test_a_recommender_trains_under_torchrun(shared_sandbox):
    command = (JOBS / "torchrun.py", "--nproc_per_node=2", recommender.__file__)
    assert_losses_of_one_process(recommender, run_job(shared_sandbox, *command))


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_collectives_agree_with_pytorch_and_keep_to_loopback(shared_sandbox, ranks):
    output = run_job(shared_sandbox, JOBS / "collectives.py", HLOD_DEVICES=str(ranks))
    assert sorted(output.splitlines()) == [f"rank {i} of {ranks} agrees" for i in range(ranks)]


def test_torchrun_needs_no_process_group(shared_sandbox):
    command = (JOBS / "torchrun.py", "--nproc_per_node=2", JOBS / "collectives.py")
    output = run_job(shared_sandbox, *command)
    assert sorted(output.splitlines()) == ["rank 0 of 2 agrees", "rank 1 of 2 agrees"]


def test_two_hosts_meet_through_torchrun_and_again_after_a_restart(sandbox):
    """As on many real hosts, each one's name means its loopback to itself. And MASTER_PORT + 1 is
    taken."""
    squatter = "import socket, time; s = socket.create_server(('', 7001)); time.sleep(600)"
    script = JOBS / "restarted.py"

    def host(number):
        first = "127.0.1.1" if number == 0 else "10.0.0.1"
        names = sandbox.write(
            f"hosts{number}", f"127.0.0.1 localhost\n{first} host0\n127.0.1.1 host1\n"
        )
        launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1"]
        launch += [
            f"--node-rank={number}",
            "--master-addr=host0",
            "--master-port=7000",
            str(script),
        ]
        steps = (
            f"mount --bind {shlex.quote(str(names))} /etc/hosts; hostname host{number};"
            f"{shlex.join([sys.executable, '-c', squatter])} >&- 2>&- &"
            f"HLOD_CACHE_DIR=$HLOD_CACHE_DIR/{number} {shlex.join(launch)}"
        )
        return shlex.join(["unshare", "--mount", "--uts", "bash", "-ec", steps])

    done = run_on_hosts(sandbox, [host(0), host(1)])
    assert done.stdout.split() == 4 * ["3.0"], done.stderr


@pytest.mark.parametrize(
    ("fate", "complaint"),
    [("SIGKILL", "has lost rank 1"), ("SIGSTOP", r"rank 1 did not answer rank \d within 10 s")],
)
def test_a_lost_rank_gives_the_others_an_error(shared_sandbox, fate, complaint):
    output = run_job(shared_sandbox, JOBS / "deserter.py", fate, HLOD_COLLECTIVE_TIMEOUT="10")
    assert re.fullmatch(r"([02]: .*hlod: rank .*\n){2}", output)
    assert re.search(complaint, output)


def test_spmd_mode_trains_on_tiles(sandbox):
    assert run_job(sandbox, JOBS / "spmd.py", HLOD_DEVICES="4").split() == ["(15,", "16)"] * 4
