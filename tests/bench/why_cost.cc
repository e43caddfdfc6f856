// What explaining a miss adds to a compile. Each module after the first is explained by the one
// before it.
//
//   why_cost LEVEL MODULE MODULE...

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "cache/nearest.h"
#include "compiler/explain/miss.h"
#include "support/files.h"

namespace hlod {
namespace {

template <class Work>
double least_microseconds(int runs, Work work) {
  double least = 1e18;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    least = std::min(least, took.count());
  }
  return least;
}

void measure(const compiler::Options& options, const char* path, std::string& nearest_entry) {
  const std::string module = read_file(path);
  const compiler::Compilation compilation(module, options);
  why::Fingerprint fingerprint;
  v1::Recompile recompile;
  const double noting =
      least_microseconds(5, [&] { fingerprint = why::fingerprint_of(compilation); });
  const double explaining =
      least_microseconds(5, [&] { recompile = why::explain_miss(fingerprint, nearest_entry); });
  if (!nearest_entry.empty()) {
    const double compiling =
        least_microseconds(3, [&] { compiler::Compilation(module, options).finish(); });
    fmt::print(
        "{}: compile {:.0f} us, note {:.0f} us and {} bytes, explanation {:.0f} us, share {:.1f} "
        "%\n  {}\n",
        path, compiling, noting, fingerprint.note.size(), explaining,
        100 * (noting + explaining) / compiling, recompile.reason());
  }
  nearest_entry =
      why::subject_from({.name = fingerprint.name, .note = fingerprint.note}).SerializeAsString();
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) try {
  hlod::compiler::warm_up();
  std::string nearest_entry;
  for (int i = 2; i < argc; ++i)
    hlod::measure({hlod::parse_level(argv[1])}, argv[i], nearest_entry);
} catch (const std::exception& error) {
  fmt::print(stderr, "why_cost: {}\n", error.what());
  return 1;
}
