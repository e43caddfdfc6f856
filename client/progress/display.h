// Shows the progress of a compile on standard error.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "proto/service.pb.h"

namespace hlod::client {

/// Formats a duration, such as "4.2 s", "3:07" or "1:02:45".
std::string duration_text(double seconds);

/// Reads HLOD_PROGRESS.
bool wants_progress();

/// Prints a line on standard error, in place of any live line of progress.
void print_notice(std::string_view line);

/// Shows a job's label, phase, fraction and elapsed time on standard error, unless HLOD_PROGRESS
/// is 0. A terminal gets one live line with a bar, which is erased at the end. Anything else gets a
/// plain line for each phase, and one every ten seconds. A short job is not shown, and costs
/// nothing. For one thread at a time.
///
///   ProgressDisplay display;
///   options.on_progress = display.listener();
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(ProgressDisplay&&) = delete;
  ~ProgressDisplay() { erase(); }

  void show(const v1::Job& job);

  /// Erases the live line until the next `show`, to make room for other output.
  static void erase();

  /// Returns a callback for CompileOptions::on_progress, which is empty if HLOD_PROGRESS is 0.
  std::function<void(const v1::Job&)> listener();

 private:
  static void show_live(const v1::Job& job);
  void show_plain(const v1::Job& job);

  std::string last_phase_;
  double last_line_seconds_ = 0;
};

}  // namespace hlod::client
