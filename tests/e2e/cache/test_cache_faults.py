"""A cache that is damaged, full, read-only, misplaced or of another release fails no request.

tests/cache/sweep_test.cc sweeps the same faults more finely, without a daemon.
"""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from cache_tools import (
    IN_A_FILE,
    INLINE,
    damage_the_schema,
    flip_a_byte,
    noise,
    request,
    run_sql,
    sharing_the_cache,
    stored_keys,
    with_fault,
)
from daemon_tools import (
    NOBODY,
    PATIENCE,
    background,
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    scaling,
    status,
)

MODULES = [noise(INLINE), noise(IN_A_FILE)]
NEW_MODULES = [noise(INLINE, seed=1), noise(IN_A_FILE, seed=1)]
STRIDE = int(os.environ.get("SWEEP_STRIDE", "29"))

can_mount = pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode != 0,
    reason="this user cannot have mounts of its own",
)


def serve(sandbox, modules, **options):
    """The answers of a daemon that then stops."""
    with foreground_daemon(sandbox, "--workers=1", **options):
        answers = [request(sandbox, module) for module in modules]
        sandbox.stop()
    return answers


def as_hits(answers):
    return [("hit", answer["executable"]) for answer in answers]


def outcomes(answers):
    return [(answer["cache"], answer["executable"]) for answer in answers]


def on_a_small_disk(sandbox, folder, size, *command):
    """A command line that has `folder` in memory, where no other process sees it."""
    script = 'mount -t tmpfs -o "size=$1" none "$2" && shift 2 && exec "$@"'
    program, *arguments = command
    prefix = [shutil.which("unshare"), "-rm", "sh", "-c", script, "sh", size, folder]
    return [*prefix, sandbox.bin / program, *arguments]


def is_up(sandbox):
    with contextlib.suppress(OSError):
        return status(sandbox)


@pytest.mark.parametrize("fault", ["kill", "io-error", "full-disk"])
def test_a_fault_at_any_step_of_a_write_harms_no_other_entry(sandbox, fault):
    kept = serve(sandbox, MODULES)
    original = shutil.copytree(sandbox.cache_dir, sandbox.folder / "original")
    right = [answer["executable"] for answer in serve(sandbox, NEW_MODULES)]
    struck = Path(f"{sandbox.cache_dir}.struck")

    for step in itertools.count(STRIDE, STRIDE):
        shutil.rmtree(sandbox.cache_dir)
        shutil.copytree(original, sandbox.cache_dir)
        env = with_fault(sandbox, fault, step)
        with background(sandbox, "hlod", "--workers=1", env=env) as daemon:
            eventually(lambda: daemon.poll() is not None or is_up(sandbox))
            with contextlib.suppress(*[Exception] if fault == "kill" else []):
                answers = [request(sandbox, module) for module in NEW_MODULES]
            daemon.terminate()
            was_killed = daemon.wait(PATIENCE) == -signal.SIGKILL
        assert was_killed == (fault == "kill" and struck.exists())
        assert was_killed or [answer["executable"] for answer in answers] == right

        answers = serve(sandbox, MODULES + NEW_MODULES)
        assert outcomes(answers[:2]) == as_hits(kept), step
        assert [answer["executable"] for answer in answers[2:]] == right, step
        assert sandbox.json("hlocache", "verify")["entries"] == 4
        if not struck.exists():
            break
        struck.unlink()
    assert step > STRIDE


@can_mount
def test_a_disk_that_fills_up_keeps_what_it_has(sandbox):
    sandbox.cache_dir.mkdir()
    command = on_a_small_disk(sandbox, sandbox.cache_dir, "1m", "hlod", "--workers=1")
    with background(sandbox, *command):
        eventually(lambda: is_up(sandbox))
        first = request(sandbox, MODULES[0])
        seeds = itertools.count(1)
        while "cannot write" not in status(sandbox)["cache_problem"]:
            assert request(sandbox, noise(IN_A_FILE, seed := next(seeds)))["cache"] == "miss"
            assert seed < 1000
        assert outcomes([request(sandbox, MODULES[0])]) == as_hits([first])
        assert counter(sandbox, "cache_errors") > 0


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda file: os.truncate(file, 9)])
def test_a_damaged_entry_costs_one_compile(sandbox, damage):
    other, first = serve(sandbox, MODULES)
    damage(Path(sandbox.json("hlocache", "show", first["key"])["file"]))
    assert not sandbox.json("hlocache", "show", first["key"])["intact"]

    with foreground_daemon(sandbox, "--workers=1"):
        assert outcomes([request(sandbox, MODULES[1])]) == [("miss", first["executable"])]
        assert counter(sandbox, "cache_errors") > 0
        sandbox.stop()
    assert outcomes(serve(sandbox, MODULES)) == as_hits([other, first])


def test_a_damaged_index_is_set_aside_and_rebuilt_with_its_entries(sandbox):
    first = serve(sandbox, MODULES)
    damage_the_schema(sandbox)
    with foreground_daemon(sandbox, "--workers=1") as daemon:
        assert outcomes([request(sandbox, module) for module in MODULES]) == as_hits(first)
        sandbox.stop()
        assert "set aside" in daemon.stderr.read()
    assert (sandbox.cache_dir / "index.db.damaged").exists()
    assert sandbox.json("hlocache", "verify")["intact"]


def test_daemons_go_on_when_their_index_is_replaced_under_them(sandbox):
    first = serve(sandbox, MODULES)
    other = sharing_the_cache(sandbox)
    with foreground_daemon(sandbox, "--workers=1"), foreground_daemon(other, "--workers=1"):
        run_sql(sandbox, "UPDATE files SET count = 77")
        assert sandbox.json("hlocache", "verify", "--repair")["salvaged"] == 2
        for box, new in zip((sandbox, other), NEW_MODULES, strict=True):
            assert outcomes([request(box, module) for module in MODULES]) == as_hits(first)
            request(box, new)
            box.stop()
    assert sandbox.json("hlocache", "verify")["entries"] == 4


def test_an_index_of_garbage_is_started_again(sandbox):
    serve(sandbox, MODULES)
    (sandbox.cache_dir / "index.db").write_bytes(b"not a database" * 1000)
    assert [answer["cache"] for answer in serve(sandbox, MODULES[:1] * 2)] == ["miss", "hit"]
    assert len(stored_keys(sandbox)) == 1
    assert not list(sandbox.cache_dir.glob("blobs/??/*"))


def test_a_cache_of_an_earlier_version_is_upgraded(sandbox):
    first = serve(sandbox, MODULES)
    run_sql(sandbox, "ALTER TABLE entries DROP COLUMN origin")
    run_sql(sandbox, "DROP TABLE kernels; DROP TABLE kernel_totals; PRAGMA user_version = 1")
    assert outcomes(serve(sandbox, MODULES)) == as_hits(first)
    assert sandbox.json("hlocache", "stats")["kernels"] == {"count": 0, "bytes": 0}
    assert not (sandbox.cache_dir / "index.db.damaged").exists()


def test_a_cache_of_a_later_version_is_named_and_left_untouched(sandbox):
    def contents():
        return {file: file.read_bytes() for file in sandbox.cache_dir.rglob("*") if file.is_file()}

    serve(sandbox, MODULES)
    sandbox.run("hlocache", "export", "bundle")
    run_sql(sandbox, "PRAGMA user_version = 99")
    before = contents()
    for command in ("stats", "verify --repair", "gc", "rm --all", "import bundle"):
        assert "version 99" in sandbox.run("hlocache", *command.split(), code=3).stderr
    with foreground_daemon(sandbox, "--workers=1"):
        assert request(sandbox, MODULES[0])["cache"] == "miss"
        assert "version 99" in sandbox.run("hloc", "status").stdout
        sandbox.stop()
    assert contents() == before


def test_a_cache_that_cannot_be_made_fails_no_request(sandbox):
    sandbox.cache_dir.write_text("a file in the way")
    assert compile_text(sandbox, scaling())["cache"] == "miss"
    assert counter(sandbox, "cache_errors") > 0


def test_a_read_only_cache_gives_hits(sandbox):
    compile_text(sandbox, scaling())
    sandbox.stop()
    # Root may write anywhere, so it hands the programs to a user who may not.
    options = {"user": NOBODY} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for program in ("hloc", "hlocache", "hlod", "hlod-worker"):
            shutil.copy(sandbox.bin / program, folder)
        cache = shutil.copytree(sandbox.cache_dir, folder / "cache")
        for factor in (2, 3):
            (folder / f"{factor}.hlo").write_text(scaling(factor))
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o555)
        options |= {"cwd": folder, "env": sandbox.env | {"HLOD_CACHE_DIR": str(cache)}}
        try:
            assert sandbox.json(folder / "hloc", "compile", "2.hlo", **options)["cache"] == "hit"
            assert sandbox.json(folder / "hloc", "compile", "3.hlo", **options)["cache"] == "miss"
            assert sandbox.json(folder / "hlocache", "verify", **options)["entries"] == 1
            assert "readonly" in sandbox.run(folder / "hlocache", "gc", code=3, **options).stderr
        finally:
            sandbox.run(folder / "hloc", "stop", **options)


def test_a_cache_on_nfs_is_not_used_and_the_message_says_to_make_it_a_remote(sandbox):
    sandbox.cache_dir.mkdir()
    env = with_fault(sandbox, "nfs")
    advice = f"HLOD_REMOTE_CACHE=file://{sandbox.cache_dir}"
    with foreground_daemon(sandbox, "--workers=1", env=env) as daemon:
        assert request(sandbox, scaling())["cache"] == "miss"
        assert advice in sandbox.run("hloc", "status").stdout
        assert "network file system" in sandbox.run("hloc", "doctor", code=None).stdout
        sandbox.stop()
        assert advice in daemon.stderr.read()
    assert advice in sandbox.run("hlocache", "ls", env=env, code=3).stderr
    assert not list(sandbox.cache_dir.iterdir())


def test_a_cache_on_fuse_is_used_with_a_warning(sandbox):
    sandbox.cache_dir.mkdir()
    with foreground_daemon(sandbox, "--workers=1", env=with_fault(sandbox, "fuse")):
        request(sandbox, scaling())
        eventually(lambda: stored_keys(sandbox))
        assert "may be on a network file system" in status(sandbox)["cache_problem"]


@can_mount
def test_the_default_cache_avoids_a_home_on_nfs(sandbox):
    del sandbox.env["HLOD_CACHE_DIR"]
    sandbox.env["XDG_CACHE_HOME"] = str(sandbox.folder)
    env = with_fault(sandbox, "nfs", folder=sandbox.folder)
    command = on_a_small_disk(sandbox, "/var/tmp", "1m", "hlocache", "stats")
    assert sandbox.json(*command, env=env)["directory"] == "/var/tmp/hlod-0"
