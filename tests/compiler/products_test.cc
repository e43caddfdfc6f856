// The forms that the phase `products` chooses among: that each is chosen where it should be, and
// that each gives the reference evaluator's results.

#include <fmt/format.h>

#include <random>

#include "compiler/ir/dim_lists.h"
#include "proto/executable.pb.h"
#include "proto/hlox.h"
#include "tests/catch.h"
#include "tests/harness.h"
#include "tests/kept_kernels.h"

namespace hlod::testing {
namespace {

std::string array(std::string_view type, const Ints& dims) {
  return fmt::format("{}[{}]", type, fmt::join(dims, ","));
}

std::string module_of(std::string_view body) {
  return fmt::format("HloModule m ENTRY e {{ {} }}", body);
}

/// The weights are the second parameter.
std::string disagreement_of(const std::string& module, bool is_fixed) {
  std::vector<compiler::Options> all = configurations();
  std::erase_if(all, [](const compiler::Options& each) { return each.level == Level::o1; });
  for (compiler::Options& options : all) options.fixed.assign(is_fixed, 1);
  return disagreement(module, all);
}

proto::Executable program_of(const std::string& module, bool is_fixed = false) {
  compiler::Options options;
  options.fixed.assign(is_fixed, 1);
  const Executable executable = compile(module, options);
  const std::string_view bytes = executable.sections().program;
  proto::Executable program;
  REQUIRE(program.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())));
  return program;
}

/// The specs of the program's dots and convolutions.
std::vector<proto::Kernel> products_of(const proto::Executable& program) {
  std::vector<proto::Kernel> found;
  std::ranges::copy_if(program.kernels(), std::back_inserter(found), [](const auto& each) {
    return each.has_matmul() || each.has_convolution();
  });
  return found;
}

class Choices {
 public:
  explicit Choices(int seed) : engine_(seed) {}

  template <class T = int64_t>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  bool flip() { return among({false, true}); }

 private:
  std::mt19937 engine_;
};

struct Types {
  const char *left, *right, *result;
};

std::string random_dot(Choices& choose) {
  const auto [left, right, result] = choose.among<Types>({{"f32", "f32", "f32"},
                                                          {"f64", "f64", "f64"},
                                                          {"bf16", "bf16", "f32"},
                                                          {"bf16", "bf16", "bf16"},
                                                          {"f16", "f16", "f32"},
                                                          {"s8", "s8", "s32"},
                                                          {"u8", "s8", "s32"},
                                                          {"s8", "s8", "s8"},
                                                          {"u32", "u32", "u32"}});
  const int64_t m = choose.among({1, 3, 9, 14}), n = choose.among({1, 9, 32, 72, 133});
  const int64_t k = choose.among({9, 10, 24, 1100});
  const Ints batch = choose.among<Ints>({{}, {}, {2}});
  const int rows = static_cast<int>(batch.size());
  const bool left_turned = choose.flip(), right_turned = choose.flip();
  const Ints a = joined({batch, left_turned ? Ints{k, m} : Ints{m, k}});
  const Ints b = joined({batch, right_turned ? Ints{n, k} : Ints{k, n}});
  // A slice at an odd place leaves the terms out of step with the words.
  const int64_t skipped = choose.among({0, 1, 4});
  Ints whole = a;
  whole.back() += skipped;
  return module_of(fmt::format(
      "p = {} parameter(0) w = {} parameter(1) x = {} slice(p), slice={{{}[0:{}], [{}:{}]}} "
      "ROOT y = {} dot(x, w), lhs_batch_dims={{{}}}, rhs_batch_dims={{{}}}, "
      "lhs_contracting_dims={{{}}}, rhs_contracting_dims={{{}}}",
      array(left, whole), array(right, b), array(left, a), rows ? "[0:2], " : "", a[rows], skipped,
      whole.back(), array(result, joined({batch, {m, n}})), rows ? "0" : "", rows ? "0" : "",
      rows + !left_turned, rows + right_turned));
}

std::string random_convolution(Choices& choose) {
  const auto [left, right, result] =
      choose.among<Types>({{"f32", "f32", "f32"}, {"f64", "f64", "f64"}, {"bf16", "bf16", "f32"}});
  const int64_t groups = choose.among({1, 1, 1, 2}), batch = choose.among({1, 3, 7});
  const int64_t inputs = choose.among({1, 2, 6}), outputs = groups * choose.among({1, 3, 16, 72});
  const int64_t stride = choose.among({1, 1, 2}), holes = choose.among({1, 1, 2, 3});
  const int64_t spacing = choose.among({1, 1, 2});
  const int64_t low = choose.among({-1, 0, 0, 2}), high = choose.among({-1, 0, 0, 1});
  const Ints image = {choose.among({11, 12}), 13};
  const Ints window = {choose.among({1, 3, 5}), choose.among({1, 2, 6})};
  Ints size;
  for (const int d : {0, 1}) {
    const int64_t padded = (image[d] - 1) * holes + 1 + low + high;
    size.push_back((padded - (window[d] - 1) * spacing - 1) / stride + 1);
  }
  // The second order is that of a kernel's gradient.
  const bool features_first = choose.flip();
  const Ints x = features_first ? joined({{inputs * groups}, image, {batch}})
                                : joined({{batch}, image, {inputs * groups}});
  const Ints w =
      features_first ? joined({{inputs}, window, {outputs}}) : joined({window, {inputs, outputs}});
  return module_of(
      fmt::format("x = {0} parameter(0) w = {1} parameter(1) ROOT y = {2} convolution(x, w), "
                  "window={{size={3}x{4} stride={5}x{5} pad={6}_{7}x{6}_{7} lhs_dilate={8}x{8} "
                  "rhs_dilate={9}x{9}}}, dim_labels={10}->b01f, feature_group_count={11}",
                  array(left, x), array(right, w),
                  array(result, joined({{batch}, size, {outputs}})), window[0], window[1], stride,
                  low, high, holes, spacing, features_first ? "f01b_i01o" : "b01f_01io", groups));
}

TEST_CASE("products of every type, layout and size are right, packed or not") {
  for (int seed = 0; seed < 120; ++seed) {
    Choices choose(seed);
    const std::string module = seed % 2 == 0 ? random_dot(choose) : random_convolution(choose);
    const bool is_fixed = choose.flip();
    CAPTURE(module, is_fixed);
    CHECK(disagreement_of(module, is_fixed).empty());
  }
}

TEST_CASE("a fixed factor is packed, and the ops that follow join its product in a pipeline") {
  const std::string product = GENERATE(
      "w = f32[40,12] parameter(1) y = f32[1,30,30,40] dot(x, w), lhs_contracting_dims={3}, "
      "rhs_contracting_dims={1}",
      "w = f32[3,3,12,40] parameter(1) y = f32[1,30,30,40] convolution(x, w), "
      "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f");
  const std::string module = module_of("x = f32[1,30,30,12] parameter(0) " + product + R"(
      b = f32[40] parameter(2)  each = f32[1,30,30,40] broadcast(b), dimensions={3}
      ROOT z = f32[1,30,30,40] maximum(y, each))");
  const proto::Executable program = program_of(module, /*is_fixed=*/true);
  REQUIRE(program.blocks(0).steps_size() == 1);
  CHECK(program.blocks(0).steps(0).pipeline().stages_size() == 2);
  CHECK(program.scratch_bytes() == 0);
  CHECK(disagreement_of(module, true).empty());
}

TEST_CASE("a factor that a loop does not change is packed before the loop") {
  const std::string module = R"(HloModule m
    more { s = (s32[], f32[12,24], f32[24,24]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      n = s32[] constant(3)  ROOT r = pred[] compare(i, n), direction=LT }
    step { s = (s32[], f32[12,24], f32[24,24]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      x = f32[12,24] get-tuple-element(s), index=1  w = f32[24,24] get-tuple-element(s), index=2
      one = s32[] constant(1)  j = s32[] add(i, one)
      y = f32[12,24] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      ROOT r = (s32[], f32[12,24], f32[24,24]) tuple(j, y, w) }
    ENTRY e { x = f32[12,24] parameter(0)  w = f32[24,24] parameter(1)  i = s32[] constant(0)
      s = (s32[], f32[12,24], f32[24,24]) tuple(i, x, w)
      l = (s32[], f32[12,24], f32[24,24]) while(s), condition=more, body=step
      ROOT y = f32[12,24] get-tuple-element(l), index=1 })";
  const proto::Executable program = program_of(module);
  CHECK(products_of(program).at(0).matmul().factors().panel_columns() > 0);
  CHECK(program.blocks(1).steps_size() <= 3);  // The count, the product and a copy of its result.
  CHECK(disagreement_of(module, false).empty());
  CHECK(disagreement_of(module, true).empty());
}

TEST_CASE("a constant factor is packed by the compiler") {
  const int contracted = GENERATE(1, 2);
  const Ints dims = contracted == 1 ? Ints{2, 12, 90} : Ints{2, 90, 12};
  std::vector<std::string> rows, matrices;
  for (int64_t i = 0; i < 2 * dims[1]; ++i) {
    rows.push_back(fmt::format("{{{}}}", fmt::join(counting(dims[2], i % 17), ",")));
    if (std::ssize(rows) < dims[1]) continue;
    matrices.push_back(fmt::format("{{{}}}", fmt::join(std::exchange(rows, {}), ",")));
  }
  const std::string module = module_of(fmt::format(
      "x = f32[2,9,12] parameter(0)  w = {} constant({{{}}})  y = f32[2,9,90] dot(x, w), "
      "lhs_batch_dims={{0}}, rhs_batch_dims={{0}}, lhs_contracting_dims={{2}}, "
      "rhs_contracting_dims={{{}}}",
      array("f32", dims), fmt::join(matrices, ","), contracted));
  const proto::Executable program = program_of(module);
  REQUIRE(program.kernels_size() == 1);
  CHECK(program.kernels(0).matmul().factors().panel_columns() > 0);
  CHECK(disagreement_of(module, false).empty());
}

TEST_CASE("a vector times a large matrix of short rows is summed by bands of them") {
  const std::string module = module_of(R"(x = f32[576] parameter(0)  w = f32[576,250] parameter(1)
      y = f32[250] dot(x, w), lhs_contracting_dims={0}, rhs_contracting_dims={0})");
  CHECK(products_of(program_of(module)).at(0).matmul().k() == 576 / 8);
  CHECK(disagreement_of(module, false).empty());
}

TEST_CASE("a kernel's gradient with many features is right") {
  CHECK(disagreement_of(module_of(R"(x = f32[2,5,4,67] parameter(0)  g = f32[2,3,3,70] parameter(1)
      y = f32[3,2,67,70] convolution(x, g), window={size=3x3}, dim_labels=f01b_i01o->01bf)"),
                        false)
            .empty());
}

TEST_CASE("level 3 times a product once, and remembers the winner") {
  const auto module_with = [](std::string_view op) {
    return module_of(fmt::format(R"(x = f32[40,600] parameter(0)  w = f32[600,200] parameter(1)
        s = f32[] parameter(2)  t = f32[] {}(s)
        y = f32[40,200] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
        r = (f32[40,200], f32[]) tuple(y, t))",
                                 op));
  };
  KeptKernels store;
  const compiler::Options level_3[] = {{Level::o3}};
  CHECK(disagreement(module_with("negate"), level_3, &store).empty());
  CHECK(store.stored() == 1);
  CHECK(disagreement(module_with("abs"), level_3, &store).empty());
  CHECK(store.stored() == 1);
}

TEST_CASE("narrow factors are multiplied as words, where they lie") {
  using Case = std::pair<std::string, proto::Factors::Terms>;
  const auto [arrays, terms] =
      GENERATE(Case{"x = bf16[16,64] parameter(0) w = bf16[32,64] parameter(1) y = f32",
                    proto::Factors::BF16_PAIRS},
               Case{"x = u8[16,64] parameter(0) w = s8[32,64] parameter(1) y = s32",
                    proto::Factors::BYTE_QUADS});
  const proto::Executable program = program_of(
      module_of(arrays + "[16,32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}"));
  REQUIRE(program.kernels_size() == 1);
  CHECK(program.kernels(0).matmul().factors().terms() == terms);
}

TEST_CASE("quantised weights are never widened whole") {
  const int rows = GENERATE(1, 3, 40);
  const bool is_fixed = GENERATE(false, true);
  const std::string module = module_of(fmt::format(R"(
      x = f32[{0},512] parameter(0)  q = s8[650,512] parameter(1)  s = f32[650,8] parameter(2)
      each = f32[650,8,64] broadcast(s), dimensions={{0,1}}  scales = f32[650,512] reshape(each)
      wide = f32[650,512] convert(q)  w = f32[650,512] multiply(wide, scales)
      ROOT y = f32[{0},650] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}})",
                                                   rows));
  const proto::Executable program = program_of(module, is_fixed);
  CHECK(program.scratch_bytes() < 650 * 512);
  CHECK(program.parameters_size() == 3);
  CHECK(disagreement_of(module, is_fixed).empty());
}

TEST_CASE("a large narrow matrix times a vector is summed as four bands at once") {
  const std::string dot = GENERATE(
      "dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={2}, lhs_batch_dims={0}, "
      "rhs_batch_dims={0}",
      "dot(w, x), lhs_contracting_dims={2}, rhs_contracting_dims={1}, lhs_batch_dims={0}, "
      "rhs_batch_dims={0}");
  const std::string module = module_of(R"(
      x = f32[2,301] parameter(0)  q = s8[2,260,301] parameter(1)  s = f32[2,260] parameter(2)
      scales = f32[2,260,301] broadcast(s), dimensions={0,1}  wide = f32[2,260,301] convert(q)
      w = f32[2,260,301] multiply(scales, wide)  ROOT y = f32[2,260] )" +
                                       dot);
  const proto::Executable program = program_of(module);
  CHECK(program.scratch_bytes() < 8 * 260 * sizeof(float));
  // The first call takes the three arguments, and the sums of each band.
  const proto::Step& first = program.blocks(0).steps(0);
  CHECK((first.has_call() ? first.call() : first.pipeline().stages(0)).places_size() == 3 + 4);
  CHECK(disagreement_of(module, false).empty());
}

TEST_CASE("a transposed convolution multiplies no holes, and a kernel's gradient moves no array") {
  const proto::Executable transposed = program_of(module_of(R"(
      x = f32[2,8,8,16] parameter(0)  w = f32[4,4,16,16] parameter(1)
      y = f32[2,16,16,16] convolution(x, w), window={size=4x4 pad=2_2x2_2 lhs_dilate=2x2},
          dim_labels=b01f_01io->b01f)"));
  REQUIRE_FALSE(products_of(transposed).empty());
  for (const proto::Kernel& kernel : products_of(transposed)) {
    for (const auto& dim : kernel.convolution().spatial()) CHECK(dim.kernel() == 2);
  }
  const proto::Executable gradient = program_of(module_of(R"(
      x = f32[4,10,10,16] parameter(0)  g = f32[4,8,8,32] parameter(1)
      y = f32[3,3,16,32] convolution(x, g), window={size=8x8}, dim_labels=f01b_i01o->01bf)"));
  REQUIRE(gradient.kernels_size() == 1);
  CHECK(gradient.kernels(0).convolution().features_first());
}

}  // namespace
}  // namespace hlod::testing
