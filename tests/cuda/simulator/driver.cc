// Devices, modules and launches.

#include <cstring>
#include <filesystem>
#include <memory>

#include "support/environment.h"
#include "support/error.h"
#include "tests/cuda/simulator/machine.h"
#include "tests/cuda/simulator/ptx.h"

namespace hlod::simulator {
namespace {

// These are the limits of compute capability 8.0, without any that a kernel must opt in to.
constexpr unsigned kMostBlocks = INT32_MAX, kMostThreads = 1024;
constexpr size_t kMostSharedBytes = 48 << 10, kMostParameterBytes = 4096;
constexpr size_t kBytesPerInstruction = 16;

struct Module {
  std::shared_ptr<const Kernel> kernel;
  Gpu& gpu = current_gpu();

  size_t bytes() const { return kernel->code.size() * kBytesPerInstruction; }
};

int architecture() { return static_cast<int>(setting("HLOD_SIMULATED_ARCHITECTURE", 90)); }

Status answer(auto* place, auto value) {
  *place = value;
  return kSuccess;
}

Kernel parse_within_limits(const char* ptx) try {
  Kernel kernel = parse(ptx);
  if (kernel.architecture > architecture()) refuse("the PTX is for a later GPU");
  if (kernel.shared_bytes > kMostSharedBytes) refuse("the kernel takes too much shared memory");
  if (kernel.parameters * sizeof(uint64_t) > kMostParameterBytes) {
    refuse("the kernel has too many parameters");
  }
  return kernel;
} catch (const Error& error) {
  throw Refusal(kInvalidPtx, error.what());
}

}  // namespace

extern "C" {

Status cuInit(unsigned) { return setting("HLOD_SIMULATED_GPUS", 1) > 0 ? kSuccess : kNoDevice; }
Status cuDriverGetVersion(int* version) {
  return answer(version, setting("HLOD_SIMULATED_DRIVER", 13'000));
}
Status cuDeviceGetCount(int* count) { return answer(count, setting("HLOD_SIMULATED_GPUS", 1)); }
Status cuDeviceGet(int* device, int number) { return answer(device, number); }
Status cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  return answer(uuid, Uuid{{static_cast<char>(device)}});
}

Status cuDeviceGetName(char* name, int room, int) {
  std::strncpy(name, "simulated", room);
  return kSuccess;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  return answer(value, attribute == kMajorVersion ? architecture() / 10 : architecture() % 10);
}

Status cuModuleLoadData(Handle* module, const void* image) {
  if (std::memcmp(image, "\177ELF", 4) == 0) return kNoBinary;
  return call([&] {
    Module loaded{std::make_shared<Kernel>(parse_within_limits(static_cast<const char*>(image)))};
    reserve(loaded.bytes());
    *module = new Module(std::move(loaded));
  });
}

Status cuModuleGetFunction(Handle* function, Handle module, const char*) {
  return answer(function, module);
}

Status cuModuleUnload(Handle module) {
  return call([&] {
    const std::unique_ptr<Module> own(static_cast<Module*>(module));
    own->gpu.used_bytes -= own->bytes();
  });
}

Status cuLaunchKernel(Handle function, unsigned blocks, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, Handle stream, void** arguments, void**) {
  return call([&] {
    const Module& module = *static_cast<const Module*>(function);
    if (&module.gpu != &current_gpu()) throw Refusal(kInvalidHandle, "it is another GPU's kernel");
    if (blocks == 0 || blocks > kMostBlocks || threads % 32 != 0 ||
        threads > std::min<unsigned>(module.kernel->most_threads, kMostThreads)) {
      refuse("a launch cannot have {} blocks of {} threads", blocks, threads);
    }
    std::vector<uint64_t> words;
    for (void* word : std::span(arguments, module.kernel->parameters))
      words.push_back(*static_cast<uint64_t*>(word));
    Stream::of(stream).submit("launch", [=, code = std::weak_ptr(module.kernel)] {
      if (std::filesystem::exists(environment_variable("HLOD_SIMULATED_FAULT"))) {
        refuse("a simulated fault");
      }
      if (code.expired()) refuse("a kernel was unloaded before it ran");
      launch(*code.lock(), blocks, threads, words);
    });
  });
}

}  // extern "C"

}  // namespace hlod::simulator
