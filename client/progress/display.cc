#include "client/progress/display.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "support/environment.h"
#include "support/text.h"

namespace hlod::client {
namespace {

constexpr double kLiveAfterSeconds = 0.25;
constexpr double kPlainAfterSeconds = 1;
constexpr double kPlainEverySeconds = 10;
constexpr size_t kBarWidth = 24;
constexpr std::string_view kEraseLine = "\r\x1b[K";

/// All displays share one terminal, so this is global.
std::atomic<bool> line_is_live;

bool is_terminal() { return ::isatty(STDERR_FILENO) && environment_variable("TERM") != "dumb"; }

size_t terminal_width() {
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// Ignores errors, because failing to show progress must not fail a compile.
void emit(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

double fraction_of(const v1::Job& job) {
  return job.fraction() > 0 ? std::min(job.fraction(), 1.0) : 0;
}

std::string bar(double fraction) {
  const std::string done(static_cast<size_t>(fraction * kBarWidth), '#');
  return fmt::format("[{:-<{}}]", done, kBarWidth);
}

/// Keeps the end of `text`, since that is where a path has its file name. Counting bytes is safe,
/// because no character takes more columns than bytes.
std::string last_bytes(std::string text, size_t most) {
  const auto is_inside_character = [](char byte) { return (byte & 0xC0) == 0x80; };
  if (text.size() > most) text.erase(0, text.size() - most);
  return {std::ranges::find_if_not(text, is_inside_character), text.end()};
}

}  // namespace

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

bool wants_progress() { return switch_from_environment("HLOD_PROGRESS", true); }

void print_notice(std::string_view line) {
  ProgressDisplay::erase();
  emit(escape_controls(line, "\n\t") + (line.ends_with('\n') ? "" : "\n"));
}

void ProgressDisplay::show(const v1::Job& job) {
  if (job.elapsed_seconds() < kLiveAfterSeconds || !wants_progress()) return;
  is_terminal() ? show_live(job) : show_plain(job);
}

void ProgressDisplay::erase() {
  if (line_is_live.exchange(false)) emit(kEraseLine);
}

std::function<void(const v1::Job&)> ProgressDisplay::listener() {
  if (!wants_progress()) return {};
  return [this](const v1::Job& job) { show(job); };
}

void ProgressDisplay::show_live(const v1::Job& job) {
  const double fraction = fraction_of(job);
  const std::string line =
      fmt::format("{}{}{:<9} {} {:3.0f}% {:>7}", escape_controls(job.label()),
                  job.label().empty() ? "" : "  ", escape_controls(job.phase()), bar(fraction),
                  100 * fraction, duration_text(job.elapsed_seconds()));
  // A line that wraps could not be erased.
  emit(std::string(kEraseLine) + last_bytes(line, terminal_width() - 1));
  line_is_live = true;
}

void ProgressDisplay::show_plain(const v1::Job& job) {
  const double now = job.elapsed_seconds();
  if (now < kPlainAfterSeconds) return;
  if (job.phase() == last_phase_ && now < last_line_seconds_ + kPlainEverySeconds) return;
  last_phase_ = job.phase();
  last_line_seconds_ = now;
  emit(fmt::format("hlod: {}{}{}, {:.0f}%, {}\n", escape_controls(job.label()),
                   job.label().empty() ? "" : ": ", escape_controls(job.phase()),
                   100 * fraction_of(job), duration_text(now)));
}

}  // namespace hlod::client
