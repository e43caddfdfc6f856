"""hlod.Assert, the foreign call that needs no handler."""

import numpy as np
import pytest

MODULE = r"""HloModule m
ENTRY main {
  x = s32[] parameter(0)
  zero = s32[] constant(0)
  ok = pred[] compare(x, zero), direction=GT
  check = () custom-call(ok), custom_call_target="hlod.Assert", api_version=API_VERSION_TYPED_FFI,
    custom_call_has_side_effect=true, backend_config={message = "x is not positive"}
  ROOT y = s32[] negate(x)
}"""


@pytest.mark.parametrize("level", ["eager", "2"])
def test_a_false_condition_ends_the_run(hlod, level):
    executable = hlod.compile(MODULE, level)
    with pytest.raises(hlod.Error, match=r"^x is not positive$") as caught:
        executable.run(np.int32(0))
    assert (caught.value.fault, caught.value.ffi_code) == ("refused", "INVALID_ARGUMENT")
    assert executable.run(np.int32(3))[0] == -3


@pytest.mark.parametrize(("old", "new"), [("custom-call(ok)", "custom-call(x)"), ("message", "m")])
def test_a_call_of_another_form_is_refused(hlod, old, new):
    with pytest.raises(hlod.Error, match=r"hlod.Assert takes one pred\[\]"):
        hlod.compile(MODULE.replace(old, new))
