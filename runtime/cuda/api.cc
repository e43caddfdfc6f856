#include "runtime/cuda/api.h"

#include <dlfcn.h>

#include <string>
#include <vector>

#include "support/environment.h"
#include "support/error.h"

namespace hlod::cuda::api {
namespace {

/// Opens the first of `files` that is there. It stays loaded.
void* open_library(std::vector<std::string> files, std::string_view what, std::string_view remedy) {
  if (environment_variable("HLOD_CUDA_SIMULATE") == "1") {
#ifdef HLOD_CUDA_SIMULATOR
    files = {HLOD_CUDA_SIMULATOR};
    remedy = "HLOD_CUDA_SIMULATE is set, and `make` builds the simulator";
#else
    fail(Fault::environment,
         "HLOD_CUDA_SIMULATE is set, but only a build with tests has a simulator");
#endif
  }
  std::string reason;
  for (const std::string& file : files) {
    if (void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    if (reason.empty()) reason = ::dlerror();
  }
  fail(Fault::environment, "cannot load {} ({}); {}", what, reason, remedy);
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  if (!function) fail(Fault::environment, "CUDA has no {}; hlod needs release 12.1 or later", name);
}

std::vector<std::string> blas_files() {
  if (const std::string chosen = environment_variable("HLOD_CUBLASLT"); !chosen.empty())
    return {chosen};
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"}, files;
  if (const std::string home = environment_variable("CUDA_HOME"); !home.empty()) {
    folders.insert(folders.begin() + 1, home + "/lib64/");
  }
  for (const std::string& folder : folders) {
    files.insert(files.end(), {folder + "libcublasLt.so.13", folder + "libcublasLt.so.12"});
  }
  return files;
}

}  // namespace

#define HLOD_FIND(name, ...) find(library, #name, table.name);

const Driver& driver() {
  static const Driver loaded = [] {
    void* library = open_library({"libcuda.so.1"}, "NVIDIA's driver",
                                 "a cuda target runs only on a machine with a GPU and its driver");
    Driver table{};
    HLOD_DRIVER_FUNCTIONS(HLOD_FIND)
    return table;
  }();
  return loaded;
}

const Blas& blas() {
  static const Blas loaded = [] {
    void* library = open_library(blas_files(), "cuBLASLt, which matrix products need",
                                 "install CUDA's libraries, or set HLOD_CUBLASLT to the file");
    Blas table{};
    HLOD_BLAS_FUNCTIONS(HLOD_FIND)
    return table;
  }();
  return loaded;
}

void check(Status status, const char* doing) {
  if (status == kSuccess) return;
  const char* text = nullptr;
  driver().cuGetErrorString(status, &text);
  fail(Fault::environment, "could not {}: {} (CUDA error {})", doing, text ? text : "unknown",
       status);
}

}  // namespace hlod::cuda::api
