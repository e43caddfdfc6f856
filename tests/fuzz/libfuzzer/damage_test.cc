// Executables whose checksum is right and whose program is not.

#include <functional>

#include "proto/executable.pb.h"
#include "proto/hlox.h"
#include "runtime/abi/kernel.h"
#include "runtime/abi/nest.h"
#include "runtime/exec/executable.h"
#include "tests/catch.h"

namespace hlod {
namespace {

using Program = proto::Executable;

constexpr int64_t kHuge = int64_t{1} << 40;
constexpr auto kF32 = static_cast<uint32_t>(ElementType::f32);

/// Negates a scalar.
void fill(proto::Nest& message) {
  encode({.nodes = {{ScalarOp::load}, {ScalarOp::negate}}, .addresses = {{}}, .stores = {{1, 0}}},
         message);
}

proto::Nest& nest(Program& program) {
  proto::Nest& message = *program.add_kernels()->mutable_nest();
  fill(message);
  return message;
}

void add_axis(proto::Nest& nest, int64_t extent, int64_t stride) {
  nest.add_extents(extent);
  nest.mutable_addresses(0)->add_strides(stride);
}

proto::Sort& sort(Program& program) {
  proto::Sort& spec = *program.add_kernels()->mutable_sort();
  fill(*spec.mutable_less()->mutable_body());
  return spec;
}

proto::Matmul& matmul(Program& program, int64_t size) {
  proto::Matmul& spec = *program.add_kernels()->mutable_matmul();
  spec.set_type(kF32);
  spec.set_m(size);
  spec.set_n(size);
  spec.set_k(size);
  return spec;
}

proto::Convolution::Dimension& convolved(Program& program) {
  proto::Convolution& spec = *program.add_kernels()->mutable_convolution();
  spec.set_type(kF32);
  spec.set_batch(1);
  spec.set_features(4);
  spec.set_output_features(4);
  spec.set_groups(1);
  proto::Convolution::Dimension& dim = *spec.add_spatial();
  dim.set_input(4);
  dim.set_kernel(3);
  dim.set_output(2);
  dim.set_stride(1);
  dim.set_input_dilation(1);
  dim.set_kernel_dilation(1);
  return dim;
}

/// Gives the refusal, or is empty.
std::string load(const std::function<void(Program&)>& change) {
  Program program;
  program.set_kernel_interface(kKernelInterface);
  program.set_target("cpu:portable");
  program.set_replicas(1);
  program.add_blocks();
  change(program);
  try {
    const Executable loaded(write_hlox({.program = program.SerializeAsString()}));
    return "";
  } catch (const Error& error) {
    CHECK(error.fault() == Fault::refused);
    return error.what();
  }
}

TEST_CASE("the kernels that these tests damage load while they are whole") {
  CHECK(load([](Program& p) { add_axis(nest(p), 8, 1); }).empty());
  CHECK(load([](Program& p) { sort(p).add_types(kF32); }).empty());
  CHECK(load([](Program& p) { matmul(p, 1 << 17); }).empty());
  CHECK(load(convolved).empty());
}

TEST_CASE("a damaged program is refused as it loads") {
  const std::pair<const char*, void (*)(Program&)> damages[] = {
      {"0 replicas", [](Program& p) { p.set_replicas(0); }},
      {"an array has a negative size",
       [](Program& p) {
         p.add_results()->set_type(kF32);
         p.mutable_results(0)->add_dims(-1);
       }},
      {"outside its code", [](Program& p) { p.add_kernels()->mutable_generated()->set_entry(8); }},
      {"parts at once",
       [](Program& p) {
         p.mutable_blocks(0)->add_steps()->mutable_pipeline()->set_parts_at_once(INT64_MIN);
       }},
      {"ill-formed", [](Program& p) { nest(p).Clear(); }},
      {"ill-formed", [](Program& p) { add_axis(nest(p), 8, INT64_MIN); }},
      {"ill-formed",
       [](Program& p) { nest(p).mutable_nodes(0)->set_type(int(ElementType::token)); }},
      {"no scalar op",
       [](Program& p) { nest(p).mutable_nodes(1)->set_op(int(ScalarOp::bit_not)); }},
      {"a loop nest that is too large", [](Program& p) { add_axis(nest(p), INT64_MAX, 1); }},
      {"no element type", [](Program& p) { sort(p).add_types(200); }},
      {"a sort that is too large", [](Program& p) { sort(p).set_length(INT64_MAX); }},
      {"no result",
       [](Program& p) {
         proto::Nest& body = *sort(p).mutable_less()->mutable_body();
         body.mutable_totals()->Swap(body.mutable_stores());
       }},
      {"a matrix product that is too large", [](Program& p) { matmul(p, kHuge); }},
      {"a matrix that is too large",
       [](Program& p) { matmul(p, 4).mutable_a()->set_column_stride(INT64_MIN); }},
      {"a convolution that is too large", [](Program& p) { convolved(p).set_kernel(INT64_MAX); }},
      {"a convolution that is too large",
       [](Program& p) { convolved(p).set_padding_low(INT64_MIN); }},
  };
  for (const auto& [message, damage] : damages) {
    CHECK_THAT(load(damage), ContainsSubstring(message));
  }
}

TEST_CASE("a compressed module must be as long as it claims") {
  for (const size_t size : {0, 1, 1 << 17, 3 << 20}) {
    const std::string module(size, 'x'), section = compress_module(module);
    CHECK(decompress_module(section) == module);
    CHECK_THROWS_AS(decompress_module(section.substr(0, section.size() - 1)), Error);
    CHECK_THROWS_AS(decompress_module(section + "x"), Error);
  }
  using namespace std::string_view_literals;
  constexpr auto kClaimsTwoGigabytes = "\x28\xb5\x2f\xfd\x80\x00\xff\xff\xff\x7f\x09\x00\x00x"sv;
  CHECK_THROWS_WITH(decompress_module(kClaimsTwoGigabytes), ContainsSubstring("damaged"));
}

}  // namespace
}  // namespace hlod
