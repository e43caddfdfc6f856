#include <cmath>
#include <limits>

#include "runtime/abi/float_mode.h"
#include "runtime/kernels/interpreter/vector_primitives.h"
#include "tests/catch.h"

namespace hlod {
namespace {

template <class T>
constexpr ElementType kType = sizeof(T) == 4 ? ElementType::f32 : ElementType::f64;

template <class T>
T computed(ScalarOp op, T a, T b = 0) {
  const FlushDenormals mode;
  find_primitive(host_isa(), op, kType<T>, kType<T>)(&a, &a, &b, nullptr, 1);
  return a;
}

TEMPLATE_TEST_CASE("the C library's functions take a denormal for zero", "", float, double) {
  constexpr TestType kTiny = std::numeric_limits<TestType>::denorm_min();
  CHECK(computed(ScalarOp::cbrt, kTiny) == 0);
  CHECK(std::signbit(computed(ScalarOp::cbrt, -kTiny)));
  CHECK(computed(ScalarOp::atan2, kTiny, kTiny) == 0);
  CHECK(computed<TestType>(ScalarOp::power, -kTiny, 0.25) == 0);
  CHECK(computed<TestType>(ScalarOp::power, kTiny, -0.25) == INFINITY);
  CHECK(computed<TestType>(ScalarOp::power, 0, kTiny) == 1);
}

TEMPLATE_TEST_CASE("exp of minus infinity is zero, and no denormal", "", float, double) {
  TestType x = -INFINITY;
  const Primitive exp =
      vector_primitives_portable.primitive(ScalarOp::exp, kType<TestType>, kType<TestType>);
  {
    const FlushDenormals mode;
    exp(&x, &x, nullptr, nullptr, 1);
  }
  CHECK(x == 0);
}

}  // namespace
}  // namespace hlod
