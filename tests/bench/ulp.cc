// Measures the error of the kernel library's float functions. docs/numerics.md gives the method.
//
//   ulp [NAME...]           a sample of f32 and of f64, for the named functions or for all
//   ulp --every [NAME...]   every f32, for the functions of one argument

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "runtime/abi/float_mode.h"
#include "runtime/abi/isa.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {
namespace {

constexpr int kBlock = 4096;

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <class T>
using Wider = std::conditional_t<sizeof(T) == 4, double, long double>;

/// Past these bounds exp is out of T's range anyway, and the C library is slow to say so.
template <class W>
W bounded(W x) {
  constexpr W kBound = sizeof(W) == 8 ? 100 : 800;
  return std::clamp(x, -kBound, kBound);
}

template <class W>
struct Function {
  std::string_view name;
  ScalarOp op;
  W (*exact)(W, W);
};

template <class W>
constexpr Function<W> kFunctions[] = {
    {"exp", ScalarOp::exp, [](W x, W) { return std::exp(bounded(x)); }},
    {"expm1", ScalarOp::expm1, [](W x, W) { return std::expm1(bounded(x)); }},
    {"log", ScalarOp::log, [](W x, W) { return x < 0 ? W(NAN) : std::log(x); }},
    {"log1p", ScalarOp::log1p, [](W x, W) { return x < -1 ? W(NAN) : std::log1p(x); }},
    {"logistic", ScalarOp::logistic, [](W x, W) { return 1 / (1 + std::exp(bounded(-x))); }},
    {"tanh", ScalarOp::tanh, [](W x, W) { return std::tanh(x); }},
    {"sqrt", ScalarOp::sqrt, [](W x, W) { return x < 0 ? W(NAN) : std::sqrt(x); }},
    {"rsqrt", ScalarOp::rsqrt, [](W x, W) { return x < 0 ? W(NAN) : 1 / std::sqrt(x); }},
    {"cbrt", ScalarOp::cbrt, [](W x, W) { return std::cbrt(x); }},
    {"erf", ScalarOp::erf, [](W x, W) { return std::erf(x); }},
    {"sin", ScalarOp::sin, [](W x, W) { return std::sin(x); }},
    {"cos", ScalarOp::cos, [](W x, W) { return std::cos(x); }},
    {"tan", ScalarOp::tan, [](W x, W) { return std::tan(x); }},
    {"asin", ScalarOp::asin, [](W x, W) { return std::asin(x); }},
    {"acos", ScalarOp::acos, [](W x, W) { return std::acos(x); }},
    {"sinh", ScalarOp::sinh, [](W x, W) { return std::sinh(bounded(x)); }},
    {"cosh", ScalarOp::cosh, [](W x, W) { return std::cosh(bounded(x)); }},
    {"asinh", ScalarOp::asinh, [](W x, W) { return std::asinh(x); }},
    {"acosh", ScalarOp::acosh, [](W x, W) { return std::acosh(x); }},
    {"atanh", ScalarOp::atanh, [](W x, W) { return std::atanh(x); }},
    {"power", ScalarOp::power, [](W x, W y) { return std::pow(x, y); }},
    {"atan2", ScalarOp::atan2, [](W y, W x) { return std::atan2(y, x); }},
};

/// Infinity counts as the number after the largest, and all below the normal range as its end.
/// A wrong sign or a wrong NaN is an infinite error.
template <class T>
double ulps(T actual, Wider<T> exact) {
  using W = Wider<T>;
  using Limits = std::numeric_limits<T>;
  if (std::isnan(actual) || std::isnan(exact)) {
    return std::isnan(actual) && std::isnan(exact) ? 0 : INFINITY;
  }
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  constexpr W kLow = Limits::min(), kHigh = W{Limits::max()} / (1 - W{Limits::epsilon()} / 2);
  const W got = std::clamp<W>(std::abs(actual), kLow, kHigh);
  const W wanted = std::clamp<W>(std::abs(exact), kLow, kHigh);
  if (got == wanted) return 0;
  const auto size = static_cast<double>(std::min<W>(wanted, Limits::max()));
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(size) >> 52 << 52);
  return static_cast<double>(std::abs(got - wanted) / binade / Limits::epsilon());
}

/// The worst error of one function, over the inputs that it has been given.
template <class T>
class Meter {
 public:
  static constexpr ElementType kType = sizeof(T) == 4 ? ElementType::f32 : ElementType::f64;

  explicit Meter(const Function<Wider<T>>& function)
      : function_(function), primitive_(find_primitive(host_isa(), function.op, kType, kType)) {}

  void measure(const std::vector<T>& xs, const std::vector<T>& ys, bool consecutive = false) {
    results_.resize(xs.size());
    {
      const FlushDenormals mode;
      primitive_(results_.data(), xs.data(), ys.data(), nullptr, std::ssize(xs));
    }
    const size_t step = consecutive && is_worst_at_an_end(xs) ? xs.size() - 1 : 1;
    for (size_t i = 0; i < xs.size(); i += step) {
      const double error = ulps(results_[i], function_.exact(flushed(xs[i]), flushed(ys[i])));
      if (error > worst_.error) worst_ = {error, xs[i], ys[i], results_[i]};
    }
    count_ += xs.size();
  }

  void report() const {
    fmt::print("{:9} {} {:>10} inputs {:7.3f} ULP at {}{}, which gives {}\n", function_.name,
               info(kType).name, count_, worst_.error, worst_.x,
               arity(function_.op) == 2 ? fmt::format(" and {}", worst_.y) : "", worst_.result);
    std::fflush(stdout);
  }

 private:
  /// Over most of the range a function gives one value, or its argument, for a whole run of
  /// consecutive inputs. The exact value then moves steadily, so the ends tell all.
  bool is_worst_at_an_end(const std::vector<T>& xs) const {
    const size_t bytes = xs.size() * sizeof(T);
    return std::memcmp(results_.data(), &results_[1], bytes - sizeof(T)) == 0 ||
           std::memcmp(results_.data(), xs.data(), bytes) == 0;
  }

  static T flushed(T x) {
    return std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
  }

  const Function<Wider<T>>& function_;
  Primitive primitive_;
  std::vector<T> results_;
  uint64_t count_ = 0;
  struct {
    double error = 0;
    T x = 0, y = 0, result = 0;
  } worst_;
};

void measure_every(const Function<double>& function) {
  Meter<float> meter(function);
  std::vector<float> xs(kBlock), unused(kBlock);
  for (uint64_t first = 0; first <= UINT32_MAX; first += kBlock) {
    for (int i = 0; i < kBlock; ++i) xs[i] = std::bit_cast<float>(static_cast<uint32_t>(first) + i);
    meter.measure(xs, unused, /*consecutive=*/true);
  }
  meter.report();
}

/// The special values, and the neighbours of those at which functions bend or leave the range.
template <class T>
std::vector<T> edges() {
  using Limits = std::numeric_limits<T>;
  const T overflow = std::log(Limits::max());
  std::vector<T> values;
  for (const T edge :
       {T{0}, Limits::min(), Limits::epsilon(), T{0.5}, T{1}, T{2}, T{3}, overflow,
        overflow + std::log(T{2}), -std::log(Limits::min()), Limits::max(), Limits::quiet_NaN()}) {
    for (const T x : {std::nextafter(edge, T{0}), edge, std::nextafter(edge, T{INFINITY})}) {
      values.insert(values.end(), {x, -x});
    }
  }
  return values;
}

/// Half of the sample is even over all bit patterns, and half over the sizes from 2^-10 to 2^10.
template <class T>
void measure_sample(const Function<Wider<T>>& function, int64_t count) {
  Meter<T> meter(function);
  std::vector<T> xs = edges<T>(), ys;
  for (const T y : edges<T>()) meter.measure(xs, std::vector<T>(xs.size(), y));

  std::mt19937_64 random(1);
  const auto any = [&] {
    const T x = std::bit_cast<T>(static_cast<Bits<T>>(random()));
    return std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;
  };
  const auto moderate = [&] {
    const auto low = std::bit_cast<Bits<T>>(T{0x1p-10}), high = std::bit_cast<Bits<T>>(T{0x1p10});
    const uint64_t bits = random();
    const T size = std::bit_cast<T>(static_cast<Bits<T>>(low + bits / 2 % (high - low)));
    return bits % 2 == 0 ? size : -size;
  };
  xs.resize(kBlock);
  ys.resize(kBlock);
  for (int64_t block = 0; block < count / kBlock; ++block) {
    const auto draw = [&] { return block % 2 == 0 ? any() : moderate(); };
    std::ranges::generate(xs, draw);
    if (arity(function.op) == 2) std::ranges::generate(ys, draw);
    meter.measure(xs, ys);
  }
  meter.report();
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) {
  using namespace hlod;
  std::vector<std::string_view> names(argv + 1, argv + argc);
  const bool every = std::erase(names, "--every") > 0;
  for (const std::string_view name : names) {
    if (std::ranges::count(kFunctions<double>, name, &Function<double>::name) == 0) {
      fmt::print(stderr, "ulp: no function is named '{}'\nusage: ulp [--every] [NAME...]\n", name);
      return 2;
    }
  }
  fmt::print("cpu:{}\n", name(host_isa()));
  for (size_t i = 0; i < std::size(kFunctions<double>); ++i) {
    const Function<double>& function = kFunctions<double>[i];
    if (!names.empty() && std::ranges::count(names, function.name) == 0) continue;
    if (!every) {
      measure_sample<float>(function, 1 << 22);
      measure_sample<double>(kFunctions<long double>[i], 1 << 20);
    } else if (arity(function.op) == 1) {
      measure_every(function);
    }
  }
}
