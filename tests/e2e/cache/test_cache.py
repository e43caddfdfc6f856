"""What the cache remembers, under which key, for whom, and for how long."""

import concurrent.futures
import random
import stat
from pathlib import Path

import numpy as np
import pytest

from cache_tools import (
    IN_A_FILE,
    INLINE,
    bytes_in,
    noise,
    request,
    run_sql,
    sharing_the_cache,
    stored_keys,
    upgrade,
)
from daemon_tools import (
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    lookup_table,
    scaling,
    status,
)

LOGARITHM = """\
HloModule {name}
ENTRY main {{
  x = f32[] constant(-1)
  ROOT {name}_y = {shape} log(x), metadata={{source_file="{name}.py" source_line={line}}}
}}
"""


def test_a_module_is_a_hit_after_a_restart_in_any_spelling(sandbox):
    import jax

    module = jax.jit(lambda x: x * 2 + 1).lower(np.ones(3, np.float32)).compiler_ir("hlo")
    text = module.as_hlo_text()
    renamed = text.replace("add.", "total.").replace("mul.", "product.").replace("main", "top")
    assert renamed != text

    first = compile_text(sandbox, text)
    assert first["cache"] == "miss"
    for spelling in (text, module.as_serialized_hlo_module_proto(), renamed):
        sandbox.stop()
        assert compile_text(sandbox, spelling) == first | {"cache": "hit"}
        assert counter(sandbox, "compiles") == 0


def test_options_the_instruction_set_and_every_constant_are_in_the_key(sandbox):
    with foreground_daemon(sandbox, "--workers=1"):
        answers = [
            *(request(sandbox, scaling(), level) for level in ("eager", "1", "2")),
            *(request(sandbox, scaling(factor)) for factor in (2.0000002, 0, "-0")),
            *(
                request(sandbox, scaling(9), "2", target=f"cpu:{isa}")
                for isa in ("portable", "avx2")
            ),
            request(sandbox, scaling(), replicas=2),
        ]
        assert len({answer["key"] for answer in answers}) == len(answers)
        assert counter(sandbox, "compiles") == len(answers)
        assert request(sandbox, scaling(), "0")["key"] == answers[0]["key"]
        assert counter(sandbox, "compiles") == len(answers)


def test_after_an_upgrade_old_entries_miss_and_stay_readable(sandbox):
    old = compile_text(sandbox, scaling())
    upgrade(sandbox)
    new = compile_text(sandbox, scaling())
    assert (new["cache"], new["key"] == old["key"]) == ("miss", False)
    assert sandbox.json("hlocache", "show", old["key"])["intact"]


def test_a_caller_is_shown_its_own_source_lines(sandbox):
    programs = {"alpha": 11, "omega": 22}

    def each_error(shape, *command):
        for name, line in programs.items():
            module = sandbox.write("module", LOGARITHM.format(name=name, line=line, shape=shape))
            errors = sandbox.run("hloc", *command, module, code=1).stderr
            assert [other for other in programs if other in errors] == [name]
            assert f"{name}.py:{line}" in errors

    for name, line in programs.items():
        compile_text(sandbox, LOGARITHM.format(name=name, line=line, shape="f32[]"), "-o", name)
    assert (counter(sandbox, "compiles"), counter(sandbox, "hits")) == (1, 1)
    assert "alpha" not in sandbox.run("hloc", "inspect", "omega").stdout
    each_error("f32[]", "run", "--check-nan")
    for _ in range(2):  # The second time, the refusals are remembered ones.
        each_error("f32[3]", "compile")


def test_a_cache_that_moves_to_a_lesser_cpu_misses_and_one_that_stays_hits(sandbox):
    module = sandbox.write("module", LOGARITHM.format(name="m", line=1, shape="f32[]"))
    sandbox.run("hloc", "compile", module, "--target", "cpu:avx512", "-o", "wide.hlox")
    sandbox.stop()
    lesser = {"env": sandbox.env | {"HLOD_MAX_ISA": "portable"}}
    assert "avx512" in sandbox.run("hloc", "run", "wide.hlox", code=1, **lesser).stderr
    for expected in ("miss", "hit"):
        assert sandbox.json("hloc", "compile", module, "-o", "out", **lesser)["cache"] == expected
        sandbox.stop()
    sandbox.run("hloc", "run", "out", **lesser)
    sandbox.run("hloc", "run", "out")


def test_no_cache_neither_reads_nor_writes(sandbox):
    flags = [["--no-cache"], [], ["--no-cache"], []]
    results = [compile_text(sandbox, scaling(), *each) for each in flags]
    assert [result["cache"] for result in results] == ["miss", "miss", "miss", "hit"]
    assert len({result["key"] for result in results}) == 1


def test_the_default_cache_is_private_and_in_the_users_cache_home(sandbox):
    del sandbox.env["HLOD_CACHE_DIR"]
    sandbox.env["XDG_CACHE_HOME"] = str(sandbox.folder / "home")
    compile_text(sandbox, scaling())
    folder = Path(status(sandbox)["cache_dir"])
    assert folder == sandbox.folder / "home" / "hlod"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert sandbox.json("hlocache", "stats")["directory"] == str(folder)


def test_an_executable_is_compressed_where_that_pays(sandbox):
    keys = [compile_text(sandbox, each)["key"] for each in (lookup_table(20_000), noise(IN_A_FILE))]
    sandbox.stop()
    regular, irregular = (sandbox.json("hlocache", "show", key) for key in keys)
    assert Path(regular["file"]).stat().st_size == regular["stored_bytes"] < regular["bytes"] / 2
    assert irregular["stored_bytes"] > irregular["bytes"] / 2


def test_the_least_recently_used_entries_make_room(sandbox):
    sandbox.env["HLOD_CACHE_SIZE"] = "1M"
    with foreground_daemon(sandbox, "--workers=1"):
        favourite = request(sandbox, noise(IN_A_FILE))["key"]
        others = []
        for seed in range(1, 20):
            others.append(request(sandbox, noise(IN_A_FILE, seed))["key"])
            assert request(sandbox, noise(IN_A_FILE))["cache"] == "hit"
            eventually(lambda: others[-1] in stored_keys(sandbox))
        eventually(lambda: bytes_in(sandbox.cache_dir) <= 1 << 20)
        assert counter(sandbox, "cache_errors") == 0
        sandbox.stop()
    newest, *rest = stored_keys(sandbox)
    assert newest == favourite
    assert 3 < len(rest) < len(others)
    assert rest == others[::-1][: len(rest)]


@pytest.mark.parametrize(("gibibytes", "is_kept"), [(9, True), (11, False)])
def test_the_limit_is_on_by_default(sandbox, gibibytes, is_kept):
    key = compile_text(sandbox, noise(IN_A_FILE))["key"]
    sandbox.stop()
    # The index is told that the entry's file is huge.
    blocks = gibibytes << 18
    run_sql(
        sandbox,
        f"UPDATE blobs SET stored_size = stored_size + {blocks} * 4096 WHERE size > 65536;"
        f"UPDATE files SET blocks = blocks + {blocks}, guard = guard - {blocks}",
    )
    new = compile_text(sandbox, scaling())["key"]
    sandbox.stop()
    assert stored_keys(sandbox) == [new] + [key] * is_kept


def test_an_entry_over_the_limit_evicts_nothing_and_is_named(sandbox):
    sandbox.env["HLOD_CACHE_SIZE"] = "400K"
    small = compile_text(sandbox, scaling())["key"]
    compile_text(sandbox, noise(10 * IN_A_FILE))
    eventually(lambda: "raise HLOD_CACHE_SIZE" in status(sandbox)["cache_problem"])
    assert stored_keys(sandbox) == [small]


def test_daemons_and_hlocache_share_a_folder_while_it_evicts(sandbox):
    sandbox.env["HLOD_CACHE_SIZE"] = "800K"
    boxes = [sandbox, sharing_the_cache(sandbox)]
    modules = [noise(IN_A_FILE if seed % 2 else INLINE, seed) for seed in range(20)]

    def ask_at_random(seed):
        for index in random.Random(seed).choices(range(len(modules)), k=50):
            assert request(boxes[seed % 2], modules[index])["executable"] == right[index]

    with foreground_daemon(boxes[0], "--workers=1"), foreground_daemon(boxes[1], "--workers=1"):
        key = request(boxes[0], scaling())["key"]
        eventually(lambda: key in stored_keys(sandbox))
        assert request(boxes[1], scaling())["cache"] == "hit"

        right = [request(sandbox, module, no_cache=True)["executable"] for module in modules]
        with concurrent.futures.ThreadPoolExecutor() as threads:
            askers = [threads.submit(ask_at_random, seed) for seed in range(4)]
            while not all(asker.done() for asker in askers):
                for command in ("verify", "gc --max-size 600K", "export bundle"):
                    sandbox.run("hlocache", *command.split())
        for asker in askers:
            asker.result()
        for box in boxes:
            assert counter(box, "hits") > 0
            assert counter(box, "cache_errors") == 0
            box.stop()
    assert 0 < sandbox.json("hlocache", "verify")["entries"] < len(modules)
