#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace hlod {

struct WorkerProgress {
  std::string phase;
  double fraction = 0;
};

/// How far a worker is, in a page that it shares with the daemon. Setting it takes no system call,
/// and it can still be read after a crash.
class ProgressPage {
 public:
  /// Where a worker finds the file.
  static constexpr int kWorkerDescriptor = 4;

  static Descriptor make_file();
  explicit ProgressPage(const Descriptor& file);

  /// For one thread at a time, of either process.
  void set(std::string_view phase, double fraction);
  WorkerProgress read() const;

 private:
  struct Page;

  std::unique_ptr<Page, void (*)(Page*)> page_;
};

}  // namespace hlod
