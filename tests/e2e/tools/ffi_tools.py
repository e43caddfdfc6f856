"""Where the FFI's tests find jaxlib's headers."""

import functools
import os
import subprocess
import sys
from pathlib import Path

JAX_PYTHON = os.environ.get("HLOD_TEST_JAX_PYTHON", sys.executable)


@functools.cache
def ffi_headers():
    script = "import jaxlib; print(jaxlib.__path__[0], end='')"
    return Path(subprocess.check_output([JAX_PYTHON, "-c", script], text=True)) / "include"
