"""hloc precompile."""

import json
import os

import pytest

from daemon_tools import compile_text, counter, scaling

COUNTS = ("compiled", "cached", "failed", "skipped")


def collective(instruction):
    return (
        "HloModule m\nsum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
        " ROOT c = f32[] add(a, b)\n}\n"
        f"ENTRY main {{\n x = f32[4] parameter(0)\n ROOT y = {instruction}\n}}\n"
    )


def put(sandbox, files):
    for name, contents in files.items():
        (sandbox.folder / name).parent.mkdir(parents=True, exist_ok=True)
        sandbox.write(name, contents)


def counts(report):
    return {name: report[name] for name in COUNTS if report[name]}


def precompile(sandbox, *arguments, **options):
    return sandbox.json("hloc", "precompile", *arguments, **options)


def test_modules_are_found_among_other_files_and_then_hit(sandbox):
    put(
        sandbox,
        {
            "tree/a.hlo": scaling(2),
            "tree/deep/er/b.txt": "\ufeff/* A dump. */\r\n// Of b.\r" + scaling(3),
            "tree/c": scaling(4).encode("utf-16"),
            "tree/make.py": f'MODULE = """\n{scaling(5)}"""',
            "tree/model.neff": bytes(range(256)),
            "tree/._a.hlo": b"\0\5\26\7",
            "tree/empty": "",
            "single": scaling(6),
        },
    )
    os.mkfifo(sandbox.folder / "tree/pipe.hlo")
    for name, destination in [("up", ".."), ("self", "self"), ("nowhere", "absent")]:
        (sandbox.folder / "tree/deep" / name).symlink_to(destination)

    assert counts(precompile(sandbox, "tree", "single", "tree/a.hlo")) == {
        "compiled": 4,
        "skipped": 7,
    }
    assert compile_text(sandbox, scaling(3))["cache"] == "hit"
    summary = sandbox.run("hloc", "precompile", "tree", "-j", "1").stdout
    assert summary.startswith("3 modules: 0 compiled, 3 cached, 0 failed")
    assert counter(sandbox, "compiles") == 4


def test_protos_are_found_by_their_contents(sandbox):
    hlo = pytest.importorskip("jaxlib._hlo")
    proto = hlo.hlo_module_from_text(scaling()).as_serialized_hlo_module_proto()
    wrapped = bytes([0x0A, len(proto) & 0x7F | 0x80, len(proto) >> 7]) + proto
    put(sandbox, {"tree/bare": proto, "tree/wrapped.pb": wrapped, "tree/other.pb": b"\n\1a\x10\1"})
    assert counts(precompile(sandbox, "tree")) == {"compiled": 1, "cached": 1, "skipped": 1}


def test_failures_are_named_and_stop_nothing_else(sandbox):
    put(
        sandbox,
        {
            "tree/good.hlo": scaling(),
            "tree/bad\x1b[2J.txt": scaling().replace("multiply", "multiple"),
            "tree/M/model.hlo_module.pb": "version https://git-lfs.github.com/spec/v1\n",
        },
    )
    os.mkfifo(sandbox.folder / "pipe")
    report = precompile(sandbox, "tree", "absent", "pipe", code=1)
    assert counts(report) == {"compiled": 1, "failed": 4}
    errors = [module["error"] for module in report["modules"] if "error" in module]
    for error, words in zip(errors, ["LFS", "multiple", "No such file", "regular"], strict=True):
        assert words in error
    shown = sandbox.run("hloc", "precompile", "tree", code=1).stderr
    assert "tree/M/model.hlo_module.pb: " in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "--from-cache"),
        (["empty"], 1, "no module"),
        (["add.hlo", "-O", "9"], 2, "level '9'"),
        (["add.hlo", "--target", "trn9"], 2, "trn9"),
        (["add.hlo", "-j", "0"], 2, "--jobs"),
        (["--from-cache", "-O", "eager"], 2, "higher"),
    ],
)
def test_wrong_usage(box, arguments, code, words):
    (box.folder / "empty").mkdir()
    assert box.run("hloc", "precompile", *arguments, code=code).stderr.count(words) == 1


def test_a_neuron_cache_gives_levels_and_its_collectives_give_replicas(box):
    modules = [
        ("f32[4] negate(x)", ["--target=trn1", "-O1"], ("1", 1)),
        ("f32[4] all-reduce(x), replica_groups={{0,1},{2,3}}, to_apply=sum", [], ("2", 4)),
        ("f32[12] all-gather(x), replica_groups={}, dimensions={0}", "--optlevel 1", ("1", 3)),
        ("f32[4] collective-permute(x), source_target_pairs={{0,1}}", ["-O3"], ("3", 2)),
    ]
    for n, (instruction, flags, _) in enumerate(modules):
        folder = f"cache/neuronxcc-2.0/MODULE_{n}+ab"
        put(box, {f"{folder}/model.hlo_module.pb": collective(instruction)})
        put(box, {f"{folder}/compile_flags.json": json.dumps(flags), f"{folder}/model.done": ""})
    found = [(m["level"], m["replicas"]) for m in precompile(box, "cache")["modules"]]
    assert found == [expected for _, _, expected in modules]
    assert {m["level"] for m in precompile(box, "cache", "-O0")["modules"]} == {"eager"}

    for damaged in ["[", "[1]", '["-O9"]']:
        put(box, {f"{folder}/compile_flags.json": damaged})
        report = precompile(box, "cache", code=1)
        assert report["failed"] == 1 and "compile_flags.json" in report["modules"][-1]["error"]


def test_what_an_eager_run_left_is_raised(sandbox):
    left = [
        (scaling(2), []),
        (scaling(3), ["--target", "cpu:portable"]),
        (scaling(3), ["--target", "cuda:sm_90"]),
        (collective("f32[4] all-reduce(x), replica_groups={}, to_apply=sum"), ["--replicas", "2"]),
    ]
    for module, flags in left:
        compile_text(sandbox, module, "-O", "eager", *flags)
    compile_text(sandbox, scaling(4), "-O1")
    assert counts(precompile(sandbox, "--from-cache", "-O", "tiered")) == {"compiled": 4}
    assert [compile_text(sandbox, module, *flags)["cache"] for module, flags in left] == ["hit"] * 4
    assert counts(precompile(sandbox, "--from-cache")) == {"cached": 4}


def test_a_cache_that_keeps_nothing_is_pointed_out(sandbox):
    sandbox.write("cache", "a file, where the folder should be")
    done = sandbox.run("hloc", "precompile", sandbox.write("a.hlo", scaling()))
    assert "may not have kept" in done.stderr


def test_strict_only_checks(sandbox):
    put(sandbox, {"tree/a.hlo": scaling(2), "tree/b.hlo": scaling(3)})
    precompile(sandbox, "tree/a.hlo")
    assert counts(precompile(sandbox, "tree", "--strict", code=1)) == {"cached": 1, "failed": 1}
    assert counter(sandbox, "compiles") == 1
