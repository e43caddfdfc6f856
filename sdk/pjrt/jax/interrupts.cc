#include "sdk/pjrt/jax/interrupts.h"

#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

namespace hlod::pjrt {
namespace {

// The main thread's compiles are numbered from 1.
std::atomic<int64_t> main_compiles = 0;
std::atomic<int64_t> current_compile = 0;  ///< It is 0 while the main thread waits for none.
std::atomic<int64_t> last_abandoned = 0;
std::atomic<pid_t> main_thread = 0;
std::atomic<int> other_threads_compiling = 0;

struct sigaction python_handler;
std::atomic<bool> is_handler_replaced = false;

void restore_handler() {
  ::sigaction(SIGINT, &python_handler, nullptr);
  is_handler_replaced = false;
}

void abandon_current_compile() {
  if (const int64_t compile = current_compile) last_abandoned = compile;
}

/// Passes the signal on to Python's handler, which gets it as soon as this returns.
void on_sigint(int) {
  restore_handler();
  ::raise(SIGINT);
  abandon_current_compile();
}

void replace_handler() {
  if (is_handler_replaced.exchange(true)) return;
  struct sigaction ours{};
  ours.sa_handler = on_sigint;
  ours.sa_flags = SA_ONSTACK;
  ::sigaction(SIGINT, nullptr, &python_handler);
  ::sigaction(SIGINT, &ours, nullptr);
}

}  // namespace

std::function<bool()> watch_for_interrupt() {
  return [compile = current_compile.load()] {
    const bool may_be_anothers = main_thread != ::gettid() && other_threads_compiling > 0;
    return compile > 0 && compile <= last_abandoned && !may_be_anothers;
  };
}

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_compile_begins(bool on_main_thread,
                                                                        bool sigint_raises) {
  if (!on_main_thread) {
    ++other_threads_compiling;
    return;
  }
  main_thread = ::gettid();
  current_compile = ++main_compiles;
  if (sigint_raises) replace_handler();
}

/// With `has_raised`, jaxlib may have stopped waiting by itself, while the compile goes on.
extern "C" [[gnu::visibility("default")]] void hlod_pjrt_compile_ends(bool on_main_thread,
                                                                      bool has_raised) {
  if (!on_main_thread) {
    --other_threads_compiling;
    return;
  }
  if (is_handler_replaced) restore_handler();
  if (has_raised) abandon_current_compile();
  current_compile = 0;
}

}  // namespace hlod::pjrt
