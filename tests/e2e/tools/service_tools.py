"""Other people's programs, for the tests of the daemon's transports and units."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from daemon_tools import background

ROOT = Path(__file__).resolve().parents[3]


def tool(name):
    """A program on PATH or beside Python. Without it, the test is skipped."""
    folders = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
    return shutil.which(name, path=folders) or pytest.skip(f"{name} is not installed")


def grpc_command(sandbox, method):
    client = sandbox.bin.parent / "tests" / "grpc_call"
    return client, f"unix-abstract:{sandbox.endpoint[1:]}", method


@contextlib.contextmanager
def grpc_stream(sandbox, method, request="{}"):
    """Gives the client's process, and its responses as they come."""
    with background(sandbox, *grpc_command(sandbox, method), stdin=subprocess.PIPE) as call:
        call.stdin.write(request)
        call.stdin.close()
        yield call, map(json.loads, call.stdout)
