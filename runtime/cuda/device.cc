#include "runtime/cuda/device.h"

#include <pthread.h>

#include <atomic>
#include <optional>
#include <set>
#include <vector>

#include "support/environment.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace hlod::cuda {
namespace {

using api::check;
using api::driver;

std::atomic<bool> is_forked_child = false;
std::atomic<int> devices_per_rank = 1;
thread_local int device_of_thread = 0;

std::optional<int> number_in(const char* variable) {
  const std::string text = environment_variable(variable);
  if (text.empty()) return std::nullopt;
  const std::optional<int> number = parse_number<int>(text);
  if (!number || *number < 0) {
    fail(Fault::usage, "{} is '{}', which is no number of a GPU", variable, as_utf8(text));
  }
  return number;
}

int handle_of(int number) {
  int device = 0;
  check(driver().cuDeviceGet(&device, number), "find the GPU");
  return device;
}

/// This process's place among the ranks on its host. A launcher may run inside another, whose
/// variable is then the same for all ranks, so the innermost come first.
int local_rank() {
  for (const char* variable : {"LOCAL_RANK", "PJRT_LOCAL_PROCESS_RANK",
                               "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const std::optional<int> rank = number_in(variable)) return *rank;
  }
  return 0;
}

Gpu describe_gpu(int number) {
  const int device = handle_of(number);
  char name[256] = "";
  int major = 0, minor = 0;
  api::Uuid uuid{};
  check(driver().cuDeviceGetName(name, sizeof name, device), "ask the GPU's name");
  check(driver().cuDeviceGetUuid_v2(&uuid, device), "ask the GPU's name");
  check(driver().cuDeviceGetAttribute(&major, api::kMajorVersion, device), "ask the GPU's kind");
  check(driver().cuDeviceGetAttribute(&minor, api::kMinorVersion, device), "ask the GPU's kind");
  return {number, name, 10 * major + minor, uuid};
}

/// Returns all of the machine's, with that of device 0 first.
std::vector<Gpu> find_gpus() {
  const api::Status status = driver().cuInit(0);
  int count = 0;
  if (status != api::kNoDevice) {
    check(status, "start NVIDIA's driver");
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
  }
  if (count == 0)
    fail(Fault::environment, "NVIDIA's driver finds no GPU; see CUDA_VISIBLE_DEVICES");
  ::pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

  const std::optional<int> chosen = number_in("HLOD_CUDA_DEVICE");
  if (chosen >= count) {
    fail(Fault::usage, "HLOD_CUDA_DEVICE is {}, but the GPUs are 0 to {}", *chosen, count - 1);
  }
  const int first = chosen ? *chosen : local_rank() % count * devices_per_rank;
  std::vector<Gpu> gpus;
  gpus.reserve(count);
  for (int i = 0; i < count; ++i) gpus.push_back(describe_gpu((first + i) % count));
  return gpus;
}

const Gpu& gpu_of(int device) {
  static const auto* const gpus = new std::vector<Gpu>(find_gpus());
  if (is_forked_child) {
    fail(Fault::environment,
         "CUDA does not survive a fork, and this process's parent has used it; "
         "start processes with spawn");
  }
  return (*gpus)[device % gpus->size()];
}

/// Makes a context the driver's current one on this thread, without locking its stream.
class InContext {
 public:
  explicit InContext(api::Handle context) : status(driver().cuCtxPushCurrent_v2(context)) {}
  InContext(const InContext&) = delete;
  ~InContext() {
    api::Handle context = nullptr;
    if (status == api::kSuccess) driver().cuCtxPopCurrent_v2(&context);
  }

  const api::Status status;
};

}  // namespace

UseDevice::UseDevice(int device) : before_(std::exchange(device_of_thread, device)) {}

UseDevice::~UseDevice() { device_of_thread = before_; }

int current_device() { return device_of_thread; }

void set_devices_per_rank(int count) { devices_per_rank = count; }

const Gpu& gpu() { return gpu_of(device_of_thread); }

bool shares_gpu_with(int device) { return &gpu_of(device) == &gpu(); }

bool has_forked() { return is_forked_child; }

int best_architecture() {
  if (gpu().architecture < 80) {
    fail(Fault::environment, "GPU {} ({}) is sm_{}, and hlod needs sm_80 or later", gpu().number,
         gpu().name, gpu().architecture);
  }
  return gpu().architecture < 90 ? 80 : 90;
}

struct StreamLock::Context {
  Context() {
    check(driver().cuDevicePrimaryCtxRetain(&handle, handle_of(gpu().number)), "open the GPU");
    const InContext inside(handle);
    check(inside.status, "use the GPU");
    check(driver().cuStreamCreate(&stream, api::kNonBlockingStream), "make a stream");
  }

  api::Handle handle = nullptr, stream = nullptr;
  std::recursive_mutex mutex;
  std::set<api::Handle> peers;  ///< The contexts that it has tried to get direct access to.
};

StreamLock::StreamLock() : context_(per_gpu<Context>()) {
  check(driver().cuCtxPushCurrent_v2(context_.handle), "use the GPU");
  context_.mutex.lock();
}

StreamLock::~StreamLock() {
  context_.mutex.unlock();
  api::Handle context = nullptr;
  driver().cuCtxPopCurrent_v2(&context);
}

api::Handle StreamLock::stream() const { return context_.stream; }

Event::Event() {
  const StreamLock stream_lock;
  context_ = stream_lock.context_.handle;
  check(driver().cuEventCreate(&handle_, api::kEventWithoutTiming), "finish the GPU's work");
  const api::Status status = driver().cuEventRecord(handle_, stream_lock.stream());
  if (status != api::kSuccess) driver().cuEventDestroy_v2(handle_);
  check(status, "finish the GPU's work");
}

Event::~Event() {
  const InContext inside(context_);
  driver().cuEventDestroy_v2(handle_);
}

void Event::wait() const {
  const InContext inside(context_);
  check(driver().cuEventSynchronize(handle_), "finish the GPU's work");
}

void Event::precede_later_work() const {
  const StreamLock stream_lock;
  check(driver().cuStreamWaitEvent(stream_lock.stream(), handle_, 0), "wait for another GPU");
}

void synchronize() { Event().wait(); }

void wait_for_device(int device) {
  if (shares_gpu_with(device)) return;
  std::optional<Event> done;
  {
    const UseDevice other(device);
    done.emplace();
  }
  done->precede_later_work();
}

void copy_from_device(int device, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  api::Handle source = nullptr;
  {
    const UseDevice other(device);
    source = per_gpu<StreamLock::Context>().handle;
  }
  const StreamLock stream_lock;
  StreamLock::Context& own = stream_lock.context_;
  // Where the GPUs have no direct link this fails, and the driver copies through the host.
  if (source != own.handle && own.peers.insert(source).second) {
    driver().cuCtxEnablePeerAccess(source, 0);
  }
  check(driver().cuMemcpyPeerAsync(api::pointer_to(to), own.handle, api::pointer_to(from), source,
                                   bytes, own.stream),
        "copy an array between GPUs");
}

}  // namespace hlod::cuda
