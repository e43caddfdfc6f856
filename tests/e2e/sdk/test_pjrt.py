"""The PJRT plugin in a process that has no Python: tests/sdk/pjrt_client.c is the client."""

import re

import pytest
from jaxlib.mlir.dialects import stablehlo

from conftest import BUILD, ROOT
from daemon_tools import counter

PLUGIN = BUILD / "lib" / "libhlod.so.0"
CLIENT = BUILD / "tests" / "pjrt_client"
VECTORS = "1,2,3", "10,20,30"
STABLEHLO = """module @example {
  func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
    %sum = stablehlo.add %x, %y : tensor<3xf32>
    %product = stablehlo.multiply %x, %y : tensor<3xf32>
    return %sum, %product : tensor<3xf32>, tensor<3xf32>
  }
}"""
HLO = """HloModule example
ENTRY main {
  x = f32[3] parameter(0)
  y = f32[3] parameter(1)
  sum = f32[3] add(x, y)
  product = f32[3] multiply(x, y)
  ROOT both = (f32[3], f32[3]) tuple(sum, product)
}"""
RESULTS = "11 22 33\n10 40 90\n"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """One field of a protobuf message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def build_options(replicas, partitions):
    return field(3, field(4, replicas) + field(5, partitions))


def run(box, program, *vectors, form="mlir", options=b"", plugin=PLUGIN, code=0):
    files = box.write("program", program), box.write("options", options)
    done = box.run(CLIENT, plugin, form, *files, *vectors, code=code)
    return done.stderr if code else done.stdout


@pytest.mark.parametrize("options", [b"", build_options(1, 1), build_options(1, 1) + field(4, 1)])
def test_text_runs_with_no_options_with_plain_ones_and_as_a_portable_executable(box, options):
    assert run(box, STABLEHLO, *VECTORS, options=options) == RESULTS


def test_bytecode_runs_at_both_ends_of_the_versions_that_the_plugin_advertises(box):
    lines = box.run(CLIENT, PLUGIN).stdout.splitlines()[6:]
    versions = {name: ".".join(numbers) for name, *numbers in map(str.split, lines)}
    assert set(versions) == {"stablehlo_minimum_version", "stablehlo_current_version"}
    for advertised in versions.values():
        version = stablehlo.get_smaller_version(advertised, stablehlo.get_current_version())
        bytecode = stablehlo.serialize_portable_artifact_str(STABLEHLO, version)
        assert run(box, bytecode, *VECTORS) == RESULTS


def test_hlo_runs(box):
    assert run(box, HLO, *VECTORS, form="hlo") == RESULTS


def test_a_program_may_have_no_arguments_or_no_results(box):
    constant = """func.func @main() -> tensor<2xf32> {
      %0 = stablehlo.constant dense<[4.0, 5.0]> : tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    assert run(box, constant) == "4 5\n"
    assert run(box, "func.func @main(%x: tensor<1xf32>) { return }", "1") == ""


def test_writing_to_a_buffer_in_place_changes_no_copy_of_it(box):
    assert box.run(CLIENT, PLUGIN).stdout.startswith("1\n2\n3\n")


def test_a_view_shows_the_clients_memory_and_is_released_with_its_buffer(box):
    assert box.run(CLIENT, PLUGIN).stdout.splitlines()[3:6] == ["5", "released 5", "4"]


def test_a_queued_run_is_awaited(box):
    # The first call of a program with a loop is always queued.
    doubles = """func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
      %0 = stablehlo.while(%y = %x) : tensor<1xf32> cond {
        %limit = stablehlo.constant dense<100.0> : tensor<f32>
        %now = stablehlo.reshape %y : (tensor<1xf32>) -> tensor<f32>
        %goes = stablehlo.compare LT, %now, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %goes : tensor<i1>
      } do {
        %next = stablehlo.add %y, %y : tensor<1xf32>
        stablehlo.return %next : tensor<1xf32>
      }
      return %0 : tensor<1xf32>
    }"""
    assert run(box, doubles, "3") == "192\n"


def test_a_link_under_another_name_starts_the_daemon_and_a_second_process_hits(sandbox):
    link = sandbox.folder / "pjrt_c_api_hlod_plugin.so"
    link.symlink_to(PLUGIN)
    sandbox.env["PATH"] = str(sandbox.folder)
    for _ in range(2):
        assert run(sandbox, STABLEHLO, *VECTORS, plugin=link) == RESULTS
    assert (counter(sandbox, "compiles"), counter(sandbox, "hits")) == (1, 1)


def test_a_saved_executable_of_format_1_loads(box):
    box.run("hloc", "compile", box.write("example.hlo", HLO), "-o", "example.hlox")
    vector = field(2, 11) + field(3, varint(3)) + field(5, field(1, varint(0)))
    shape = 2 * field(1, vector) + field(2, field(2, 13) + 2 * field(4, vector))
    signature = field(1, b"example") + field(2, shape)
    rest = field(2, signature) + field(4, (box.folder / "example.hlox").read_bytes())
    assert run(box, field(1, 1) + rest, *VECTORS, form="saved") == RESULTS
    assert "has format 3" in run(box, field(1, 3) + rest, form="saved", code=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"program": STABLEHLO.replace("multiply", "multiple")}, r"stablehlo\.multiple"),
        ({"form": "onnx"}, "the format 'onnx'"),
        ({"options": b"\xff"}, "CompileOptions"),
        ({"options": build_options(1 << 40, 1 << 40)}, "HLOD_DEVICES"),
        ({}, "takes 2 arguments, but was given 0"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(box, changes, message):
    assert re.match(f"hlod: .*{message}", run(box, **{"program": STABLEHLO} | changes, code=1))


def test_the_manuals_example_prints_what_it_shows(box):
    page = (ROOT / "docs" / "pjrt.md").read_text()
    program, vectors, printed = re.search(
        r"<<'EOF'\n(.*?)EOF\n.*?/dev/null ([\d, ]+?) +# prints (.*?)\n", page, re.DOTALL
    ).groups()
    assert run(box, program, *vectors.split()) == printed + "\n"
