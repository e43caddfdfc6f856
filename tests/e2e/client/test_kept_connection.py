"""The connection that a process keeps between compiles."""

from daemon_tools import lookup_table, scaling

PREAMBLE = f"""
import contextlib, hlod, json, os, stat
import numpy as np

def doubled(**options):
    return int(hlod.compile({scaling()!r}, **options).run(np.float32(4))[0])

def sockets():
    found = dict()
    for number in range(3, 64):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(number)).st_mode):
                found[number] = status.st_ino
    return found

assert doubled() == 8
kept = sockets()
assert len(kept) == 1
"""


def test_small_and_large_requests_share_one_connection(sandbox):
    sandbox.write("table.hlo", lookup_table(300_000))
    sandbox.python(f"""{PREAMBLE}
for source in "miss", "hit":
    assert hlod.compile(open("table.hlo").read()).cache == source
    assert doubled() == 8
assert sockets() == kept
""")


def test_a_refusal_arrives_on_it_whole(sandbox):
    output = sandbox.python(f"""{PREAMBLE}
try:
    hlod.compile({scaling().replace("multiply", "multiplied")!r})
except hlod.Error as error:
    print(error)
assert doubled() == 8
""").stdout
    assert "multiplied" in output


def test_a_daemon_that_has_gone_costs_no_try(sandbox):
    sandbox.python(f"""{PREAMBLE}
assert os.system("{sandbox.bin}/hloc stop") == 0
assert doubled(retry=hlod.Retry(tries=1)) == 8
assert len(sockets()) == 1 and sockets() != kept
""")


def test_a_daemon_that_is_stopping_costs_no_try(sandbox):
    sandbox.python(f"""{PREAMBLE}
import signal, socket
daemon = json.load(os.popen("{sandbox.bin}/hloc status --json"))["pid"]
assert doubled() == 8
os.kill(daemon, signal.SIGTERM)
while socket.socket(socket.AF_UNIX).connect_ex("\\0" + os.environ["HLOD_ENDPOINT"][1:]) == 0:
    pass
assert doubled(retry=hlod.Retry(tries=1)) == 8
""")


def test_one_that_was_in_use_during_a_fork_is_dropped(sandbox):
    sandbox.python(f"""{PREAMBLE}
import signal
daemon = json.load(os.popen("{sandbox.bin}/hloc status --json"))["pid"]
def fork_and_thaw(_):
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    os.kill(daemon, signal.SIGCONT)
os.kill(daemon, signal.SIGSTOP)
while open(f"/proc/{{daemon}}/stat").read().split()[2] != "T":
    pass
assert doubled(progress=fork_and_thaw, cache=False) == 8
assert not sockets()
""")


def test_a_forked_child_lacks_it_and_leaves_it_open(sandbox):
    sandbox.python(f"""{PREAMBLE}
if os.fork() == 0:
    os._exit(len(sockets()) + doubled())
assert os.waitstatus_to_exitcode(os.wait()[1]) == 8
assert doubled() == 8 and sockets() == kept
""")


def test_a_socket_that_took_its_number_is_left_alone(sandbox):
    sandbox.python(f"""{PREAMBLE}
import socket
[number] = kept
ours, other_end = socket.socketpair()
os.dup2(ours.fileno(), number)
assert doubled() == 8
os.write(number, b"ours")
assert other_end.recv(100) == b"ours"
""")
