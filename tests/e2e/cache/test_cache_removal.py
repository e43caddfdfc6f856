"""Removal frees a disk that is full, and `rm --all` leaves no module behind."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from cache_tools import IN_A_FILE, noise, request, run_sql, stored_keys
from daemon_tools import NOBODY, eventually, foreground_daemon, needs_root, status

DISK_BYTES = 2 << 20
IN_THE_INDEX = 2000
TO_VERSION_2 = "ALTER TABLE entries DROP COLUMN origin; PRAGMA user_version = 2"


class SmallDisk:
    """A tmpfs at a sandbox's cache, which only the programs that are run through this can see."""

    def __init__(self, sandbox, holder):
        self.sandbox = sandbox
        self.path = Path(f"/proc/{holder}/root{sandbox.cache_dir}")
        self.enter = [shutil.which("nsenter"), f"-t{holder}", "-U", "-m", "--preserve-credentials"]

    def hlocache(self, *arguments):
        return self.sandbox.json(*self.enter, self.sandbox.bin / "hlocache", *arguments)

    def stored_keys(self):
        return [entry["key"] for entry in self.hlocache("ls", "-r")]

    @contextlib.contextmanager
    def daemon(self, *flags):
        with foreground_daemon(self.sandbox, "--workers=1", *flags, through=self.enter) as daemon:
            yield
            self.sandbox.stop()
            daemon.wait()

    def free_bytes(self):
        return shutil.disk_usage(self.path).free

    def fill_with_another_file(self):
        with (self.path / "other").open("ab", buffering=0) as other:
            while self.free_bytes():
                other.write(bytes(4096))


@pytest.fixture
def disk(sandbox):
    sandbox.cache_dir.mkdir()
    script = f'mount -t tmpfs -o size={DISK_BYTES} none "$0" && echo mounted && exec cat'
    command = ["unshare", "-rm", "sh", "-c", script, sandbox.cache_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot have mounts of its own")
        yield SmallDisk(sandbox, holder.pid)


def compile_until_full(sandbox, length):
    for seed in itertools.count():
        request(sandbox, noise(length, seed))
        if "cannot write" in status(sandbox)["cache_problem"]:
            return
        assert seed < 1000


def copy_a_cache_of_version_2(disk, length):
    """As the first release left it, with no log and no shared memory."""
    with foreground_daemon(disk.sandbox, "--workers=1") as daemon:
        for seed in range(100_000 // length):
            request(disk.sandbox, noise(length, seed))
        disk.sandbox.stop()
        daemon.wait()
    run_sql(disk.sandbox, TO_VERSION_2)
    shutil.copytree(disk.sandbox.cache_dir, disk.path, dirs_exist_ok=True)


@pytest.fixture(params=["running daemon", "stopped daemon", "lost locks", "version 2"])
def scene(request):
    return request.param


@pytest.fixture(params=[IN_THE_INDEX, IN_A_FILE], ids=["inline", "files"])
def full(request, scene, disk):
    """Not one block is free, and the cache takes over a third of the disk."""
    with contextlib.ExitStack() as running:
        if scene == "version 2":
            copy_a_cache_of_version_2(disk, request.param)
        else:
            running.enter_context(disk.daemon())
            compile_until_full(disk.sandbox, request.param)
        if scene != "running daemon":
            running.close()
        if scene == "lost locks":
            (disk.path / "index.db-shm").unlink(missing_ok=True)
        disk.fill_with_another_file()
        yield disk


def test_rm_and_gc_free_a_full_disk_and_keep_the_other_entries(full, scene):
    keys = full.stored_keys()
    assert full.hlocache("rm", keys[1])["removed"] == 1
    del keys[1]
    assert full.stored_keys() == keys

    full.fill_with_another_file()
    removed = full.hlocache("gc", "--max-size=500K")["removed"]
    assert 0 < removed < len(keys)
    assert full.stored_keys() == keys[removed:]
    assert full.hlocache("verify")["intact"]
    assert full.free_bytes() > 200_000

    with contextlib.nullcontext() if scene == "running daemon" else full.daemon():
        key = request(full.sandbox, noise(100))["key"]
        eventually(lambda: key in full.stored_keys())


def test_rm_all_frees_a_full_disk(full):
    entries = len(full.stored_keys())
    assert full.hlocache("rm", "--all")["removed"] == entries > 0
    assert full.stored_keys() == []
    assert full.free_bytes() > DISK_BYTES - (full.path / "other").stat().st_size - 250_000


@pytest.mark.parametrize("scene", ["stopped daemon", "version 2"])
def test_a_daemon_evicts_from_a_full_disk_only_what_is_over_its_limit(full):
    keys = full.stored_keys()
    with full.daemon():
        assert request(full.sandbox, noise(100))["cache"] == "miss"
    assert set(full.stored_keys()) >= set(keys)

    keys = full.stored_keys()
    full.fill_with_another_file()
    with full.daemon("--cache-size=500K"):
        eventually(lambda: full.free_bytes() > 200_000)
    left = full.stored_keys()
    assert left == keys[-len(left) :]
    assert full.hlocache("verify")["intact"]


def test_rm_all_leaves_no_byte_of_a_module(sandbox):
    def traces():
        files = [file for file in sandbox.cache_dir.rglob("*") if file.is_file()]
        return {file.name for file in files if any(mark in file.read_bytes() for mark in marks)}

    with foreground_daemon(sandbox, "--workers=1"):
        answers = [request(sandbox, noise(length)) for length in (100, IN_THE_INDEX, IN_A_FILE)]
        eventually(lambda: len(stored_keys(sandbox)) == 3)
        # Each module's constant starts with the same random numbers.
        first = int(noise(1).partition("constant({")[2].partition("}")[0])
        marks = [first.to_bytes(8, "little"), str(first).encode()]
        (sandbox.cache_dir / "crashes").mkdir()
        for name in ("crashes/0.module", "index.db.damaged", "index.db.salvage"):
            (sandbox.cache_dir / name).write_text(noise(100))
        assert {"index.db-wal", "0.module"} <= traces()

        # A reader in the middle of a query keeps SQLite from emptying its log.
        with contextlib.closing(sqlite3.connect(sandbox.cache_dir / "index.db")) as reader:
            rows = reader.execute("SELECT key FROM entries")
            assert sandbox.json("hlocache", "rm", "--all")["removed"] == 3
            rows.close()
        assert traces() == set()
        assert sandbox.json("hlocache", "stats")["misses"] == 3

        assert request(sandbox, noise(100))["cache"] == "miss"
        eventually(lambda: stored_keys(sandbox) == [answers[0]["key"]])


@pytest.mark.parametrize("index", [None, b"not a database" * 1000])
def test_rm_all_needs_no_sound_index(sandbox, index):
    (sandbox.cache_dir / "crashes").mkdir(parents=True)
    (sandbox.cache_dir / "crashes" / "0.module").write_text(noise(100))
    if index:
        (sandbox.cache_dir / "index.db").write_bytes(index)
    sandbox.run("hlocache", "rm", "--all")
    assert not (sandbox.cache_dir / "crashes").exists()
    assert sandbox.json("hlocache", "verify")["intact"]


def test_rm_all_spares_a_folder_that_is_no_cache(sandbox):
    names = ("blobs/weights.bin", "blobs/en/words.txt", "crashes/report.txt")
    files = [sandbox.cache_dir / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    assert sandbox.json("hlocache", "rm", "--all")["removed"] == 0
    assert [file for file in files if not file.exists()] == []


@needs_root
def test_a_cache_that_root_empties_stays_its_owners(sandbox):
    with foreground_daemon(sandbox, "--workers=1") as daemon:
        request(sandbox, noise(100))
        sandbox.stop()
        daemon.wait()
    index = sandbox.cache_dir / "index.db"
    os.chown(index, NOBODY, NOBODY)
    index.chmod(0o640)
    assert sandbox.json("hlocache", "rm", "--all")["removed"] == 1
    assert (index.stat().st_uid, index.stat().st_mode & 0o777) == (NOBODY, 0o640)
