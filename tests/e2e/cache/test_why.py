"""Why a module missed the cache, and whose source lines a message shows."""

import json
import os
import shutil

import numpy as np
import pytest

from daemon_tools import (
    NOBODY,
    compile_request,
    compile_text,
    eventually,
    foreground_daemon,
    http_call,
    lookup_table,
    needs_root,
)

STEP = """\
HloModule {name}
ENTRY main {{
  p0 = f32[] parameter(0)
  p1 = f32[] parameter(1)
  p2 = f32[32,{length}] parameter(2)
  h = f32[32,{length}] {op}(p2), metadata={{source_file="/src/{file}" source_line=41}}
  c = f32[] constant({rate})
  r = f32[32,{length}] broadcast(c), dimensions={{}}
  ROOT y = f32[32,{length}] multiply(h, r), metadata={{source_file="/src/{file}" source_line=88}}
}}
"""
RESIZED = "parameter 2 was f32[32,128], now f32[32,129] (train.py:41)"


def step(length=128, rate=0.001, op="log", name="step", file="train.py"):
    return STEP.format(**locals())


def stored(sandbox, module, *flags):
    """Compiles a module, and returns its key once the daemon has written all that it knows."""
    key = compile_text(sandbox, module, *flags)["key"]
    sandbox.stop()
    return key


def why(sandbox, *args):
    return [each["text"] for each in sandbox.json("hlocache", "why", *args)["differences"]]


def test_the_nearest_earlier_entry_and_its_difference_are_named(sandbox):
    modules = [step(), lookup_table(9), step(129), step(rate=0.00099), step(rate=0.00099, op="abs")]
    first, unrelated, resized, slower, swapped = (compile_text(sandbox, m)["key"] for m in modules)
    eager = stored(sandbox, step(129), "-O", "eager")

    assert why(sandbox, resized) == [RESIZED]
    assert why(sandbox, slower[:10].upper()) == ["constant at train.py:88 was 0.001, now 0.00099"]
    assert why(sandbox, swapped) == ["op at train.py:41 was log, now abs"]
    assert why(sandbox, eager) == ["level was 2, now eager"]
    for key in (first, unrelated):
        assert "nothing similar" in sandbox.run("hlocache", "why", key).stdout

    report = sandbox.json("hlocache", "why", resized)
    assert (report["key"], report["earlier_key"], report["program"]) == (resized, first, "step")
    [difference] = report["differences"]
    assert (difference["file"], difference["line"]) == ("/src/train.py", 41)
    text = sandbox.run("hlocache", "why", resized).stdout
    assert all(part in text for part in (first[:12], RESIZED, "bucket"))


def test_a_programs_name_stands_for_its_latest_entry_while_the_daemon_runs(sandbox):
    for length in (128, 129):
        reply = compile_text(sandbox, step(length, name="jit_step.7"))
    assert reply["recompile"]["reason"] == RESIZED
    eventually(lambda: len(sandbox.json("hlocache", "ls")) == 2)
    assert eventually(lambda: why(sandbox, "jit_step")) == why(sandbox, "step") == [RESIZED]


@needs_root
def test_another_users_entries_are_never_compared(sandbox):
    def compile_as(user, module):
        os.seteuid(user)
        try:
            return json.loads(http_call(sandbox, "POST", "/v1/Compile", compile_request(module))[1])
        finally:
            os.seteuid(0)

    with foreground_daemon(sandbox, "--users", str(NOBODY)):
        compile_as(NOBODY, step(name="theirs", file="theirs.py"))
        mine = compile_as(0, step(129))
        theirs = compile_as(NOBODY, step(130, name="theirs", file="theirs.py"))
        sandbox.stop()
    assert not mine.get("recompile")
    assert "was f32[32,128], now f32[32,130] (theirs.py:41)" in theirs["recompile"]["reason"]
    assert why(sandbox, mine["key"]) == []
    assert why(sandbox, theirs["key"]) == ["parameter 2 was f32[32,129], now f32[32,130]"]
    assert "no program" in sandbox.run("hlocache", "why", "theirs", code=1).stderr


def test_a_module_is_explained_without_being_compiled(sandbox):
    sandbox.write("a.hlo", step())
    sandbox.write("b.hlo", step(129))
    assert "would miss: nothing similar" in sandbox.run("hlocache", "why", "a.hlo").stdout
    key = stored(sandbox, step(), "--target", "cpu:portable")

    portable = ("--target", "cpu:portable")
    assert why(sandbox, "b.hlo", *portable) == [RESIZED]
    assert why(sandbox, "a.hlo", *portable, "--replicas", 2) == ["replicas was 1, now 2"]
    assert why(sandbox, "a.hlo", "--target", "cpu:avx2", "-O1") == [
        "level was 2, now 1",
        "target was cpu:portable, now cpu:avx2",
    ]
    assert (
        f"would hit: it is the entry {key[:12]}"
        in sandbox.run("hlocache", "why", "a.hlo", *portable, "-O", "tiered").stdout
    )
    assert len(sandbox.json("hlocache", "ls")) == 1
    sandbox.run("hloc", "status", code=3)


def test_an_element_of_a_large_constant_is_named(sandbox):
    def table(odd):
        values = ",".join(str(-1 if i == odd else i) for i in range(5000))
        return f"HloModule m\nENTRY e {{ table = s32[5000] constant({{{values}}}) }}"

    compile_text(sandbox, table(None))
    key = stored(sandbox, table(4321))
    for subject in (key, "module"):
        [text] = why(sandbox, subject)
        assert text.endswith("differs in 1 of its 5000 elements: [4321] was 4321, now -1")


def test_an_imported_entry_is_explained_by_the_module_that_it_carries(sandbox):
    key = stored(sandbox, step(129))
    sandbox.run("hlocache", "export", "bundle")
    shutil.rmtree(sandbox.cache_dir)
    stored(sandbox, step())
    sandbox.run("hlocache", "import", "bundle")
    assert why(sandbox, key) == ["parameter 2 was f32[32,128], now f32[32,129]"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["abc123"], 1, "no key"),
        (["missing.hlo"], 1, "missing.hlo"),
        (["bad.hlo"], 1, "not an HLO module"),
        (["add.hlo", "-O", "9"], 2, "no level"),
        (["abc123", "-O", "1"], 2, "for a module"),
        ([], 2, "required"),
    ],
)
def test_wrong_subjects(box, arguments, code, words):
    box.write("bad.hlo", "hello")
    assert words in box.run("hlocache", "why", *arguments, code=code).stderr


def test_strict_mode_gives_the_reason(sandbox):
    compile_text(sandbox, step())
    sandbox.write("b.hlo", step(129))
    assert RESIZED in sandbox.run("hloc", "compile", "--strict", "b.hlo", code=1).stderr


def warnings_from(sandbox, modules, level="2"):
    script = f"""
import json, sys, warnings, hlod
warnings.simplefilter("always")
for module in json.load(sys.stdin): hlod.compile(module, level="{level}")
"""
    errors = sandbox.python(script, input=json.dumps(modules)).stderr
    return [line for line in errors.splitlines() if "recompiled" in line]


def test_hundreds_of_recompiles_give_one_warning_for_each_reason(sandbox):
    lengths = [step(length) for length in range(100, 300)]
    rates = [step(299, rate=1 / n) for n in range(2, 12)]
    shape, constant = warnings_from(sandbox, lengths + rates, "eager")
    assert "parameter 2 was f32[32,102], now f32[32,103] (train.py:41)" in shape
    assert "bucket" in shape
    assert "constant at train.py:88" in constant
    assert "as an argument" in constant


def test_no_warning_for_single_ops_buckets_or_unrelated_graphs_of_one_name(sandbox):
    adds = [
        f"HloModule add\nENTRY e {{ x = f32[{n}] parameter(0)\ny = f32[{n}] add(x, x) }}"
        for n in range(3, 12)
    ]
    buckets = [step(2**n) for n in range(4, 9)] + [step(128 * n) for n in range(3, 8)]
    ops = ["abs", "sine", "cosine", "tanh", "negate", "sqrt"]
    graphs = [step(9 + n, op=op, name=f"SyncTensorsGraph.{n}") for n, op in enumerate(ops)]
    assert warnings_from(sandbox, adds + buckets + graphs, "1") == []


JAX_PROGRAM = """\
import jax, jax.numpy as jnp
def save(file, length=20, rate=0.001, trips=3):
    def train(weights, batch):
        h = jnp.tanh(batch @ weights)
        h = jax.lax.fori_loop(0, trips, lambda i, h: jnp.sin(h), h)
        return weights - rate * h[1:].mean()
    lowered = jax.jit(train).lower(jnp.ones((8, 4)), jnp.ones((length, 8)))
    open(file, "wb").write(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
save("base"), save("length", length=21), save("rate", rate=0.00099), save("trips", trips=5)
"""


def test_a_jax_program_is_explained_by_its_own_lines_and_names(sandbox):
    sandbox.write("train.py", JAX_PROGRAM)
    sandbox.python("import train")
    stored(sandbox, (sandbox.folder / "base").read_bytes())
    assert why(sandbox, "length") == [
        "parameter 1 was f32[20,8], now f32[21,8] (train.py:4); its name is 'batch'"
    ]
    assert why(sandbox, "rate") == ["constant at train.py:6 was 0.001, now 0.00099"]
    assert why(sandbox, "trips") == ["the bound of the loop at train.py:5 was 3, now 5"]


UNDER_THE_PLUGIN = """\
import sys, jax, jax.numpy as jnp, numpy as np
for n in range(3, 8):
    x = jax.random.normal(jax.random.key(0), (n, 7))
    x.mean(), jax.nn.softmax(x), jnp.sort(x), jnp.roll(x, n), jnp.linspace(0, 1, n)
    jax.grad(lambda x: x.var())(x)
print("now with jit", file=sys.stderr, flush=True)
def step(weights, batch, rate):
    loss = lambda w: jnp.tanh(batch @ w).mean()
    return weights - rate * jax.grad(loss)(weights)
step, one_line = jax.jit(step, static_argnums=2), jax.jit(lambda x: jnp.tanh(x).sum())
weights = np.ones((8, 4))
for n in range(20, 30): step(weights, np.ones((n, 8)), 0.5)
for n in range(1, 10): step(weights, np.ones((20, 8)), n / 100)
for n in range(3, 13): one_line(np.ones(n))
"""


def test_the_plugin_warns_of_jitted_programs_alone(sandbox):
    sandbox.write("train.py", UNDER_THE_PLUGIN)
    errors = sandbox.python("import train", env=sandbox.env | {"JAX_PLATFORMS": "hlod"}).stderr
    unjitted, jitted = errors.split("now with jit\n")
    assert "recompiled" not in unjitted
    batch, rate, one_line = (line for line in jitted.splitlines() if "recompiled" in line)
    assert "parameter 1 was f32[22,8], now f32[23,8] (train.py:8)" in batch
    assert "constant at train.py:9 was 0.03, now 0.04" in rate
    assert "jit__lambda was recompiled 3 times" in one_line


def assert_own_lines(sandbox, key):
    """The entry `key` was made for theirs.py, and mine.hlo is the same graph from mine.py."""
    np.savez(sandbox.folder / "in.npz", *np.float32([0, 0]), -np.ones((32, 129), np.float32))
    assert sandbox.json("hloc", "inspect", "mine.hlo")["key"] == key
    texts = [
        sandbox.run("hloc", "run", "--check-nan", "mine.hlo", "--inputs", "in.npz", code=1).stderr,
        sandbox.run("hloc", "inspect", "mine.hlo", "--json").stdout,
    ]
    sandbox.run("hloc", "compile", "mine.hlo", "-o", "mine.hlox")
    sandbox.stop()
    texts.append(sandbox.run("hlocache", "why", "mine.hlo").stdout)
    for text in texts:
        assert "mine.py" in text
        assert "theirs.py" not in text
    assert b"theirs" not in (sandbox.folder / "mine.hlox").read_bytes()


def test_a_hit_shows_the_callers_own_lines(sandbox):
    compile_text(sandbox, step(name="theirs", file="theirs.py"))
    key = compile_text(sandbox, step(129, name="theirs", file="theirs.py"))["key"]
    sandbox.write("mine.hlo", step(129, file="mine.py"))
    assert sandbox.json("hloc", "compile", "mine.hlo")["cache"] == "hit"
    assert_own_lines(sandbox, key)
    assert why(sandbox, key) == [RESIZED.replace("train", "mine")]


def test_a_remembered_refusal_shows_the_callers_own_lines(sandbox):
    for file in ("theirs.py", "mine.py", "theirs.py"):
        sandbox.write("bad.hlo", step(op="not", file=file))
        assert f"/src/{file}:41" in sandbox.run("hloc", "compile", "bad.hlo", code=1).stderr
