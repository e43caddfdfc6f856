// The shared memory through which a worker reports its progress to the daemon.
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

/// A page of shared memory that holds a worker's phase and the fraction done. Setting it needs no
/// system call, and the daemon can still read it after the worker has crashed.
class ProgressPage {
 public:
  /// The descriptor number under which a worker inherits the file.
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
