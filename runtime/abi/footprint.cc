#include "runtime/abi/footprint.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>

#include "support/error.h"
#include "support/memory_limit.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr size_t kMostNamed = 4;

double read_limit() {
  struct sysinfo machine{};
  ::sysinfo(&machine);
  rlimit addresses{};
  ::getrlimit(RLIMIT_AS, &addresses);
  return std::min<double>(memory_limit() + machine.totalswap * machine.mem_unit,
                          addresses.rlim_cur);
}

}  // namespace

Footprint::Footprint(std::span<const ArrayType> results, int64_t scratch_bytes,
                     std::span<const ArrayType> large_scratch)
    : bytes_(scratch_bytes), scratch_bytes_(scratch_bytes) {
  for (const ArrayType& type : results) bytes_ += type.bytes();
  if (bytes_ < kLargeBuffer) return;
  for (size_t i = 0; i < results.size(); ++i) largest_.push_back({results[i], static_cast<int>(i)});
  for (const ArrayType& type : large_scratch) largest_.push_back({type});
  std::ranges::stable_sort(largest_, std::greater(),
                           [](const Buffer& buffer) { return buffer.type.bytes(); });
  largest_.resize(std::min(largest_.size(), kMostNamed));
}

void Footprint::check_limit(int replicas) const {
  // Reading the limit takes several files, so that is done again only before a refusal.
  static std::atomic<double> limit = 0;
  const double needed = bytes_ * replicas;
  if (needed <= limit || needed <= (limit = read_limit())) return;

  std::string message = fmt::format(
      "out of memory: a run needs {}{} ({} for results, {} for scratch), and this process can "
      "have {}",
      size_text(needed), replicas > 1 ? fmt::format(" for its {} replicas", replicas) : "",
      size_text((bytes_ - scratch_bytes_) * replicas),
      size_text(static_cast<double>(scratch_bytes_) * replicas), size_text(limit));
  if (!largest_.empty()) message += ". The largest buffers:";
  for (const auto& [type, result] : largest_) {
    message += fmt::format("\n  {:>10}  {}, {}", size_text(type.bytes()), to_string(type),
                           result < 0 ? "scratch" : fmt::format("result {}", result));
  }
  refuse("{}\n`hloc inspect` of the module shows the source lines that make them.", message);
}

}  // namespace hlod
