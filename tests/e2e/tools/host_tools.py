"""Runs the ranks of a job as if on several hosts: see hosts.py."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from daemon_tools import PATIENCE

HOSTS = Path(__file__).parent / "hosts.py"
NAMESPACES = [
    shutil.which("unshare"),
    "--map-root-user",
    "--net",
    "--pid",
    "--mount-proc",
    "--kill-child",
]


def run_on_hosts(box, commands, **variables):
    """A packet between hosts takes 2 ms."""
    probe = [*NAMESPACES, "ip", "tuntap", "add", "dev", "wire", "mode", "tun"]
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        pytest.skip("there are no network namespaces with TUN devices")
    job = {"HLOD_JOB_SECRET": "the job's own secret", "HLOD_COLLECTIVE_TIMEOUT": str(4 * PATIENCE)}
    options = {"env": box.env | job | variables, "timeout": 4 * PATIENCE}
    return box.run(*NAMESPACES, sys.executable, HOSTS, "0.002", *commands, **options)
