"""Layouts and kinds of memory, which a framework gets and the SDKs do not."""

import numpy as np
import pytest
from test_jax import run_suite
from test_pjrt import run


def negation(argument, result=""):
    return f"""func.func @main(%x: tensor<2x3xf32> {{{argument}}})
        -> (tensor<2x3xf32> {{{result}}}) {{
      %0 = stablehlo.negate %x : tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }}"""


def layout(text):
    return f'mhlo.layout_mode = "{text}"'


def test_under_jax(box):
    run_suite(box, "formats.py", HLOD_DEVICES="4")


@pytest.mark.parametrize("text", ["{0,1}", "{1,0:T(2,2)}", "nonsense"])
def test_the_sdks_arrays_stay_logical(hlod, text):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    executable = hlod.compile(negation(layout(text), layout(text)), level="eager")
    np.testing.assert_array_equal(executable.run(x)[0], -x)


@pytest.mark.parametrize("text", ["{0}", "{1,1}", "{0,2}", "{-1,0}", "{0,1", "0,1}", "{0 1}", "{"])
def test_the_plugin_refuses_what_is_no_layout(box, text):
    message = f"'{text}' is no layout for f32[2,3], of result 0"
    assert message in run(box, negation("", layout(text)), code=1)


def test_the_plugin_refuses_an_unknown_kind_of_memory(box):
    assert "memory kind 'disk'" in run(box, negation('mhlo.memory_kind = "disk"'), code=1)
