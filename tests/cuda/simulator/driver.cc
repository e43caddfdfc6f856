// HLOD_SIMULATED_GPUS, _ARCHITECTURE and _BYTES say what the machine has. HLOD_SIMULATOR_LOG names
// a file that gets a line for each piece of work.

#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <optional>

#include "support/environment.h"
#include "support/error.h"
#include "tests/cuda/simulator/ptx.h"
#include "tests/cuda/simulator/stream.h"

namespace hlod::simulator {
namespace {

constexpr Status kInvalidValue = 1, kInvalidContext = 201, kNoBinary = 209, kInvalidPtx = 218,
                 kLaunchFailed = 719, kNotWhileCapturing = 900;

using Graph = std::vector<std::function<void()>>;

int64_t setting(const char* variable, int64_t otherwise) {
  const std::string text = environment_variable(variable);
  return text.empty() ? otherwise : std::stoll(text);
}

/// The runtime's Turn guards it.
struct State {
  const int64_t architecture = setting("HLOD_SIMULATED_ARCHITECTURE", 90);
  const size_t total_bytes = setting("HLOD_SIMULATED_BYTES", int64_t{4} << 30);
  size_t used_bytes = 0;
  std::map<uint64_t, std::span<std::byte>> allocations;
  std::optional<Graph> capture;
  std::string last_error;
  std::ofstream log{environment_variable("HLOD_SIMULATOR_LOG"), std::ios::app};
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local int contexts = 0;

Status attempt(Status on_failure, const std::function<void()>& work) try {
  if (contexts == 0) return kInvalidContext;
  work();
  return kSuccess;
} catch (const std::exception& error) {
  state().last_error = error.what();
  return on_failure;
}

/// For what a real driver cannot capture.
Status at_once(std::string_view what, const std::function<void()>& work) {
  return state().capture ? kNotWhileCapturing : submit(what, work);
}

Status answer(auto* place, auto value) {
  *place = value;
  return kSuccess;
}

template <class T>
Status destroy(Handle object) {
  delete static_cast<T*>(object);
  return kSuccess;
}

}  // namespace

std::span<std::byte> allocation_at(uint64_t address) {
  const auto after = state().allocations.upper_bound(address);
  return after == state().allocations.begin() ? std::span<std::byte>() : std::prev(after)->second;
}

std::byte* device_bytes(uint64_t address, size_t bytes) {
  const std::span<std::byte> memory = allocation_at(address);
  const uint64_t at = address - reinterpret_cast<uint64_t>(memory.data());
  if (at >= memory.size() || bytes > memory.size() - at)
    refuse("{} bytes are not the GPU's", bytes);
  return &memory[at];
}

Status submit(std::string_view what, std::function<void()> work) {
  if (state().capture)
    return attempt(kInvalidValue, [&] { state().capture->push_back(std::move(work)); });
  state().log << what << std::endl;
  return attempt(kLaunchFailed, work);
}

extern "C" {

Status cuInit(unsigned) { return setting("HLOD_SIMULATED_GPUS", 1) > 0 ? kSuccess : kNoDevice; }
Status cuGetErrorString(Status, const char** text) {
  return answer(text, state().last_error.c_str());
}
Status cuDeviceGetCount(int* count) { return answer(count, setting("HLOD_SIMULATED_GPUS", 1)); }
Status cuDeviceGet(int* device, int number) { return answer(device, number); }

Status cuDeviceGetName(char* name, int room, int) {
  std::strncpy(name, "simulated", room);
  return kSuccess;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  return answer(value,
                attribute == kMajorVersion ? state().architecture / 10 : state().architecture % 10);
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  state().log << "open " << device << std::endl;
  return answer(context, &state());
}

Status cuCtxPushCurrent_v2(Handle) { return answer(&contexts, contexts + 1); }
Status cuCtxPopCurrent_v2(Handle*) { return answer(&contexts, contexts - 1); }
Status cuStreamCreate(Handle* stream, unsigned) { return answer(stream, &state()); }
Status cuStreamSynchronize(Handle) {
  return at_once("wait", [] {});
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  *free = state().total_bytes - state().used_bytes;
  return answer(total, state().total_bytes);
}

Status cuMemAlloc_v2(Pointer* memory, size_t bytes) {
  if (bytes > state().total_bytes - state().used_bytes) return kOutOfMemory;
  return at_once("allocate", [&] {
    auto* start = static_cast<std::byte*>(std::memset(std::aligned_alloc(256, bytes), 0x7f, bytes));
    *memory = reinterpret_cast<Pointer>(start);
    state().allocations[*memory] = {start, bytes};
    state().used_bytes += bytes;
  });
}

Status cuMemFree_v2(Pointer memory) {
  return at_once("free", [&] {
    state().used_bytes -= state().allocations.at(memory).size();
    std::free(state().allocations.extract(memory).mapped().data());
  });
}

Status cuMemcpyHtoDAsync_v2(Pointer to, const void* from, size_t bytes, Handle) {
  return at_once("upload", [&] { std::memcpy(device_bytes(to, bytes), from, bytes); });
}

Status cuMemcpyDtoHAsync_v2(void* to, Pointer from, size_t bytes, Handle) {
  return at_once("download", [&] { std::memcpy(to, device_bytes(from, bytes), bytes); });
}

Status cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, size_t bytes, Handle) {
  return submit("copy",
                [=] { std::memcpy(device_bytes(to, bytes), device_bytes(from, bytes), bytes); });
}

Status cuModuleLoadData(Handle* module, const void* image) {
  if (std::memcmp(image, "\177ELF", 4) == 0) return kNoBinary;
  return attempt(kInvalidPtx, [&] {
    Kernel kernel = parse(static_cast<const char*>(image));
    if (kernel.architecture > state().architecture) refuse("the PTX is for a later GPU");
    if (kernel.shared_bytes > 48 << 10) refuse("the kernel takes too much shared memory");
    *module = new Kernel(std::move(kernel));
  });
}

Status cuModuleGetFunction(Handle* function, Handle module, const char*) {
  return answer(function, module);
}
Status cuModuleUnload(Handle module) { return destroy<Kernel>(module); }

Status cuLaunchKernel(Handle function, unsigned blocks, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, Handle, void** arguments, void**) {
  const auto* kernel = static_cast<const Kernel*>(function);
  if (blocks == 0 || threads > std::min(kernel->most_threads, 1024) || threads % 32 != 0)
    return kInvalidValue;
  std::vector<uint64_t> words;
  for (void* word : std::span(arguments, kernel->parameters))
    words.push_back(*static_cast<uint64_t*>(word));
  return submit("launch", [=] { launch(*kernel, blocks, threads, words); });
}

Status cuStreamBeginCapture_v2(Handle, int) {
  return at_once("capture", [] { state().capture.emplace(); });
}

Status cuStreamEndCapture(Handle, Handle* graph) {
  return attempt(kInvalidValue,
                 [&] { *graph = new Graph(std::exchange(state().capture, {}).value()); });
}

Status cuGraphInstantiateWithFlags(Handle* ready, Handle graph, unsigned long long) {
  return answer(ready, new Graph(*static_cast<Graph*>(graph)));
}

Status cuGraphLaunch(Handle ready, Handle) {
  return at_once("graph", [&] {
    for (const auto& work : *static_cast<Graph*>(ready)) work();
  });
}

Status cuGraphDestroy(Handle graph) { return destroy<Graph>(graph); }
Status cuGraphExecDestroy(Handle ready) { return destroy<Graph>(ready); }

}  // extern "C"

}  // namespace hlod::simulator
