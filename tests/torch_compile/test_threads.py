"""Sharing the cores with PyTorch, and calls from many threads, across a fork, and under Ctrl-C."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from against_eager import compiled

from client_tools import held_job
from daemon_tools import eventually, has_ended

PREAMBLE = """
import os, pathlib, signal, torch

def threads():
    return set(pathlib.Path("/proc/self/task").iterdir())

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        print(*work(), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

torch.set_num_threads(1)
x = torch.rand(1 << 18)
fast = torch.compile(lambda x: x.tanh().sin(), backend="hlod", options={"fallback": False})
expected = fast(x).numpy()

def started_by(work, count):
    torch.set_num_threads(count)
    before = threads()
    assert work()
    return len(threads() - before)

def call():
    return (fast(x).numpy() == expected).all()
"""


@pytest.fixture(autouse=True)
def thread_count_comes_back():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def lines_of(box, script):
    path = f"{box.env['PYTHONPATH']}:{Path(__file__).parents[1] / 'e2e/tools'}"
    env = box.env | {"PYTHONPATH": path}
    return box.python(PREAMBLE + script, env=env).stdout.splitlines()


def layer(x, weight):
    y = (x @ weight).softmax(-1)
    return y, y.sum(0), y.square().sum()


def test_the_number_of_threads_changes_no_bit():
    fast, x, weight = compiled(layer), torch.randn(300, 200), torch.randn(200, 500)
    torch.set_num_threads(1)
    expected = fast(x, weight)
    torch.testing.assert_close(expected, layer(x, weight), rtol=1e-4, atol=1e-5)
    for count in 2, 5:
        torch.set_num_threads(count)
        torch.testing.assert_close(fast(x, weight), expected, rtol=0, atol=0)


def test_many_threads_may_call_one_function_with_their_own_sizes():
    fast, weight = compiled(layer, dynamic=True), torch.randn(200, 500)
    torch.set_num_threads(2)
    fast(torch.randn(300, 200), weight)
    together = threading.Barrier(4, timeout=60)

    def call(x):
        together.wait()
        return [fast(x, weight) for _ in range(10)]

    inputs = [torch.randn(rows, 200) for rows in (300, 300, 90, 90)]
    with ThreadPoolExecutor(len(inputs)) as pool:
        for x, results in zip(inputs, list(pool.map(call, inputs)), strict=True):
            torch.testing.assert_close(results, [fast(x, weight)] * 10, rtol=0, atol=0)


def test_ctrl_c_ends_a_compile_and_the_next_call_works(sandbox, frozen, monkeypatch):
    for name, value in sandbox.settings.items():
        monkeypatch.setenv(name, value)
    _, worker = frozen
    fast, x = compiled(lambda x: x.cos() * 3, fallback=True), torch.randn(5)

    def press():
        held_job(sandbox)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            pool.submit(press)
            fast(x)
    finally:
        signal.signal(signal.SIGINT, before)
    eventually(lambda: has_ended(worker))
    torch.testing.assert_close(fast(x), x.cos() * 3)
    assert len(sandbox.json("hlocache", "ls")) == 1


@pytest.mark.slow
def test_a_run_uses_pytorchs_threads_and_a_forked_child_its_own(box):
    script = """
def eager_keeps_denormals():
    return torch.full((1 << 18,), 1e-39).mul(2).view(torch.int32).all()

print(started_by(call, 1), started_by(call, 3), started_by(eager_keeps_denormals, 3))
in_child(lambda: [started_by(call, count) for count in (1, 2, 5, 3)])
print(*torch.utils.data.DataLoader([0, 1], num_workers=2, collate_fn=lambda _: bool(call())))
"""
    assert lines_of(box, script) == ["0 2 0", "0 1 3 0", "True True"]


@pytest.mark.slow
def test_openblas_keeps_to_pytorchs_number_of_threads(box):
    script = """
import ctypes
from daemon_tools import eventually

def switches():
    statuses = [(task / "status").read_text() for task in sorted(workers)]
    asleep = all("(sleeping)" in status for status in statuses)
    return asleep and ["asleep", *[status.partition("voluntary")[2] for status in statuses]]

before = threads()
openblas = ctypes.CDLL("libopenblas.so.0")
openblas.openblas_set_num_threads(2)
workers = threads() - before
svd = torch.compile(lambda x: x.svd().S, backend="hlod", options={"fallback": False})
matrix = torch.randn(400, 400)
svd(matrix)
idle = eventually(switches)
svd(matrix)
print(len(workers) > 0, switches() == idle, openblas.openblas_get_num_threads())
torch.set_num_threads(2)
svd(matrix)
print(switches() == idle)
"""
    assert lines_of(box, script) == ["True True 2", "False"]
