#include <optional>

#include "proto/executable.pb.h"
#include "runtime/kernels/gemm/products.h"
#include "tests/runtime/gemm/harness.h"

namespace hlod::test {
namespace {

using Dimension = proto::Convolution::Dimension;

int64_t volume(const proto::Convolution& spec, int64_t (Dimension::*size)() const) {
  int64_t result = 1;
  for (const Dimension& d : spec.spatial()) result *= (d.*size)();
  return result;
}

/// The input position that a tap of an output position meets, all numbered in row-major order.
std::optional<int64_t> source(const proto::Convolution& spec, int64_t output, int64_t tap) {
  int64_t position = 0;
  int64_t step = 1;
  for (int i = spec.spatial_size() - 1; i >= 0; --i) {
    const Dimension& d = spec.spatial(i);
    const int64_t place =
        output % d.output() * d.stride() + tap % d.kernel() * d.kernel_dilation() - d.padding_low();
    if (place < 0 || place % d.input_dilation() != 0 || place / d.input_dilation() >= d.input()) {
      return std::nullopt;
    }
    position += place / d.input_dilation() * step;
    step *= d.input();
    output /= d.output();
    tap /= d.kernel();
  }
  return position + output * step;
}

template <class T>
std::vector<Sum> reference(const proto::Convolution& spec, const T* input, const T* kernel) {
  const int64_t outputs = spec.output_features();
  const int64_t inputs = spec.features() / spec.groups();
  const int64_t positions = spec.batch() * volume(spec, &Dimension::output);
  const int64_t taps = volume(spec, &Dimension::kernel);
  const std::vector<T> padding(spec.features());
  std::vector<Sum> sums(positions * outputs);
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const auto from = source(spec, position, tap);
      const T* features = from ? input + *from * spec.features() : padding.data();
      for (int64_t o = 0; o < outputs; ++o) {
        const T* group = features + o / (outputs / spec.groups()) * inputs;
        Sum& sum = sums[position * outputs + o];
        for (int64_t i = 0; i < inputs; ++i) {
          sum.add(double{group[i]} * kernel[(tap * inputs + i) * outputs + o]);
        }
      }
    }
  }
  return sums;
}

proto::Convolution sized(int64_t batch, int64_t features, int64_t outputs, int64_t groups) {
  proto::Convolution spec;
  spec.set_type(kType<float>);
  spec.set_batch(batch);
  spec.set_features(features);
  spec.set_output_features(outputs);
  spec.set_groups(groups);
  return spec;
}

Dimension& add_dimension(proto::Convolution& spec, int64_t input, int64_t kernel, int64_t stride,
                         int64_t padding) {
  Dimension& d = *spec.add_spatial();
  d.set_input(input);
  d.set_kernel(kernel);
  d.set_stride(stride);
  d.set_padding_low(padding);
  d.set_output(std::max<int64_t>((input + 2 * padding - kernel) / stride + 1, 1));
  d.set_input_dilation(1);
  d.set_kernel_dilation(1);
  return d;
}

template <class T>
void check(proto::Convolution spec, Random& random) {
  spec.set_type(kType<T>);
  auto input = random.values<T>(spec.batch() * volume(spec, &Dimension::input) * spec.features());
  auto kernel = random.values<T>(volume(spec, &Dimension::kernel) * spec.features() /
                                 spec.groups() * spec.output_features());
  if (random.one_in(4)) random.spoil(random.one_in(2) ? input : kernel);
  CAPTURE(sizeof(T), spec.features(), spec.output_features(), spec.groups());
  check_kernel([&](Isa isa, int threads) { return make_convolution(spec, isa, threads); }, input,
               kernel, reference(spec, input.data(), kernel.data()), random);
}

TEST_CASE("random convolutions match the plain sum") {
  const int seed = GENERATE(range(0, 400));
  CAPTURE(seed);
  Random random(seed);
  const bool depthwise = random.one_in(5);
  const int64_t groups = depthwise ? random.between(2, 40) : random.among({1, 1, 1, 2, 3});
  const int64_t inputs = depthwise ? 1 : random.among({1, 2, 3, 8, 17});
  const int64_t outputs = depthwise ? 1 : random.among({1, 2, 5, 16, 35});
  auto spec = sized(random.between(1, 3), inputs * groups, outputs * groups, groups);
  const int64_t rank = random.among({0, 1, 2, 2, 3});
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t input = random.between(1, 18 / rank);
    const int64_t kernel = random.between(1, 6 - rank);
    const int64_t stride = random.among({1, 1, 2, 3});
    Dimension& d = add_dimension(spec, input, kernel, stride, random.among({-2, 0, 0, 1, 1, 3}));
    if (random.one_in(4)) d.set_input_dilation(random.between(2, 3));
    if (random.one_in(4)) d.set_kernel_dilation(random.between(2, 3));
    if (random.one_in(4)) d.set_output(random.between(1, 20 / rank));
  }
  (seed % 2 == 0 ? check<float> : check<double>)(spec, random);
}

TEST_CASE("convolutions that span several blocks match the plain sum") {
  const auto [batch, features, outputs, groups, image, kernel, stride, padding] =
      GENERATE(table<int, int, int, int, int, int, int, int>({
          {1, 3, 64, 1, 30, 7, 2, 3},
          {1, 70, 270, 1, 5, 3, 1, 1},
          {1, 1100, 20, 1, 3, 2, 1, 1},
          {2, 64, 80, 1, 12, 1, 2, 0},
          {1, 40, 16, 1, 28, 28, 1, 1},
          {1, 2, 4, 2, 12, 9, 1, 4},
          {1, 1100, 1100, 1100, 5, 3, 1, 1},
          {1, 20, 20, 20, 12, 9, 1, 4},
      }));
  Random random(features);
  auto spec = sized(batch, features, outputs, groups);
  for (int i = 0; i < 2; ++i) add_dimension(spec, image, kernel, stride, padding);
  check<float>(spec, random);
  check<double>(spec, random);
  // Level 3 may choose any blocking.
  spec.mutable_factors()->set_slice_depth(random.among({256, 1024}));
  spec.mutable_factors()->set_block_bytes(random.among({1, 512 << 10}));
  check<double>(spec, random);
}

TEST_CASE("a malformed convolution is refused") {
  CHECK_THROWS_WITH(make_convolution(sized(1, 4, 4, 0), host_isa(), 1),
                    ContainsSubstring("not positive"));
  CHECK_THROWS_WITH(make_convolution(sized(1, 4, 6, 4), host_isa(), 1),
                    ContainsSubstring("4 groups do not divide"));
  auto spec = sized(1, 4, 4, 1);
  add_dimension(spec, 4, 3, 1, 0).set_stride(0);
  CHECK_THROWS_WITH(make_convolution(spec, host_isa(), 1), ContainsSubstring("dimension 0"));
}

}  // namespace
}  // namespace hlod::test
