// Loads a .hlox file and runs it. This is the runtime's entry point, for the CPU and the GPU alike.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "proto/options.h"
#include "runtime/abi/array_type.h"
#include "runtime/cpu/memory.h"
#include "runtime/exec/workload.h"
#include "runtime/ffi/context.h"
#include "runtime/kernels/replicas/seed.h"
#include "support/error.h"
#include "support/shared_bytes.h"

namespace hlod {

class Peers;
struct HloxSections;

/// A caller's array. It is dense and row-major. If it is donated or on the GPU, it is aligned to
/// the size of its element, or to half of that if it is complex.
struct Argument {
  ArrayType type;
  const void* data = nullptr;
  bool donated = false;  ///< The run may overwrite it, and leave a result in it.
  /// If this is not null, the flag is set when the run starts with a result placed in this array.
  /// If a run fails without having set it, the array still holds what the caller put there.
  bool* is_consumed = nullptr;
};

struct Result {
  std::byte* data = nullptr;
  Memory memory;   ///< Owns `data`, unless the result lies in a donated argument.
  int donor = -1;  ///< The number of that argument.
};

/// The file is intact, but its program is for another kernel interface. client::load answers this
/// by compiling `module` again.
class StaleExecutable : public Error {
 public:
  StaleExecutable(const HloxSections& sections, Level level, Target target, int replicas);

  std::string module;
  Level level;
  Target target;
  int replicas;
  std::vector<int> fixed;
  std::string manifest, tensors;  ///< No compile makes these sections, so they are carried over.
};

/// A loaded .hlox file. It may be run from many threads at once, and on both sides of a fork.
class Executable {
 public:
  /// Refuses a damaged file, and one that needs instructions that this machine lacks.
  /// It binds each foreign call to its handler (runtime/ffi/registry.h). If `earlier` is the same
  /// module at another level, the calls share its handlers and their state.
  explicit Executable(SharedBytes hlox, const Executable* earlier = nullptr);
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  /// Returns an executable that takes only the other arguments, and has prepared all that it can
  /// from these, which are one for each of fixed(). All its replicas share them. It goes on reading
  /// them, so they must stay as they are for as long as it lasts, and it holds `owner` that long.
  /// It shares this one's file, and may outlive it.
  Executable bind(std::span<const Argument> fixed, Residence arrays = Residence::host,
                  std::shared_ptr<const void> owner = {}) const;

  /// No executable that was loaded apart from this has, or ever had, the same number.
  uint64_t id() const;
  std::string_view hlox() const;
  const HloxSections& sections() const;
  const std::string& key() const;
  Level level() const;
  const Target& target() const;
  int replicas() const;

  /// Tuples are flattened depth first, and tokens are left out.
  const std::vector<ArrayType>& parameters() const;
  const std::vector<ArrayType>& results() const;
  /// The positions in parameters() of the fixed arguments that have yet to be bound. A run that is
  /// given them prepares them anew. It never overwrites them, even if they are donated.
  const std::vector<int>& fixed() const;
  int64_t prepared_bytes() const;
  int64_t scratch_bytes() const;
  Workload workload() const;
  /// The names that its foreign calls are bound to, each once.
  const std::vector<std::string>& ffi_targets() const;

  /// Refuses now what a run of `replicas` in this process would refuse before it starts. It does
  /// not look at the arguments' data.
  void check(std::span<const Argument> arguments, int replicas) const;

  /// Refuses arguments of the wrong number or type, naming the argument and both types.
  /// `arrays` says where the arguments are and the results go. With arrays on the GPU
  /// (runtime/cuda/device.h), a run may return while it is only queued.
  std::vector<Result> run(std::span<const Argument> arguments, Seed seed = {},
                          Residence arrays = Residence::host,
                          const ffi::Context& context = {}) const;

  /// As `run`, but writes the results to the host's memory at `destinations`. The outcome is as if
  /// all were computed first and then copied in order, however the arrays overlap. It returns how
  /// many bytes did have to be copied. Donations are ignored.
  int64_t run_into(std::span<const Argument> arguments, std::span<void* const> destinations,
                   Seed seed = {}, const ffi::Context& context = {}) const;

  /// Runs one replica. Its peers run elsewhere, either this executable or one with the same
  /// collectives.
  std::vector<Result> run_replica(int number, Peers& peers, std::span<const Argument> arguments,
                                  Seed seed = {}, Residence arrays = Residence::host,
                                  const ffi::Context& context = {}) const;

  /// Runs all the replicas at once, each on its own arguments. If one fails, all stop.
  std::vector<std::vector<Result>> run_replicas(std::span<const std::vector<Argument>> arguments,
                                                Seed seed = {}, Residence arrays = Residence::host,
                                                const ffi::Context& context = {}) const;

 private:
  struct Loaded;
  struct Interface;
  class Run;

  Executable();

  std::shared_ptr<const Loaded> loaded_;
  std::unique_ptr<Interface> interface_;
};

}  // namespace hlod
