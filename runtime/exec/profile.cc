#include "runtime/exec/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <numeric>

namespace hlod {
namespace {

constexpr double kSmallestShown = 0.005;

/// Nanoseconds by kernel, summed over threads.
class Profile {
 public:
  explicit Profile(size_t kernels) : times_(kernels) {}

  ~Profile() {
    const double total = std::accumulate(times_.begin(), times_.end(), 0.0);
    std::vector<size_t> order(times_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater{}, [&](size_t kernel) { return times_[kernel].load(); });
    for (const size_t kernel : order) {
      const auto time = static_cast<double>(times_[kernel]);
      if (time <= kSmallestShown * total) break;
      std::fputs(fmt::format("hlod: kernel {:<5} {:5.1f}% {:10.3f} ms\n", kernel,
                             100 * time / total, time / 1e6)
                     .c_str(),
                 stderr);
    }
  }

  void add(size_t kernel, std::chrono::nanoseconds time) { times_[kernel] += time.count(); }

 private:
  std::vector<std::atomic<int64_t>> times_;
};

class Timed final : public Kernel {
 public:
  Timed(std::unique_ptr<Kernel> kernel, size_t number, std::shared_ptr<Profile> profile)
      : kernel_(std::move(kernel)), number_(number), profile_(std::move(profile)) {
    units_ = kernel_->units();
    cycles_ = kernel_->cycles();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    const auto start = std::chrono::steady_clock::now();
    kernel_->run(buffers, begin, end);
    profile_->add(number_, std::chrono::steady_clock::now() - start);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  size_t number_;
  std::shared_ptr<Profile> profile_;
};

}  // namespace

void profile_if_asked(std::vector<std::unique_ptr<Kernel>>& kernels) {
  const char* const setting = std::getenv("HLOD_PROFILE");
  if (!setting || std::string_view(setting) != "1") return;
  const auto profile = std::make_shared<Profile>(kernels.size());
  for (size_t number = 0; number < kernels.size(); ++number) {
    kernels[number] = std::make_unique<Timed>(std::move(kernels[number]), number, profile);
  }
}

}  // namespace hlod
