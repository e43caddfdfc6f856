"""What the client tells its user: the doctor, strict mode, recompiles, and runs that cannot fit."""

import json

import pytest

from daemon_tools import compile_text, counter, scaling


def doctor_checks(sandbox, code, **variables):
    sandbox.env |= variables
    report = json.loads(sandbox.run("hloc", "doctor", "--json", code=code).stdout)
    assert report["ok"] == (code == 0)
    assert all((check["status"] == "ok") == (not check["advice"]) for check in report["checks"])
    return {check["name"]: check for check in report["checks"]}


def test_the_doctor_passes_a_sound_installation(sandbox):
    checks = doctor_checks(sandbox, 0)
    assert list(checks) == ["endpoint", "versions", "compile", "cache", "remote", "cpu"]
    assert str(sandbox.cache_dir) in checks["cache"]["detail"]
    assert f"{sandbox.endpoint} answers" in sandbox.run("hloc", "doctor").stdout


@pytest.mark.parametrize(
    ("name", "value", "subject"),
    [
        ("HLOD_ENDPOINT", "grpc://localhost", "endpoint"),
        ("HLOD_CACHE_DIR", "/dev/null/cache", "cache"),
        ("HLOD_REMOTE_CACHE", "s4://bucket", "remote"),
        ("HLOD_RETRY_TRIES", "many", "settings"),
        ("HLOD_PROGRESS", "bar", "settings"),
    ],
)
def test_the_doctor_names_the_variable_to_mend(sandbox, name, value, subject):
    check = doctor_checks(sandbox, 3, **{name: value})[subject]
    assert check["status"] == "problem"
    assert name in check["detail"] + check["advice"]
    del sandbox.env[name]
    sandbox.env |= sandbox.settings


def test_the_doctor_warns_of_settings_that_the_daemon_missed(sandbox):
    compile_text(sandbox, scaling())
    other = str(sandbox.folder / "other")
    checks = doctor_checks(
        sandbox, 0, HLOD_CACHE_DIR=other, HLOD_REMOTE_CACHE=other, HLOD_MAX_ISA="portable"
    )
    assert {checks[name]["status"] for name in ("cache", "remote", "cpu")} == {"warning"}


def test_strict_mode_takes_hits_and_refuses_misses(sandbox):
    module = sandbox.write("m.hlo", scaling())
    strict = sandbox.env | {"HLOD_STRICT": "1"}
    assert "strict" in sandbox.run("hloc", "compile", module, "--strict", code=1).stderr
    assert "strict" in sandbox.run("hloc", "run", module, env=strict, code=1).stderr
    compiling = f"import hlod; print(hlod.compile({scaling()!r}, strict=%s).cache)"
    assert "strict" in sandbox.python(compiling % True, code=1).stderr
    assert "strict" in sandbox.python(compiling % None, env=strict, code=1).stderr
    assert counter(sandbox, "compiles") == 0
    assert sandbox.python(compiling % False, env=strict).stdout == "miss\n"
    assert compile_text(sandbox, scaling(), "--strict")["cache"] == "hit"


STEP = """HloModule jit_step
ENTRY main {
  x = f32[SIZE] parameter(0)
  e = f32[SIZE] exponential(x)
  t = f32[SIZE] tanh(e)
  n = f32[SIZE] negate(t)
  p = f32[SIZE] multiply(n, x)
  ROOT y = f32[SIZE] add(p, e)
}"""


def test_hloc_gives_the_reason_for_a_miss(sandbox):
    first = compile_text(sandbox, STEP.replace("SIZE", "101"))
    second = compile_text(sandbox, STEP.replace("SIZE", "102"))
    assert (first["recompile"], second["recompile"]["earlier_key"]) == (None, first["key"])
    assert "f32[102]" in second["recompile"]["reason"]
    report = sandbox.run("hloc", "compile", sandbox.write("m", STEP.replace("SIZE", "103"))).stdout
    assert any(line.startswith("reason") and "f32[103]" in line for line in report.splitlines())


@pytest.mark.parametrize(("setting", "warned_at"), [("", [104]), ("1", [102]), ("0", [])])
def test_a_repeated_cause_is_warned_of_once(sandbox, setting, warned_at):
    script = f"""
import hlod, json, warnings
heard = {{}}
for size in range(101, 108):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hlod.compile({STEP!r}.replace("SIZE", str(size)))
    for warning in caught:
        assert (warning.category, warning.filename) == (hlod.RecompileWarning, "<string>")
        heard[size] = str(warning.message)
print(json.dumps(list(heard.items())))
"""
    done = sandbox.python(script, env=sandbox.env | {"HLOD_RECOMPILE_WARNING": setting})
    heard = dict(json.loads(done.stdout))
    assert list(heard) == warned_at
    assert all(f"f32[{size}]" in text and "Remedy: " in text for size, text in heard.items())


HUGE = """HloModule huge
ENTRY main {
  x = f32[] constant(1)
  a = f32[4000000,8] broadcast(x), dimensions={}
  i = f32[4000000,8] iota(), iota_dimension=0
  square = f32[4000000,4000000] dot(a, i), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  ROOT y = %s
}"""


@pytest.mark.parametrize(
    ("root", "kind"),
    [
        ("f32[4000000,4000000] negate(square)", "result 0"),
        (
            "f32[8,4000000] dot(i, square), lhs_contracting_dims={0}, rhs_contracting_dims={1}",
            "scratch",
        ),
    ],
)
def test_too_large_a_run_is_refused_naming_its_largest_buffer(box, hlod, root, kind):
    largest = f"58.2 TiB  f32[4000000,4000000], {kind}"
    assert largest in box.run("hloc", "run", box.write("m.hlo", HUGE % root), "-O0", code=1).stderr
    with pytest.raises(hlod.Error, match=r"^out of memory: .* can have") as refusal:
        hlod.compile(HUGE % root, level="eager").run()
    assert largest in str(refusal.value)
