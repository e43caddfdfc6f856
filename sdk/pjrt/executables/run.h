// One call of an executable: its arguments, its work and its results.
#pragma once

#include <span>
#include <vector>

#include "runtime/ffi/context.h"
#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/executables/executable.h"

namespace hlod::pjrt {

/// It keeps alive all that the work needs, so the framework may destroy the executable and the
/// arguments as soon as its call has returned.
class Run {
 public:
  /// Refuses a call that does not fit its executable, or passes a deleted buffer.
  explicit Run(const abi::Execute& call);

  int first_device() const { return devices_[0].device->id; }
  /// Returns the work that has yet to write an argument, or has failed to.
  std::vector<Done> missing_inputs() const;
  /// Returns the size of the arguments that have been written.
  int64_t held_bytes() const;
  /// Returns the size of the arguments that are in the client's own memory.
  int64_t borrowed_bytes() const;
  /// Returns the largest of the integer scalar arguments that have been written: see Pace.
  int64_t largest_count() const;

  /// Does the work on this thread, and gives the call its results. No input may be missing. If it
  /// throws, each donated buffer that it has not overwritten is restored.
  void run_inline(abi::Execute& call);

  /// Gives the call results that run_queued() will write, and that are ready when `done` is. It
  /// first refuses a run that could not even start, so that such a call deletes no argument.
  void promise_results(abi::Execute& call, const Done& done);
  void run_queued();

 private:
  struct Input {
    Buffer* donor;  ///< It is null unless the buffer is donated, and valid only during the call.
    Storage storage;
    bool is_consumed = false;
  };
  struct OnDevice {
    Device* device;
    std::vector<Input> inputs;
    std::vector<Storage> promised;
  };

  void add_device(Device* device, Buffer* const* buffers, IntSpan kept);
  /// Deletes the donated buffers, so that no other call can start to use their bytes.
  void take_donors();
  /// Replaces each small borrowed argument with a copy, so that the client may change it at once.
  void copy_small_loans();
  /// Returns the total size of the arguments whose bytes `counts` accepts.
  int64_t bytes_where(const auto& counts) const;
  /// Returns the results of each device.
  std::vector<std::vector<Result>> work();
  /// Makes a buffer for each result, where `storage_of(device, array)` has the bytes of an array.
  void give_results(abi::Execute& call, const Done& done, const auto& storage_of);

  std::shared_ptr<const Loaded> loaded_;
  ffi::UserData user_data_;
  std::vector<OnDevice> devices_;
  std::vector<std::vector<Argument>> arguments_;  ///< They match each device's inputs.
};

}  // namespace hlod::pjrt
