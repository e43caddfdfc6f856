#include "proto/executable.pb.h"
#include "runtime/kernels/gemm/products.h"
#include "tests/runtime/gemm/harness.h"

namespace hlod::test {
namespace {

enum Layout { kRowMajor, kColumnMajor, kAnyStrides };

/// Chooses an operand's strides, and returns the size of the smallest buffer that holds it.
int64_t lay_out(proto::Matmul::Operand& operand, const proto::Matmul& spec, int64_t rows,
                int64_t columns, int64_t layout, Random& random) {
  const bool any = layout == kAnyStrides;
  int64_t size = 1;
  const auto next_stride = [&](int64_t extent, int64_t stride) {
    if (any) stride *= random.among({-2, -1, 0, 1, 1, 2});
    size += (extent - 1) * std::abs(stride);
    if (stride < 0) operand.set_offset(operand.offset() - (extent - 1) * stride);
    return stride;
  };
  const int64_t gap = random.among({0, 0, 3, 64});
  if (layout == kRowMajor || (any && random.one_in(2))) {
    operand.set_column_stride(next_stride(columns, 1));
    operand.set_row_stride(next_stride(rows, size + gap));
  } else {
    operand.set_row_stride(next_stride(rows, 1));
    operand.set_column_stride(next_stride(columns, size + gap));
  }
  for (const int64_t extent : spec.batch()) operand.add_batch_strides(next_stride(extent, size));
  return size;
}

int64_t start_of(const proto::Matmul& spec, const proto::Matmul::Operand& operand, int64_t batch) {
  int64_t offset = operand.offset();
  for (int d = spec.batch_size() - 1; d >= 0; --d) {
    offset += batch % spec.batch(d) * operand.batch_strides(d);
    batch /= spec.batch(d);
  }
  return offset;
}

template <class T>
std::vector<Sum> reference(const proto::Matmul& spec, const T* a, const T* b) {
  int64_t batches = 1;
  for (const int64_t extent : spec.batch()) batches *= extent;
  const int64_t depth = spec.k();
  const int64_t a_step = spec.a().column_stride();
  const int64_t b_step = spec.b().row_stride();
  std::vector<Sum> sums;
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < spec.m(); ++i) {
      const T* row = a + start_of(spec, spec.a(), batch) + i * spec.a().row_stride();
      const T* columns = b + start_of(spec, spec.b(), batch);
      for (int64_t j = 0; j < spec.n(); ++j) {
        const T* column = columns + j * spec.b().column_stride();
        Sum& sum = sums.emplace_back();
        for (int64_t k = 0; k < depth; ++k) sum.add(double{row[k * a_step]} * column[k * b_step]);
      }
    }
  }
  return sums;
}

proto::Matmul sized(int64_t m, int64_t n, int64_t k) {
  proto::Matmul spec;
  spec.set_type(kType<float>);
  spec.set_m(m);
  spec.set_n(n);
  spec.set_k(k);
  return spec;
}

template <class T>
void check_product(proto::Matmul spec, int64_t a_layout, int64_t b_layout, Random& random) {
  spec.set_type(kType<T>);
  auto a = random.values<T>(lay_out(*spec.mutable_a(), spec, spec.m(), spec.k(), a_layout, random));
  auto b = random.values<T>(lay_out(*spec.mutable_b(), spec, spec.k(), spec.n(), b_layout, random));
  if (random.one_in(4)) random.spoil(random.one_in(2) ? a : b);
  CAPTURE(sizeof(T), spec.m(), spec.n(), spec.k(), a_layout, b_layout);
  check_kernel([&](Isa isa, int threads) { return make_matmul(spec, isa, threads); }, a, b,
               reference(spec, a.data(), b.data()), random);
}

TEST_CASE("random matrix products match the plain sum") {
  const int seed = GENERATE(range(0, 400));
  CAPTURE(seed);
  Random random(seed);
  const auto size = [&] { return random.between(1, random.among({1, 9, 20, 40, 80})); };
  proto::Matmul spec = sized(1, 1, size());
  spec.set_m(size());
  spec.set_n(size());
  for (int64_t d = random.between(0, 2); d > 0; --d) spec.add_batch(random.between(1, 3));
  const int64_t a_layout = random.between(kRowMajor, kAnyStrides);
  const int64_t b_layout = random.between(kRowMajor, kAnyStrides);
  (seed % 2 == 0 ? check_product<float> : check_product<double>)(spec, a_layout, b_layout, random);
}

TEST_CASE("matrix products that span several blocks match the plain sum") {
  const auto [m, n, k] = GENERATE(table<int, int, int>({
      {70, 70, 300},
      {20, 290, 530},
      {5, 1100, 150},
      {30, 4500, 17},
      {300, 10, 200},
      {19, 17, 2500},
      {1, 4200, 70},
      {4200, 1, 70},
      {1, 37, 9000},
      {1, 1, 9000},
  }));
  const int layouts = GENERATE(range(0, 4));
  Random random(m + n + k + layouts);
  check_product<float>(sized(m, n, k), layouts / 2, layouts % 2, random);
  check_product<double>(sized(m, n, k), layouts / 2, layouts % 2, random);
}

TEST_CASE("each batch index has its own consecutive units") {
  Random random(0);
  const int64_t m = GENERATE(1, 100);
  const int64_t n = 300;
  proto::Matmul spec = sized(m, n, 300);
  spec.add_batch(3);
  std::vector<float> a(lay_out(*spec.mutable_a(), spec, m, spec.k(), kRowMajor, random), 1);
  std::vector<float> b(lay_out(*spec.mutable_b(), spec, spec.k(), n, kRowMajor, random), 1);
  std::vector<float> c(3 * m * n), expected(c.size());
  std::fill_n(expected.begin() + m * n, m * n, spec.k());

  const auto kernel = make_matmul(spec, host_isa(), 8);
  REQUIRE(kernel->units() > 3);
  REQUIRE(kernel->units() % 3 == 0);
  void* const buffers[] = {a.data(), b.data(), c.data()};
  kernel->run(buffers, kernel->units() / 3, kernel->units() / 3 * 2);
  CHECK(c == expected);
}

TEST_CASE("a malformed matrix product is refused") {
  proto::Matmul spec = sized(2, 0, 2);
  CHECK_THROWS_WITH(make_matmul(spec, host_isa(), 1), ContainsSubstring("not positive"));
  spec.set_n(2);
  spec.add_batch(2);
  CHECK_THROWS_WITH(make_matmul(spec, host_isa(), 1), ContainsSubstring("0 batch strides"));
  spec.set_type(static_cast<uint32_t>(ElementType::s64));
  CHECK_THROWS_WITH(make_matmul(spec, host_isa(), 1), ContainsSubstring("does not suit"));
  spec = sized(2, 2, 2);
  spec.mutable_factors()->set_panel_columns(5);
  CHECK_THROWS_WITH(make_matmul(spec, host_isa(), 1), ContainsSubstring("not a tile's width"));
}

}  // namespace
}  // namespace hlod::test
