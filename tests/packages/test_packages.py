"""The main job from each kind of package, with no source or build to lean on."""

import shutil
import sys
from pathlib import Path

from conftest import ROOT, run

# It trains through the Python package, and predicts through hloc.
MAIN_JOB = """
python examples/train.py weights.npz
hloc run examples/predict.hlo --inputs weights.npz --outputs out.npz
python -c 'import numpy; assert list(numpy.load("out.npz")["arr_0"].argmax(1)) == [0, 1, 2]'
hloc compile examples/train_step.hlo --json | grep '"hit"'
hlocache verify
echo 'HloModule m ENTRY e { a = f32[99,99] iota(), iota_dimension=0
  s = f32[99] custom-call(a), custom_call_target="hlod.Svd" }' >needs_lapack.hlo
hloc run needs_lapack.hlo
python -c 'import hlod; assert hlod.compile(open("needs_lapack.hlo").read()).run()[0][0] > 5000'
"""

UNDER_JAX = """
JAX_PLATFORMS=hlod python -c '
import jax, ssl
assert jax.jit(lambda x: x * x + 1)(3.0) == 10
assert jax.devices()[0].device_kind == "hlod"'
"""


def test_the_wheel_works_on_a_system_with_only_python(built, debian):
    wheels = debian.folder / "srv" / "wheels"
    run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--dest",
        wheels,
        f"{built.wheel}[jax]",
        "jax==0.10.2",
    )
    debian.run(f"""
        test -z "$(find /usr/lib -name 'libprotobuf*' -o -name 'libgrpc*' -o -name 'libcurl*')"
        python3 -m venv venv && . venv/bin/activate
        pip install --no-compile --no-index --find-links wheels 'hlod[jax]'
        {MAIN_JOB} {UNDER_JAX}
        python -c 'import ctypes; ctypes.CDLL("venv/lib/libhlod_gloo.so")'
        hloc stop
        pip uninstall --yes hlod
        test -z "$(find venv -name '*hlo[cd]*' -type f)"
    """)


def test_pip_installs_from_a_git_url(shell):
    script = f"""
        "$1" -m venv venv && . venv/bin/activate
        pip install --no-cache-dir --no-compile "git+file://$2"
        {MAIN_JOB}
    """
    shell(script, sys.executable, ROOT)


def test_c_and_cpp_programs_find_the_installed_sdk(built, shell):
    output = shell(
        """
        cmake -S examples/cmake -B describe -DCMAKE_PREFIX_PATH="$1" && cmake --build describe
        export PKG_CONFIG_PATH=$1/lib/pkgconfig
        cc examples/saxpy.c $(pkg-config --cflags --libs hlod) -o saxpy
        # With no hlod on PATH, the library starts the one that it came with.
        trap '"$1/bin/hloc" stop' EXIT
        describe/describe examples/predict.hlo
        LD_LIBRARY_PATH=$1/lib ./saxpy
        """,
        built.prefix,
    )
    assert "examples/predict.hlo: miss" in output
    assert "12 24 36 48" in output


def test_the_deb_installs_upgrades_and_purges(built, debian):
    for number, deb in enumerate(built.debs, 1):
        shutil.copy(deb, debian.folder / "srv" / f"{number}.deb")
    debian.run(
        "apt-get update && apt-get install --yes --no-install-recommends "
        "./1.deb systemd-standalone-sysusers python3-numpy",
        network=True,
    )
    script = Path(__file__).with_name("life_of_the_deb.sh").read_text()
    debian.run(f"MAIN_JOB=$(cat <<'END'\n{MAIN_JOB}\nEND\n)\n{script}")


def test_the_deb_passes_lintian_and_its_help_is_usable(built, tmp_path):
    run("lintian", "--fail-on=error", built.debs[0])
    run("dpkg-deb", "--raw-extract", built.debs[0], tmp_path / "deb")
    usr = tmp_path / "deb" / "usr"
    assert "try-restart 'hlod.service'" in (tmp_path / "deb/DEBIAN/postinst").read_text()
    for page, flag in [("hlod", "--cache-dir"), ("hloc", "--inputs"), ("hlocache", "--json")]:
        assert flag in run("man", "--local-file", usr / f"share/man/man1/{page}.1.gz")

    env = {"PATH": f"{usr}/bin:/usr/bin", "HOME": str(tmp_path), "XDG_DATA_DIRS": f"{usr}/share"}
    bash = f""". {usr}/share/bash-completion/completions/hloc
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _hlod_programs "$1" "${{@: -1}}"
        echo "${{COMPREPLY[@]}}" """
    for line, wanted in [("hloc pre", "precompile"), ("hloc run --inp", "--inputs")]:
        assert run("bash", "-c", bash, "bash", *line.split(), env=env).split() == [wanted]
        assert run("fish", "-c", f"complete -C '{line}'", env=env).split()[0] == wanted
