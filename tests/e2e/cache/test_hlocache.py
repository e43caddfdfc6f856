"""What hlocache shows of a cache, and how it mends, prunes and moves one."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from cache_tools import (
    IN_A_FILE,
    INLINE,
    bytes_in,
    damage_the_schema,
    flip_a_byte,
    noise,
    request,
    run_sql,
    stored_keys,
)
from conftest import Sandbox
from daemon_tools import (
    NOBODY,
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    needs_root,
    scaling,
)

# In the order of their last use.
ORDERS = [(noise(IN_A_FILE), "eager"), (noise(INLINE), "eager"), (scaling(), "2")]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("original"))
    with foreground_daemon(box, "--workers=1"):
        answers = [request(box, *order) for order in ORDERS]
        request(box, *ORDERS[-1])
        box.stop()
    return box.cache_dir, answers


@pytest.fixture
def answers(sandbox, original):
    """Gives the sandbox a cache that holds ORDERS, the last of them with a hit."""
    shutil.copytree(original[0], sandbox.cache_dir)
    return original[1]


@pytest.fixture
def keys(answers):
    return [answer["key"] for answer in answers]


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return Sandbox(tmp_path / "elsewhere")


def file_of(sandbox, key):
    return Path(sandbox.json("hlocache", "show", key)["file"])


def test_it_reports_beside_a_running_daemon(sandbox):
    used = compile_text(sandbox, scaling(), "-o", "out.hlox")
    other = compile_text(sandbox, scaling(), "-O", "eager")
    compile_text(sandbox, scaling())
    eventually(lambda: sandbox.json("hlocache", "stats")["hits"] == 1)

    assert stored_keys(sandbox) == [used["key"], other["key"]]
    shown = sandbox.json("hlocache", "show", used["key"][:10].upper())
    for field in ("key", "level", "target", "compile_ms", "memory_bytes"):
        assert shown[field] == used[field]
    assert shown["digest"] == hashlib.sha256((sandbox.folder / "out.hlox").read_bytes()).hexdigest()
    stats = sandbox.json("hlocache", "stats")
    assert (stats["entries"], stats["misses"], stats["saved_ms"]) == (2, 2, used["compile_ms"])
    assert [(group["level"], group["hit_rate"]) for group in stats["groups"]] == [
        ("2", 0.5),
        ("eager", 0),
    ]

    sandbox.run("hlocache", "rm", used["key"])
    assert compile_text(sandbox, scaling())["cache"] == "miss"
    assert counter(sandbox, "cache_errors") == 0


def test_tables_are_for_people(sandbox, keys):
    assert sandbox.run("hlocache", "ls", keys[0]).stdout.split()[8] == keys[0][:12]
    assert "intact" in sandbox.run("hlocache", "show", keys[0]).stdout
    total = sandbox.run("hlocache", "stats").stdout.splitlines()[-1].split()
    assert total[:2] == ["all", "3"]
    assert "25.0%" in total


def test_ls_filters_and_sorts(sandbox, keys):
    large, small, used = keys
    for flags, expected in [
        ([], [used, small, large]),
        (["--reverse", "-n", 2], [large, small]),
        (["--sort", "size", "-n", 1], [large]),
        (["--sort", "hits", "-n", 1], [used]),
        (["--sort", "key"], sorted(keys)),
        (["--level", "0"], [small, large]),
        (["--target", "cpu", "-O", 2], [used]),
        (["--target", "cuda"], []),
        ([small[:9]], [small]),
        (["%"], []),
    ]:
        assert stored_keys(sandbox, *flags) == expected, flags


def test_a_mistake_is_named_and_changes_nothing(sandbox, keys):
    for command, code, words in [
        (["show", ""], 1, "several keys start with"),
        (["show", "' OR 1=1 --"], 1, "no key"),
        (["rm", keys[0], "nonsense"], 1, "no key"),
        (["rm", ""], 2, "empty"),
        (["rm"], 2, "say what to remove"),
        (["ls", "--sort", "colour"], 2, "colour"),
        (["ls", "--level", "fast"], 2, "fast"),
        (["gc", "--older-than", "30"], 2, "such as"),
        (["gc", "--max-size", "lots"], 2, "lots"),
        (["extract", keys[0]], 2, "say what to extract"),
        (["export", "absent/bundle"], 3, "cannot write absent/bundle"),
        (["import", "absent"], 1, "cannot read absent"),
    ]:
        assert words in sandbox.run("hlocache", *command, code=code).stderr
    assert len(stored_keys(sandbox)) == 3


def test_only_an_import_makes_a_cache(sandbox):
    assert sandbox.json("hlocache", "ls") == []
    assert sandbox.json("hlocache", "stats")["entries"] == 0
    for command in (["verify", "--repair"], ["gc"], ["rm", "--all"], ["export", "empty"]):
        sandbox.run("hlocache", *command)
    assert not sandbox.cache_dir.exists()


def test_an_extracted_module_compiles_to_the_extracted_executable(sandbox, answers):
    answer = answers[-1]
    sandbox.run("hlocache", "extract", answer["key"][:8], "-o", "out.hlox", "--module", "out.pb")
    again = sandbox.json("hloc", "compile", "out.pb", "--no-cache", "-o", "again.hlox")
    assert again["key"] == answer["key"]
    for name in ("out.hlox", "again.hlox"):
        assert (sandbox.folder / name).read_bytes() == answer["executable"]


def test_verify_finds_a_damaged_entry_and_repair_removes_only_that(sandbox, keys):
    assert "all is intact" in sandbox.run("hlocache", "verify").stdout
    file = file_of(sandbox, keys[0])
    flip_a_byte(file)
    assert sandbox.json("hlocache", "verify", code=1)["damaged"] == keys[:1]
    assert "damaged" in sandbox.run("hlocache", "extract", keys[0], "-o", "out", code=3).stderr
    assert sandbox.json("hlocache", "export", "bundle", code=1)["exported"] == 2

    assert sandbox.json("hlocache", "verify", "--repair")["repaired"]
    assert sandbox.json("hlocache", "verify")["intact"]
    assert stored_keys(sandbox, "-r") == keys[1:]
    assert not file.exists()


def test_repair_rebuilds_a_damaged_index(sandbox, keys):
    before = sandbox.json("hlocache", "ls")
    damage_the_schema(sandbox)
    assert "verify --repair" in sandbox.run("hlocache", "ls", code=3).stderr
    assert "index.db" in sandbox.json("hlocache", "verify", code=1)["index_problem"]
    assert sandbox.json("hlocache", "verify", "--repair")["salvaged"] == len(keys)
    assert sandbox.json("hlocache", "ls") == before

    assert sandbox.json("hlocache", "gc")["freed_bytes"] > 0
    assert not (sandbox.cache_dir / "index.db.damaged").exists()


def test_rm_takes_keys_a_filter_or_all(sandbox, keys):
    file = file_of(sandbox, keys[0])
    assert sandbox.json("hlocache", "rm", keys[0][:8], keys[0])["removed"] == 1
    assert not file.exists()
    assert sandbox.json("hlocache", "rm", "--level", "eager")["removed"] == 1
    assert stored_keys(sandbox) == keys[2:]
    assert "removed 1 entry" in sandbox.run("hlocache", "rm", "--all").stdout
    assert stored_keys(sandbox) == []


def test_gc_removes_leftovers_and_what_is_old_or_too_much(sandbox, keys):
    stray = file_of(sandbox, keys[0]).with_name("0" * 64)
    stray.write_text("no entry names this")
    assert sandbox.json("hlocache", "gc", "--older-than", "1h")["removed"] == 0
    assert not stray.exists()

    limit = bytes_in(sandbox.cache_dir)
    assert sandbox.json("hlocache", "gc", "--max-size", limit)["disk_bytes"] <= limit
    assert stored_keys(sandbox, "-r") == keys[1:]

    run_sql(sandbox, "UPDATE entries SET last_used = last_used - 2 * 86400e6 WHERE hits = 0")
    assert sandbox.json("hlocache", "gc", "--older-than", "1.5d")["removed"] == 1
    assert stored_keys(sandbox) == keys[2:]


def test_a_bundle_carries_entries_to_another_cache(sandbox, elsewhere, answers, keys):
    bundle = sandbox.folder / "bundle"
    assert sandbox.json("hlocache", "export", bundle, keys[1][:8])["exported"] == 1
    assert elsewhere.json("hlocache", "import", bundle) == {"imported": 1, "present": 0}
    piped = sandbox.run("hlocache", "export", "-", text=False).stdout
    assert b"noise" not in piped
    imported = elsewhere.json("hlocache", "import", "-", input=piped + b"\n", text=False)
    assert imported == {"imported": 2, "present": 1}

    with foreground_daemon(elsewhere, "--workers=1"):
        for order, answer in zip(ORDERS, answers, strict=True):
            assert request(elsewhere, *order)["executable"] == answer["executable"]
        assert counter(elsewhere, "compiles") == 0


def test_a_damaged_bundle_imports_nothing(sandbox, elsewhere, answers):
    sound = sandbox.run("hlocache", "export", "-", text=False).stdout
    middle = len(sound) // 2
    for contents, words in [
        (b"", "not a bundle"),
        (answers[0]["executable"], "not a bundle"),
        (sound.replace(b"bundle 1", b"bundle 2"), "version 2"),
        (sound.replace(b"\n", b"\r\n"), "copied as binary"),
        (sound[:middle], "cut off within entry"),
        (sound.removesuffix(b"end 3\n"), "cut off after 3 entries"),
        (sound + b"more", "4 bytes follow"),
        (sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1 :], "digest"),
    ]:
        bundle = elsewhere.write("bundle", contents)
        assert words in elsewhere.run("hlocache", "import", bundle, code=1).stderr
    assert not elsewhere.cache_dir.exists()


@needs_root
def test_only_the_owner_imports(sandbox, answers):
    sandbox.run("hlocache", "export", "bundle")
    os.chown(sandbox.cache_dir, NOBODY, NOBODY)
    assert "only the owner" in sandbox.run("hlocache", "import", "bundle", code=3).stderr
