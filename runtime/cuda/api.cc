#include "runtime/cuda/api.h"

#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "support/environment.h"
#include "support/error.h"

namespace hlod::cuda::api {
namespace {

using Files = std::vector<std::string>;

struct Library {
  const char* variable;             ///< It names the file, or is "none".
  std::string_view wheel;           ///< Its folder under site-packages/nvidia, until CUDA 13.
  std::string_view for_13, for_12;  ///< Its file's name in those releases of CUDA.
};

/// Returns the simulator's file if HLOD_CUDA_SIMULATE is one of `choices`.
Files simulator_if(std::initializer_list<std::string_view> choices) {
  if (std::ranges::count(choices, environment_variable("HLOD_CUDA_SIMULATE")) == 0) return {};
#ifdef HLOD_CUDA_SIMULATOR
  return {HLOD_CUDA_SIMULATOR};
#else
  fail(Fault::environment,
       "HLOD_CUDA_SIMULATE is set, but only a build with tests has a simulator");
#endif
}

/// Returns the folders of Python's packages from which this process has loaded some code.
Files site_folders() {
  Files folders;
  std::ifstream maps("/proc/self/maps");
  constexpr std::string_view kEnding = "-packages/";
  for (std::string line; std::getline(maps, line);) {
    const size_t start = line.find('/'), end = line.rfind(kEnding);
    if (end == line.npos) continue;
    const std::string folder = line.substr(start, end + kEnding.size() - start);
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

/// Returns where to look, in order. The wheels come first, since a framework in this process uses
/// those too. A library for CUDA 13 loads on an older driver, but then fails.
Files files_of(const Library& library) {
  const std::string chosen = environment_variable(library.variable);
  if (!chosen.empty()) return chosen == "none" ? Files() : Files{chosen};
  if (Files simulator = simulator_if({"1"}); !simulator.empty()) return simulator;

  Files folders;
  for (const std::string& site : site_folders()) {
    folders.push_back(site + "nvidia/cu13/lib/");
    folders.push_back(fmt::format("{}nvidia/{}/lib/", site, library.wheel));
  }
  folders.emplace_back();  // The loader's own path.
  if (const std::string home = environment_variable("CUDA_HOME"); !home.empty()) {
    folders.push_back(home + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");

  int version = 0;
  check(driver().cuDriverGetVersion(&version), "ask the driver's version");
  Files files;
  for (const std::string& folder : folders) {
    if (version >= 13'000) files.push_back(folder + std::string(library.for_13));
    files.push_back(folder + std::string(library.for_12));
  }
  return files;
}

/// Opens the first of `files` that is there. It stays loaded.
void* open_library(const Files& files, std::string_view what, std::string_view remedy) {
  std::string reason = "it is turned off";
  for (const std::string& file : files) {
    if (void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    reason = ::dlerror();
  }
  fail(Fault::environment, "cannot load {} ({}); {}", what, reason, remedy);
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  if (!function) fail(Fault::environment, "CUDA has no {}; hlod needs release 12.1 or later", name);
}

template <class Table>
const Table* load_if_there(const Library& where, void (*fill)(void* library, Table& table)) try {
  Table table{};
  fill(open_library(files_of(where), "", ""), table);
  return new Table(table);
} catch (const Error&) {
  return nullptr;
}

}  // namespace

#define HLOD_FIND(name, ...) find(library, #name, table.name);

const Driver& driver() {
  static const Driver loaded = [] {
    const Files simulator = simulator_if({"1", "driver"});
    void* library =
        open_library(simulator.empty() ? Files{"libcuda.so.1"} : simulator, "NVIDIA's driver",
                     "a cuda target runs only on a machine with a GPU and its driver");
    Driver table{};
    HLOD_DRIVER_FUNCTIONS(HLOD_FIND)
    return table;
  }();
  return loaded;
}

const Blas& blas() {
  static const Blas loaded = [] {
    void* library = open_library(
        files_of({"HLOD_CUBLASLT", "cublas", "libcublasLt.so.13", "libcublasLt.so.12"}),
        "cuBLASLt, which matrix products need",
        "install it for the release of CUDA that the driver supports, or set HLOD_CUBLASLT to "
        "the file");
    Blas table{};
    HLOD_BLAS_FUNCTIONS(HLOD_FIND)
    return table;
  }();
  return loaded;
}

const Fft* fft() {
  static const Fft* const loaded =
      load_if_there<Fft>({"HLOD_CUFFT", "cufft", "libcufft.so.12", "libcufft.so.11"},
                         [](void* library, Fft& table) { HLOD_FFT_FUNCTIONS(HLOD_FIND) });
  return loaded;
}

const Dnn* dnn() {
  static const Dnn* const loaded =
      load_if_there<Dnn>({"HLOD_CUDNN", "cudnn", "libcudnn.so.9", "libcudnn.so.9"},
                         [](void* library, Dnn& table) { HLOD_DNN_FUNCTIONS(HLOD_FIND) });
  return loaded;
}

const Nccl* nccl() {
  static const Nccl* const loaded =
      load_if_there<Nccl>({"HLOD_NCCL", "nccl", "libnccl.so.2", "libnccl.so.2"},
                          [](void* library, Nccl& table) { HLOD_NCCL_FUNCTIONS(HLOD_FIND) });
  return loaded;
}

void check(Status status, const char* doing) {
  if (status == kSuccess) return;
  const char* text = nullptr;
  driver().cuGetErrorString(status, &text);
  // The plugin knows a want of memory by these first words.
  fail(Fault::environment, "{}could not {}: {} (CUDA error {})",
       status == kOutOfMemory ? "out of memory: " : "", doing, text ? text : "unknown", status);
}

}  // namespace hlod::cuda::api
