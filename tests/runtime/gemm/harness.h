#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "runtime/abi/element_type.h"
#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"
#include "tests/catch.h"

namespace hlod::test {

template <class T>
constexpr auto kType = static_cast<uint32_t>(sizeof(T) == 4 ? ElementType::f32 : ElementType::f64);

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }
  int64_t among(std::initializer_list<int64_t> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  bool one_in(int n) { return engine_() % n == 0; }

  template <class T>
  std::vector<T> values(int64_t count) {
    std::vector<T> result(count);
    for (T& value : result) value = static_cast<T>(static_cast<int32_t>(engine_()) * 0x1p-31);
    return result;
  }

  /// Plants a NaN and both infinities.
  template <class T>
  void spoil(std::vector<T>& values) {
    for (const T special : {NAN, INFINITY, -INFINITY}) values[engine_() % values.size()] = special;
  }

 private:
  std::mt19937 engine_;
};

/// A copy of an array with an unmapped page against one end. Sanitizers miss masked vector
/// accesses.
template <class T>
class Fenced {
 public:
  Fenced(const std::vector<T>& values, bool at_end) {
    const size_t page = getpagesize();
    const size_t bytes = values.size() * sizeof(T);
    const size_t usable = (bytes + page - 1) / page * page;
    size_ = usable + 2 * page;
    map_ = static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(map_ + page, usable, PROT_READ | PROT_WRITE) == 0);
    data_ = static_cast<T*>(
        std::memcpy(map_ + page + (at_end ? usable - bytes : 0), values.data(), bytes));
  }
  ~Fenced() { munmap(map_, size_); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  T* data() const { return data_; }

 private:
  char* map_;
  size_t size_;
  T* data_;
};

/// One element of a reference result.
struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }

  template <class T>
  bool matches(T actual) const {
    if (std::isnan(value)) return std::isnan(actual);
    if (std::isinf(value)) return actual == value;
    return std::abs(actual - value) <= 16 * std::numeric_limits<T>::epsilon() * magnitude;
  }
};

using MakeKernel = std::function<std::unique_ptr<Kernel>(Isa, int threads)>;

/// Checks a kernel on every instruction set of the host: against the reference when run whole, and
/// for the same bits when cut for several threads and run in random ranges, last first.
template <class T>
void check_kernel(const MakeKernel& make, const std::vector<T>& left, const std::vector<T>& right,
                  const std::vector<Sum>& expected, Random& random) {
  const auto run = [&](Isa isa, int threads) {
    const bool at_end = threads != 2;
    std::vector<T> result(expected.size(), T{12345});
    const Fenced<T> a(left, at_end), b(right, at_end), c(result, at_end);
    void* const buffers[] = {a.data(), b.data(), c.data()};
    const auto kernel = make(isa, threads);
    for (int64_t end = kernel->units(); end > 0;) {
      const int64_t most = random.one_in(2) ? 1 : end;
      const int64_t begin = threads == 1 ? 0 : end - random.between(1, most);
      kernel->run(buffers, begin, end);
      end = begin;
    }
    std::copy_n(c.data(), result.size(), result.data());
    return result;
  };
  const auto same_bits = [](T a, T b) {
    return std::memcmp(&a, &b, sizeof a) == 0 || (std::isnan(a) && std::isnan(b));
  };

  for (const Isa isa : {Isa::portable, Isa::avx2, Isa::avx512}) {
    if (isa > host_isa()) break;
    CAPTURE(name(isa));
    const std::vector<T> whole = run(isa, 1);
    size_t correct = 0;
    while (correct < whole.size() && expected[correct].matches(whole[correct])) ++correct;
    REQUIRE(correct == whole.size());
    for (const int threads : {2, 13}) {
      CAPTURE(threads);
      REQUIRE(std::ranges::equal(run(isa, threads), whole, same_bits));
    }
  }
}

}  // namespace hlod::test
