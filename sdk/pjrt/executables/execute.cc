// Runs an executable on buffers, and makes buffers of its results.
#include <algorithm>

#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/executables/executable.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

/// The arguments and results of one device in a run. It keeps the arguments' bytes alive.
class DeviceRun {
 public:
  DeviceRun(const Loaded& loaded, Buffer* const* buffers, IntSpan kept) : loaded_(loaded) {
    inputs_.reserve(loaded.parameters.size());
    for (size_t i = 0; i < loaded.parameters.size(); ++i) {
      const auto [is_token, is_donated] = loaded.parameters[i];
      if (is_token) continue;
      inputs_.push_back({buffers[i], buffers[i]->share(),
                         is_donated && std::ranges::find(kept, i) == kept.end()});
    }
  }

  /// Deletes the donated buffers, so that no other thread can start to use their bytes. The run
  /// may overwrite those bytes only if nobody else holds them.
  std::vector<Argument> take_arguments() {
    std::vector<Argument> arguments;
    arguments.reserve(inputs_.size());
    for (Input& input : inputs_) {
      if (input.is_donated) input.buffer->erase();
      arguments.push_back({input.buffer->type, input.storage.get(),
                           input.is_donated && input.storage.use_count() == 1, &input.is_consumed});
    }
    return arguments;
  }

  /// After a failure, this restores each donated buffer that the run has not overwritten.
  void return_arguments() {
    for (const Input& input : inputs_) {
      if (input.is_donated && !input.is_consumed) input.buffer->restore(input.storage);
    }
  }

  void give_results(std::vector<Result> results, Device* device, Buffer** out) {
    size_t array = 0;
    for (const bool is_token : loaded_.result_is_token) {
      if (is_token) {
        *out++ = new Buffer({ElementType::pred, {0}}, device, allocate(0));
        continue;
      }
      Result& result = results[array];
      *out++ =
          new Buffer(loaded_.code().results()[array++], device,
                     result.donor < 0 ? std::move(result.memory) : inputs_[result.donor].storage);
    }
  }

 private:
  struct Input {
    Buffer* buffer;
    Storage storage;
    bool is_donated;
    bool is_consumed = false;
  };

  const Loaded& loaded_;
  std::vector<Input> inputs_;
};

void check_call(const abi::Execute& call, std::span<Device* const> devices) {
  const Loaded& loaded = *call.subject->loaded;
  const Placement& placement = loaded.placement;
  if (call.subject->is_deleted) refuse("the executable has been deleted");
  if (call.devices != devices.size() || devices.empty() ||
      (placement.count() > 1 && !std::ranges::equal(devices, placement.local_devices))) {
    refuse("the program runs on {} of this process's devices at once, but was given {}",
           placement.local_devices.size(), call.devices);
  }
  if (call.arguments_each != loaded.parameters.size()) {
    refuse("the program takes {} arguments, but was given {}", loaded.parameters.size(),
           call.arguments_each);
  }
}

/// Returns the results of each of `runs`. `devices` lists the whole job's devices, by replica.
std::vector<std::vector<Result>> run_devices(const Loaded& loaded, std::span<const int> devices,
                                             std::span<DeviceRun> runs) {
  try {
    std::vector<std::vector<Argument>> arguments;
    for (DeviceRun& run : runs) arguments.push_back(run.take_arguments());
    return loaded.tiers.run([&](const hlod::Executable& code) {
      return loaded.owner.world.run(code, devices, arguments);
    });
  } catch (...) {
    for (DeviceRun& run : runs) run.return_arguments();
    throw;
  }
}

void execute(abi::Execute& call) {
  const Loaded& loaded = *call.subject->loaded;
  const std::span<Device* const> devices =
      call.device ? std::span<Device* const>(&call.device, 1) : loaded.placement.local_devices;
  check_call(call, devices);

  // A caller may leave the options null, and so too a list that would be empty.
  const abi::RunOptions* options = call.options;
  const IntSpan kept = options && options->holds(options->kept_arguments)
                           ? options->kept_arguments.span()
                           : IntSpan();
  std::vector<DeviceRun> runs;
  for (size_t i = 0; i < devices.size(); ++i) {
    runs.emplace_back(loaded, call.arguments ? call.arguments[i] : nullptr, kept);
  }
  const std::span<const int> all_devices = loaded.placement.count() > 1
                                               ? loaded.placement.devices
                                               : std::span<const int>(&devices[0]->id, 1);
  auto results = run_devices(loaded, all_devices, runs);
  for (size_t i = 0; i < devices.size(); ++i) {
    if (call.results) runs[i].give_results(std::move(results[i]), devices[i], call.results[i]);
    if (call.done) call.done[i] = finished();
  }
}

}  // namespace

void serve_running(Table& table) {
  table.serve<abi::Execute>([](auto& call) { execute(call); });
}

}  // namespace hlod::pjrt
