"""Runs shell commands as if on hosts of their own: hosts.py DELAY_SECONDS COMMAND...

Host i is a network namespace with the address 10.0.0.(i + 1) on the interface `wire`. This process
routes their packets, after the delay. Start it in new user, network and PID namespaces.
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import time

TUNSETIFF, IFF_TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
LAST_BYTE_OF_DESTINATION = 19


def start_host(number, command):
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN_WITHOUT_HEADER))
    script = (
        f"read wired; ip address add 10.0.0.{number + 1}/24 dev wire; ip link set lo up; "
        f"ip link set wire mtu 60000 up; {command}"
    )
    host = subprocess.Popen(["unshare", "-n", "bash", "-ec", script], stdin=subprocess.PIPE)
    while os.readlink(f"/proc/{host.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
        time.sleep(0.01)
    subprocess.run(["ip", "link", "set", "wire", "netns", str(host.pid)], check=True)
    host.stdin.write(b"\n")
    host.stdin.close()
    return host, wire


def main(delay, *commands):
    hosts, wires = zip(*(start_host(*each) for each in enumerate(commands)), strict=True)
    in_flight = collections.deque()
    while any(host.poll() is None for host in hosts):
        pause = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else 0.1
        for wire in select.select(wires, [], [], pause)[0]:
            packet = os.read(wire, 1 << 16)
            if packet[0] >> 4 == 4:
                in_flight.append((time.monotonic() + float(delay), packet))
        while in_flight and in_flight[0][0] <= time.monotonic():
            packet = in_flight.popleft()[1]
            with contextlib.suppress(OSError):  # That host has gone.
                os.write(wires[packet[LAST_BYTE_OF_DESTINATION] - 1], packet)


main(*sys.argv[1:])
