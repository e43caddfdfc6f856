#include "sdk/pjrt/executables/run.h"

#include <algorithm>
#include <cstring>

#include "sdk/pjrt/buffers/usage.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/ffi/extension.h"
#include "sdk/pjrt/profiler/profiler.h"

namespace hlod::pjrt {
namespace {

/// XLA's CPU backend runs a program inline if it has under a thousand operations, even in a loop.
/// So programs that work there may change an argument of that many elements right after the call.
constexpr int64_t kLargestCopiedLoan = 8 << 10;

void check_call(const abi::Execute& call, std::span<Device* const> devices) {
  const Loaded& loaded = *call.subject->loaded;
  const Placement& placement = loaded.placement;
  if (call.subject->is_deleted) refuse("the executable has been deleted");
  if (call.devices != devices.size() || devices.empty() ||
      (placement.count() > 1 && !std::ranges::equal(devices, placement.local_devices))) {
    refuse("the program runs on {} of this process's devices at once, but was given {}",
           placement.local_devices.size(), call.devices);
  }
  if (!devices[0]->is_local()) refuse("{} belongs to another process", devices[0]->name);
  if (call.arguments_each != loaded.parameters.size()) {
    refuse("the program takes {} arguments, but was given {}", loaded.parameters.size(),
           call.arguments_each);
  }
}

/// Refuses a buffer that is passed twice and donated, as XLA does if a result could take its
/// memory.
void check_donors(const Loaded& loaded, Buffer* const* buffers, const auto& is_donated) {
  std::vector<std::pair<Buffer*, size_t>> uses;
  for (size_t i = 0; i < loaded.parameters.size(); ++i) uses.emplace_back(buffers[i], i);
  std::ranges::sort(uses);
  for (size_t i = 1; i < uses.size(); ++i) {
    const auto [buffer, first] = uses[i - 1];
    const size_t second = uses[i].second;
    if (uses[i].first != buffer || !(is_donated(first) || is_donated(second))) continue;
    if (std::ranges::count(loaded.code().results(), buffer->type.bytes(), &ArrayType::bytes) > 0) {
      refuse("arguments {} and {} are the same buffer, so neither may be donated", first, second);
    }
  }
}

template <class Integer>
int64_t scalar_at(const std::byte* data) {
  Integer value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

}  // namespace

Run::Run(const abi::Execute& call)
    : loaded_(call.subject->loaded), user_data_(user_data_of(call.options)) {
  const std::span<Device* const> devices =
      call.device ? std::span<Device* const>(&call.device, 1) : loaded_->placement.local_devices;
  check_call(call, devices);
  // A caller may leave the options null, and so too a list that would be empty.
  const abi::RunOptions* options = call.options;
  const IntSpan kept = options && options->holds(options->kept_arguments)
                           ? options->kept_arguments.span()
                           : IntSpan();
  for (size_t i = 0; i < devices.size(); ++i) {
    add_device(devices[i], call.arguments ? call.arguments[i] : nullptr, kept);
  }
}

void Run::add_device(Device* device, Buffer* const* buffers, IntSpan kept) {
  const auto is_donated = [&](size_t i) {
    const Format& parameter = loaded_->parameters[i];
    // A buffer in another layout is copied, and so there is nothing to gain from its donation.
    return parameter.is_donated && buffers[i]->minor_to_major == parameter.minor_to_major &&
           std::ranges::find(kept, i) == kept.end();
  };
  std::vector<Input> inputs;
  std::vector<Argument> arguments;
  inputs.reserve(loaded_->parameters.size());
  arguments.reserve(loaded_->parameters.size());
  std::vector<Input> tokens;
  for (size_t i = 0; i < loaded_->parameters.size(); ++i) {
    const Format& parameter = loaded_->parameters[i];
    Buffer* const buffer = buffers[i];
    if (parameter.is_token()) {
      tokens.push_back({nullptr, buffer->share()});
      continue;
    }
    if (const Device& home = *buffer->memory->device;
        &home != device && residence() == Residence::gpu) {
      refuse("argument {} is on {}, but the program runs on {}", i, home.name, device->name);
    }
    const Ints& order = parameter.minor_to_major;
    if (!order.empty() && buffer->type != parameter.type) {
      refuse("argument {} is {}, but the program takes {}", i, to_string(buffer->type),
             to_string(parameter.type));
    }
    inputs.push_back({is_donated(i) ? buffer : nullptr, buffer->share_as(order)});
    arguments.push_back({stored_type(buffer->type, order)});
  }
  // A donor that is passed twice has more owners than its buffer and this run.
  const auto is_shared = [](const Input& in) { return in.donor && in.storage.use_count() > 2; };
  if (std::ranges::any_of(inputs, is_shared)) check_donors(*loaded_, buffers, is_donated);
  // The runtime takes no tokens, but the run waits for them.
  inputs.insert(inputs.end(), tokens.begin(), tokens.end());
  devices_.push_back({device, std::move(inputs)});
  arguments_.push_back(std::move(arguments));
}

std::vector<Done> Run::missing_inputs() const {
  std::vector<Done> missing;
  for (const OnDevice& own : devices_) {
    for (const Input& input : own.inputs) {
      const Done& written = input.storage->written;
      if (has_succeeded(written) || (!missing.empty() && missing.back() == written)) continue;
      missing.push_back(written);
    }
  }
  return missing;
}

int64_t Run::bytes_where(const auto& counts) const {
  int64_t bytes = 0;
  for (size_t d = 0; d < devices_.size(); ++d) {
    for (size_t i = 0; i < arguments_[d].size(); ++i) {
      if (counts(*devices_[d].inputs[i].storage)) bytes += arguments_[d][i].type.bytes();
    }
  }
  return bytes;
}

int64_t Run::held_bytes() const {
  return bytes_where([](const Bytes& bytes) { return is_ready(bytes.written); });
}

int64_t Run::borrowed_bytes() const {
  return bytes_where([](const Bytes& bytes) { return bytes.is_borrowed(); });
}

int64_t Run::largest_count() const {
  int64_t largest = 1;
  if (!loaded_->pace.has_loops()) return largest;
  for (size_t i = 0; i < arguments_[0].size(); ++i) {
    const ArrayType& type = arguments_[0][i].type;
    const Bytes& bytes = *devices_[0].inputs[i].storage;
    if (type.rank() > 0 || !has_succeeded(bytes.written)) continue;
    if (type.element == ElementType::s32)
      largest = std::max(largest, scalar_at<int32_t>(bytes.data));
    if (type.element == ElementType::s64)
      largest = std::max(largest, scalar_at<int64_t>(bytes.data));
  }
  return largest;
}

void Run::take_donors() {
  for (const OnDevice& own : devices_) {
    for (const Input& input : own.inputs) {
      if (input.donor) input.donor->erase();
    }
  }
}

void Run::copy_small_loans() {
  for (size_t d = 0; d < devices_.size(); ++d) {
    for (size_t i = 0; i < arguments_[d].size(); ++i) {
      Storage& storage = devices_[d].inputs[i].storage;
      const int64_t size = arguments_[d][i].type.bytes();
      if (storage->is_borrowed() && size <= kLargestCopiedLoan) storage = duplicate(storage, size);
    }
  }
}

std::vector<std::vector<Result>> Run::work() {
  // Only now is it settled what may be overwritten: the runs before this one have let go of their
  // arguments, while a run elsewhere or a NumPy view may still hold one.
  for (size_t d = 0; d < devices_.size(); ++d) {
    for (size_t i = 0; i < arguments_[d].size(); ++i) {
      Input& input = devices_[d].inputs[i];
      Argument& argument = arguments_[d][i];
      argument.data = input.storage->data;
      argument.donated = input.donor && input.storage->memory && input.storage.use_count() == 1;
      argument.is_consumed = &input.is_consumed;
    }
  }
  const Loaded& loaded = *loaded_;
  World& world = loaded.owner.world;
  const std::span<const int> all_devices = loaded.placement.count() > 1
                                               ? loaded.placement.devices
                                               : std::span<const int>(&devices_[0].device->id, 1);
  const auto run = [&](const hlod::Executable& code) {
    note_for_profiler(loaded_, code);
    return world.run(code, all_devices, arguments_,
                     {.user_data = user_data_,
                      .devices = all_devices,
                      .devices_per_process = world.local_devices(),
                      .partitions = loaded.placement.partitions});
  };
  if (loaded.pace.is_always_brief()) return loaded.tiers.run(run);
  const int64_t count = largest_count();
  const auto start = std::chrono::steady_clock::now();
  auto results = loaded.tiers.run(run);
  loaded.pace.record(std::chrono::steady_clock::now() - start, count);
  return results;
}

void Run::give_results(abi::Execute& call, const Done& done, const auto& storage_of) {
  const hlod::Executable& code = loaded_->code();
  for (size_t d = 0; d < devices_.size(); ++d) {
    const Device& device = *devices_[d].device;
    Buffer** out = call.results ? call.results[d] : nullptr;
    for (size_t i = 0, array = 0; out && i < loaded_->results.size(); ++i) {
      const Format& result = loaded_->results[i];
      MemorySpace* const memory = device.memories[result.memory_kind];
      if (result.is_token()) {
        auto token = std::make_shared<Bytes>(allocate(0));
        token->written = done;
        out[i] = new Buffer(result.type, memory, std::move(token));
      } else {
        out[i] = new Buffer(result.type, memory, storage_of(d, array++), result.minor_to_major);
      }
    }
    Usage::of(device).note_scratch(code.scratch_bytes());
    if (call.done) call.done[d] = event_for(done);
  }
}

void Run::run_inline(abi::Execute& call) {
  take_donors();
  std::vector<std::vector<Result>> results;
  try {
    results = work();
  } catch (...) {
    for (const OnDevice& own : devices_) {
      for (const Input& input : own.inputs) {
        if (input.donor && !input.is_consumed) input.donor->restore(input.storage);
      }
    }
    throw;
  }
  give_results(call, nullptr, [&](size_t d, size_t array) {
    Result& result = results[d][array];
    return result.donor < 0 ? std::make_shared<Bytes>(std::move(result.memory))
                            : std::move(devices_[d].inputs[result.donor].storage);
  });
}

void Run::promise_results(abi::Execute& call, const Done& done) {
  for (const std::vector<Argument>& arguments : arguments_) {
    loaded_->code().check(arguments, static_cast<int>(devices_.size()));
  }
  copy_small_loans();
  take_donors();
  give_results(call, done, [&](size_t d, size_t) {
    return devices_[d].promised.emplace_back(std::make_shared<Bytes>(done));
  });
}

void Run::run_queued() {
  std::vector<std::vector<Result>> results = work();
  for (size_t d = 0; d < devices_.size(); ++d) {
    const OnDevice& own = devices_[d];
    for (size_t array = 0; array < own.promised.size(); ++array) {
      Result& result = results[d][array];
      own.promised[array]->data = result.data;
      own.promised[array]->memory =
          std::move(result.donor < 0 ? result.memory : own.inputs[result.donor].storage->memory);
    }
  }
}

}  // namespace hlod::pjrt
