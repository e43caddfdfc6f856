"""The real workers run under their seccomp filter. tests/daemon tests what that refuses."""

import errno
import sys
from pathlib import Path

import numpy as np

from daemon_tools import compile_text, eventually, foreground_daemon, scaling, workers

SOFTMAX = """\
HloModule softmax
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}
ENTRY main {
  x = f32[512,24] parameter(0)
  zero = f32[] constant(0)
  e = f32[512,24] exponential(x)
  total = f32[512] reduce(e, zero), dimensions={1}, to_apply=add
  wide = f32[512,24] broadcast(total), dimensions={0}
  ROOT y = f32[512,24] divide(e, wide)
}
"""


def refusing_seccomp(error, *conditions):
    """A command that becomes its arguments, with the system call seccomp failing in each case that
    a condition names. A condition is an argument's position and the most that it may be."""
    script = f"""
import ctypes, os, struct, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
call = library.seccomp_syscall_resolve_name(b"seccomp")
GREATER = 6
for position, most in {conditions}:
    condition = struct.pack("IIQQ", position, GREATER, most, 0)
    assert library.seccomp_rule_add_array(rules, 0x50000 | {error}, call, 1, condition) == 0
assert library.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
    return [sys.executable, "-c", script]


def filters_of_threads(pid):
    """How many filters each thread has. Those of a container are inherited."""
    statuses = (task.joinpath("status").read_text() for task in Path(f"/proc/{pid}/task").iterdir())
    return {int(status.split("Seccomp_filters:")[1].split()[0]) for status in statuses}


def test_every_thread_of_every_worker_is_confined_and_level_3_still_tunes(sandbox):
    sandbox.env["HLOD_THREADS"] = "3"
    x = np.sin(np.arange(512 * 24, dtype=np.float32)).reshape(512, 24)
    np.savez(sandbox.folder / "in.npz", x)
    module = sandbox.write("softmax.hlo", SOFTMAX)
    with foreground_daemon(sandbox, "--workers", "2") as daemon:
        sandbox.run("hloc", "run", module, "-O3", "--inputs", "in.npz", "--outputs", "out.npz")
        [inherited] = filters_of_threads(daemon.pid)
        for worker in workers(sandbox):
            eventually(lambda pid=worker: filters_of_threads(pid) == {inherited + 1})
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(sandbox.folder / "out.npz")["arr_0"], expected, rtol=1e-5)


def test_a_worker_that_cannot_be_confined_reads_no_module(sandbox):
    module = sandbox.write("module", scaling())
    through = refusing_seccomp(errno.EPERM, (0, 0))
    with foreground_daemon(sandbox, through=through):
        assert "seccomp" in sandbox.run("hloc", "compile", module, code=3).stderr
    alone = sandbox.run(*through, sandbox.bin / "hloc", "inspect", module, code=3)
    assert "seccomp" in alone.stderr
    assert compile_text(sandbox, scaling())["cache"] == "miss"


def test_a_worker_is_confined_where_seccomp_has_only_its_first_features(sandbox):
    """gVisor knows no operation after SET_MODE_FILTER, and no flag after TSYNC."""
    through = refusing_seccomp(errno.EINVAL, (0, 1), (1, 1))
    with foreground_daemon(sandbox, "--workers", "1", through=through) as daemon:
        assert compile_text(sandbox, scaling())["cache"] == "miss"
        [inherited] = filters_of_threads(daemon.pid)
        assert filters_of_threads(workers(sandbox)[0]) == {inherited + 1}
