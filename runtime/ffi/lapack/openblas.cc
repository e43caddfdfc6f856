#include "runtime/ffi/lapack/openblas.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "support/error.h"

namespace hlod::lapack {
namespace {

std::atomic<int (*)()> get_threads;
std::atomic<void (*)(int)> set_threads;

std::mutex limits_mutex;
int limits = 0;
int threads_without_limits = 0;

[[gnu::constructor]] void hold_limits_across_forks() {
  const auto unlock = [] { limits_mutex.unlock(); };
  pthread_atfork([] { limits_mutex.lock(); }, unlock, unlock);
}

}  // namespace

/// The library is never unloaded, since it starts threads.
void* find_function(const std::string& name) {
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  void* function = library ? dlsym(library, (name + "_").c_str()) : nullptr;
  if (!function) {
    fail(Fault::environment,
         "the executable calls LAPACK's {}, which needs OpenBLAS (the package libopenblas0 on "
         "Debian and Ubuntu): {}",
         name, dlerror());
  }
  get_threads = reinterpret_cast<int (*)()>(dlsym(library, "openblas_get_num_threads"));
  set_threads = reinterpret_cast<void (*)(int)>(dlsym(library, "openblas_set_num_threads"));
  return function;
}

ThreadLimit::ThreadLimit(int threads) : is_counted_(threads > 0 && set_threads) {
  if (!is_counted_) return;
  const std::lock_guard lock(limits_mutex);
  if (limits++ == 0) threads_without_limits = (*get_threads)();
  if (threads < (*get_threads)()) (*set_threads)(threads);
}

ThreadLimit::~ThreadLimit() {
  if (!is_counted_) return;
  const std::lock_guard lock(limits_mutex);
  if (--limits == 0 && (*get_threads)() != threads_without_limits) {
    (*set_threads)(threads_without_limits);
  }
}

}  // namespace hlod::lapack
