"""The level "tiered"."""

import subprocess
import sys

import numpy as np

from client_tools import held_job
from daemon_tools import (
    background,
    compile_text,
    eventually,
    foreground_daemon,
    freeze,
    jobs,
    result_of,
    scaling,
    workers,
)

PREAMBLE = f"""
import hlod, json, os, sys, threading, numpy as np
double = hlod.compile({scaling()!r}, level="tiered")
def run_until_promoted():
    while double.level != "2":
        assert double.run(np.float32(4))[0] == 8
    assert double.run(np.float32(5))[0] == 10
"""


def test_it_starts_eager_and_moves_to_level_2_when_hot(sandbox):
    sandbox.python(f"""{PREAMBLE}
assert double.level == "eager"
threads = [threading.Thread(target=run_until_promoted) for _ in range(3)]
for thread in threads:
    thread.start()
run_until_promoted()
double.save("saved.hlox")
""")
    assert sandbox.json("hloc", "status")["counters"]["compiles"] == 2
    best = compile_text(sandbox, scaling(), "-O", "tiered")
    assert (best["level"], best["cache"]) == ("2", "hit")
    assert sandbox.json("hloc", "inspect", "saved.hlox")["key"] == best["key"]


def test_a_cold_module_stays_eager_until_it_is_promoted(hlod):
    executable = hlod.compile(scaling(1234), level="tiered")
    assert (executable.level, executable.cache) == ("eager", "miss")
    executable.promote()
    assert (executable.level, executable.run(np.float32(2))) == ("2", [2468])


def test_both_sides_of_a_fork_move_on_and_a_lost_daemon_is_replaced(sandbox):
    sandbox.python(f"""{PREAMBLE}
os.kill(json.load(os.popen("{sandbox.bin}/hloc status --json"))["pid"], 9)
for _ in range(8):
    double.run(np.float32(1))
child = os.fork()
run_until_promoted()
sys.exit(child and os.waitpid(child, 0)[1] != 0)
""")


def test_neither_runs_nor_the_exit_wait_for_the_background(sandbox):
    script = f"""{PREAMBLE}
print("compiled", flush=True)
input()
for _ in range(100):
    double.run(np.float32(1))
input()
import ctypes
print(json.dumps(double.level), flush=True)
ctypes.CDLL(None).exit(0)  # As a C program does, with the executable still alive.
"""
    with background(sandbox, sys.executable, "-c", script, stdin=subprocess.PIPE) as program:
        assert program.stdout.readline() == "compiled\n"
        sandbox.stop()
        with foreground_daemon(sandbox, "--workers", "1"):
            freeze(workers(sandbox))
            print(file=program.stdin, flush=True)
            held_job(sandbox)
            print(file=program.stdin, flush=True)
            assert result_of(program) == "eager"
            eventually(lambda: not jobs(sandbox))
