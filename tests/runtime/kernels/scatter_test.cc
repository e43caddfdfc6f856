// Scatters, with each way of applying their function and of sharing them among threads.

#include <cmath>

#include "runtime/cpu/thread_pool.h"
#include "tests/runtime/kernels/support.h"

namespace hlod::testing {
namespace {

using enum ElementType;

constexpr char kRows[] =
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
    "index_vector_dim=1";

/// `function` computes from the old element x and the update y. An @ in it stands for their shape.
std::string scatter_module(const Arrays& inputs, std::string_view function,
                           std::string_view numbers = kRows) {
  std::string callee;
  for (const char c : fmt::format("f {{ x = @ parameter(0) y = @ parameter(1) {} }}", function)) {
    callee += c == '@' ? to_string(ArrayType{inputs[0].type.element, {}}) : std::string(1, c);
  }
  return module_of(
      callee, inputs,
      fmt::format("{} scatter(a, b, c), {}, to_apply=f", to_string(inputs[0].type), numbers));
}

std::string scatter_error(const Arrays& inputs, std::string_view function,
                          std::string_view numbers = kRows) {
  return error_of(scatter_module(inputs, function, numbers), inputs);
}

/// Some of the indices are out of range.
Arrays rows_of(ElementType type, int64_t rows, int64_t updates, int64_t length,
               const Draw& values = whole_numbers(-3, 3)) {
  return {drawn(type, {rows, length}, values), drawn(s32, {updates}, whole_numbers(-2, rows + 1)),
          drawn(type, {updates, length}, values, 1)};
}

constexpr char kAdd[] = "r = @ add(x, y)";
/// It has no fold, and minds the order of the updates.
constexpr char kAlternate[] = "r = @ subtract(y, x)";

TEST_CASE("rows of any length are combined in order") {
  const ElementType type = GENERATE(f32, f64, bf16, f16, s8, c64, f8e4m3fn);
  const int64_t length = GENERATE(1, 2, 3, 4, 6, 8, 15, 16, 127);
  CAPTURE(info(type).name, length);
  const Arrays inputs = rows_of(type, 20, length < 10 ? 150 : 40, length,
                                is_integer(type) ? whole_numbers(-99, 99) : normal_numbers);
  for (const char* function :
       {"r = @ add(y, x)", "r = @ subtract(x, y)", kAlternate, "r = @ copy(y)"}) {
    CAPTURE(function);
    CHECK(scatter_error(inputs, function) == "");
  }
  if (!is_complex(type)) CHECK(scatter_error(inputs, "r = @ maximum(x, y)") == "");
}

TEST_CASE("narrow floats keep their special values") {
  const Draw specials = [](std::mt19937_64& random, int64_t) {
    constexpr double kValues[] = {0.0, -0.0, 0.0,      -0.0,      1e-7, -3e-6,
                                  6e4, 1.5,  INFINITY, -INFINITY, NAN};
    return kValues[random() % std::size(kValues)];
  };
  const Arrays inputs = rows_of(GENERATE(bf16, f16), 90, 90, 11, specials);
  for (const char* op : {"add", "multiply", "maximum", "minimum"}) {
    CHECK(scatter_error(inputs, fmt::format("r = @ {}(x, y)", op)) == "");
  }
}

TEST_CASE("an interpreted function takes its turns at a crowded place") {
  CHECK(scatter_error(rows_of(s32, GENERATE(1, 5000), 1000, 2), kAlternate) == "");
}

TEST_CASE("a long list is shared by copies of a small target") {
  const auto [type, function] =
      GENERATE(table<ElementType, std::string>({{f32, kAdd},
                                                {f32, "r = @ subtract(x, y)"},
                                                {c64, kAdd},
                                                {f64, "r = @ minimum(x, y)"},
                                                {s8, "r = @ maximum(x, y)"},
                                                {u32, "r = @ subtract(x, y)"},
                                                {s32, kAlternate}}));
  const auto [rows, length] = GENERATE(table<int64_t, int64_t>({{2, 3}, {900, 1}}));
  CAPTURE(info(type).name, function, rows);
  CHECK(scatter_error(rows_of(type, rows, 20'001, length), function) == "");
}

TEST_CASE("long rows, large targets and sorted indices are shared by bands") {
  CHECK(scatter_error(rows_of(s32, 7, 1500, 33), kAlternate) == "");
  CHECK(scatter_error(rows_of(f64, 50'000, 10'000, 3),
                      GENERATE(as<std::string>{}, kAdd, "r = @ copy(y)")) == "");
  Arrays inputs = rows_of(f32, 3000, 20'001, 1, normal_numbers);
  inputs[1] = drawn(GENERATE(s32, s64), {20'001},
                    [](auto&, int64_t i) { return i % 3001 == 0 ? i % 2999 : i / 6 - 9; });
  CHECK(scatter_error(inputs, kAdd) == "");
}

TEST_CASE("a batching dimension is shared") {
  const Draw values = whole_numbers(-3, 3);
  const Arrays inputs = {drawn(s32, {50, 7}, values), drawn(s32, {7, 3000}, whole_numbers(-1, 50)),
                         drawn(s32, {7, 3000}, values)};
  CHECK(scatter_error(inputs, kAlternate,
                      "update_window_dims={}, inserted_window_dims={0}, input_batching_dims={1}, "
                      "scatter_indices_batching_dims={0}, scatter_dims_to_operand_dims={0}, "
                      "index_vector_dim=2") == "");
}

TEST_CASE("windows may overlap, and need not be contiguous") {
  const Draw values = whole_numbers(-3, 3);
  const Arrays inputs = {drawn(f32, {9, 11}, values), drawn(s64, {4000, 2}, whole_numbers(-1, 9)),
                         drawn(f32, {4000, 3, 4}, values)};
  CHECK(scatter_error(inputs, GENERATE(as<std::string>{}, kAdd, kAlternate),
                      "update_window_dims={1,2}, inserted_window_dims={}, "
                      "scatter_dims_to_operand_dims={0,1}, index_vector_dim=1") == "");
}

TEST_CASE("a scatter's sums do not depend on the number of threads") {
  const Arrays inputs = rows_of(f32, GENERATE(5, 3000), 60'000, GENERATE(1, 16), normal_numbers);
  const std::string module = scatter_module(inputs, kAdd);
  Arrays alone, shared;
  with_threads({1}, [&] { alone = run_eagerly(module, inputs); });
  with_threads({5}, [&] { shared = run_eagerly(module, inputs); });
  CHECK(difference(shared, alone) == "");
}

}  // namespace
}  // namespace hlod::testing
