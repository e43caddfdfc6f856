// Lends a run the threads of the OpenMP runtime that a framework has loaded. They spin for
// milliseconds after each of its ops, and would otherwise take the processors from hlod's own pool.
#include "sdk/python/native.h"

// Python.h must come first.
#include <dlfcn.h>
#include <pthread.h>

/// This is GCC's entry point for `#pragma omp parallel`. LLVM's and Intel's runtimes have it too.
static void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
static int (*thread_number)(void);
static bool is_decided;

typedef struct {
  void (*work)(void* task, int32_t thread);
  void* task;
} Region;

static void enter_region(void* data) {
  const Region* region = data;
  region->work(region->task, thread_number());
}

static void lend(void (*work)(void* task, int32_t thread), void* task, int32_t count) {
  parallel(enter_region, &(Region){work, task}, (unsigned)count, 0);
}

static bool is_forked;
static void note_fork(void) { is_forked = true; }

/// In a forked child, GCC's runtime would wait for ever for the threads of the parent.
__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

hlod_lender* openmp_lender(void) {
  if (!is_decided) {
    // PyTorch loads its runtime into the global scope, where one that is preloaded comes first.
    *(void**)&parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    *(void**)&thread_number = dlsym(RTLD_DEFAULT, "omp_get_thread_num");
    is_decided = true;
  }
  return parallel && thread_number && !is_forked ? lend : NULL;
}
