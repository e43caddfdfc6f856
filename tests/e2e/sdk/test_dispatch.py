"""Asynchronous dispatch and shared memory under JAX. Each case starts a process of its own."""

import signal

import pytest
from test_jax import TAKES_CTRL_C, UNDER_JAX, run_script, run_suite, start_script

from daemon_tools import PATIENCE, eventually

GATES = f"""
import sys
sys.path.append({str(UNDER_JAX)!r})
from gates import SIZE, Gate
"""


def test_queued_runs_and_shared_memory(box):
    run_suite(box, "dispatch.py", "sharing.py", HLOD_DEVICES="2")


def test_jaxs_setting_turns_the_queue_off(box):
    script = f"""{GATES}
import threading
jax.config.update("jax_cpu_enable_async_dispatch", False)
x = jnp.from_dlpack(np.ones(SIZE, np.float32))  # It also starts the backend.
gate = Gate().open()
print(x.device == jax.devices()[0], gate(x).is_ready(), gate.threads == [threading.get_ident()])
"""
    assert run_script(box, script).stdout == "True True True\n"


def test_a_process_finishes_its_runs_before_it_exits(box):
    script = f"""{GATES}
import atexit
gate = Gate(lambda: print("ran"))
y = gate(gate(jnp.ones(SIZE)))
atexit.register(gate.open)
"""
    assert run_script(box, script).stdout == "ran\nran\n"


@pytest.mark.parametrize("wait", ["y.block_until_ready()", "y.tolist()"])
def test_ctrl_c_ends_the_wait_for_a_run_and_then_the_wait_at_exit(box, wait):
    script = f"""{GATES}{TAKES_CTRL_C}
y = Gate()(jnp.ones(SIZE))
try:
    print("waiting")
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""

    def has_ended():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    with start_script(box, script) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        eventually(has_ended)
        process.communicate(timeout=PATIENCE)
        assert process.returncode == -signal.SIGINT
