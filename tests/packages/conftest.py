"""Builds the packages from a clone of HEAD, and deletes that clone before any test runs."""

import os
import platform
import shutil
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

import no_cloud  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HLOD_BUILD_DIR", ROOT / "build"))
TIMEOUT = 3600
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("HLOD_", "MAKE", "PYTHON", "LD_"))
}


def run(*command, **options):
    defaults = {"env": ENVIRONMENT, "text": True, "timeout": TIMEOUT, "stdin": subprocess.DEVNULL}
    done = subprocess.run(command, capture_output=True, check=False, **defaults | options)
    assert done.returncode == 0, f"{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    source = folder / "source"
    run("git", "clone", "--quiet", ROOT, source)
    run("make", "wheel", "deb", cwd=source)
    run("scripts/build-deb", "build", cwd=source, env=ENVIRONMENT | {"DEB_REVISION": "2"})
    run("cmake", "--install", "build", "--prefix", folder / "first-place", cwd=source)
    dist = (source / "dist").rename(folder / "dist")
    shutil.rmtree(source)
    return SimpleNamespace(
        wheel=next(dist.glob("*.whl")),
        debs=sorted(dist.glob("*.deb")),
        prefix=(folder / "first-place").rename(folder / "prefix"),
    )


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a copy of the examples, with an endpoint and a cache of its own."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = ENVIRONMENT | {
        "HLOD_ENDPOINT": f"@hlod-test-{uuid.uuid4().hex}",
        "HLOD_CACHE_DIR": str(tmp_path / "cache"),
        "TMPDIR": str(tmp_path),
    }
    stop = "trap 'hloc stop || true' EXIT\n"
    return lambda script, *args: run(
        "bash", "-euxc", stop + script, "bash", *args, env=env, cwd=tmp_path
    )


class Debian:
    """A minimal system, in which a script has processes and a network of its own."""

    def __init__(self, folder):
        self.folder = folder
        # Only debootstrap's own output is kept between runs.
        pristine = BUILD / "debootstrap.tar"
        if not pristine.exists():
            suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
            run("debootstrap", "--variant=minbase", "--include=python3-venv", suite, folder)
            run("tar", "-cf", pristine.with_suffix(".new"), "-C", folder, ".")
            pristine.with_suffix(".new").rename(pristine)
        else:
            run("tar", "-xf", pristine, "-C", folder)
        for name in ("hosts", "resolv.conf"):
            shutil.copy(f"/etc/{name}", folder / "etc")
        shutil.copytree(ROOT / "examples", folder / "srv" / "examples")
        no_services = folder / "usr" / "sbin" / "policy-rc.d"
        no_services.write_text("#!/bin/sh\nexit 101\n")
        no_services.chmod(0o755)

    def run(self, script, network=False):
        apart = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        place = [f"--root={self.folder}", "--wd=/srv", *([] if network else ["--net"])]
        env = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
        return run("unshare", *apart, *place, "bash", "-euxc", script, env=env)


@pytest.fixture
def debian(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    folder = tmp_path / "root"
    folder.mkdir(mode=0o755)
    yield Debian(folder)
    shutil.rmtree(folder)
