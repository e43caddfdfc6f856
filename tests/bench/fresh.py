"""An environment in which no daemon runs yet, and nothing has been compiled."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HLOD_BUILD_DIR", ROOT / "build")).resolve()
sys.path.append(str(ROOT / "tests" / "e2e" / "tools"))

import no_cloud  # noqa: E402, F401


@contextlib.contextmanager
def fresh_environment(**variables):
    with tempfile.TemporaryDirectory() as folder:
        ours = {
            "HLOD_ENDPOINT": f"@hlod-bench-{uuid.uuid4().hex}",
            "HLOD_CACHE_DIR": folder,
            "HLOD_REMOTE_CACHE": "",
            "HLOD_PROGRESS": "0",
            "PYTHONPATH": str(BUILD / "python"),
        }
        env = os.environ | ours | variables
        try:
            yield env
        finally:
            subprocess.run([BUILD / "bin/hloc", "stop"], env=env, capture_output=True, check=False)


@contextlib.contextmanager
def fresh_hlod():
    """The Python package, in this process, in such an environment."""
    with fresh_environment() as env:
        os.environ.update(env)
        sys.path.insert(0, env["PYTHONPATH"])
        yield importlib.import_module("hlod")
