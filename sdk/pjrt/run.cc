#include <algorithm>

#include "sdk/pjrt/buffer.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/executable.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

/// One device's part in a run. It keeps the arguments' bytes alive.
class Share {
 public:
  Share(const Loaded& loaded, Buffer* const* buffers, IntSpan kept) : loaded_(loaded) {
    inputs_.reserve(loaded.parameters.size());
    for (size_t i = 0; i < loaded.parameters.size(); ++i) {
      const auto [is_token, is_donated] = loaded.parameters[i];
      if (is_token) continue;
      inputs_.push_back({buffers[i], buffers[i]->share(),
                         is_donated && std::ranges::find(kept, i) == kept.end()});
    }
  }

  /// Deletes the donated buffers, so that no other thread can come to share their bytes. The run
  /// may overwrite those whose bytes nobody else holds.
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

  /// After a failure, each donated buffer whose bytes are untouched gets them back.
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

/// Gives the results of each share. `devices` has the number of every replica's device.
std::vector<std::vector<Result>> run_shares(const Loaded& loaded, std::span<const int> devices,
                                            std::span<Share> shares) {
  try {
    std::vector<std::vector<Argument>> arguments;
    for (Share& share : shares) arguments.push_back(share.take_arguments());
    return loaded.tiers.run([&](const hlod::Executable& code) {
      return loaded.owner.world.run(code, devices, arguments);
    });
  } catch (...) {
    for (Share& share : shares) share.return_arguments();
    throw;
  }
}

void run(abi::Execute& call) {
  const Loaded& loaded = *call.subject->loaded;
  const std::span<Device* const> devices =
      call.device ? std::span<Device* const>(&call.device, 1) : loaded.placement.local_devices;
  check_call(call, devices);

  std::vector<Share> shares;
  for (size_t i = 0; i < devices.size(); ++i) {
    shares.emplace_back(loaded, call.arguments[i], call.options->kept_arguments.span());
  }
  const std::span<const int> everywhere = loaded.placement.count() > 1
                                              ? loaded.placement.devices
                                              : std::span<const int>(&devices[0]->id, 1);
  auto results = run_shares(loaded, everywhere, shares);
  for (size_t i = 0; i < devices.size(); ++i) {
    shares[i].give_results(std::move(results[i]), devices[i], call.results[i]);
    if (call.done) call.done[i] = finished();
  }
}

}  // namespace

void serve_running(Table& table) {
  table.serve<abi::Execute>([](auto& call) { run(call); });
}

}  // namespace hlod::pjrt
