#include "runtime/exec/executable.h"

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "proto/hlox.h"
#include "runtime/abi/sizes.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cuda/device.h"
#include "runtime/exec/binding.h"
#include "runtime/exec/devices.h"
#include "runtime/exec/overlap.h"
#include "runtime/kernels/replicas/replicas.h"

namespace hlod {
namespace {

Level level_of(const proto::Executable& spec) try {
  return parse_level(spec.level());
} catch (const Error& error) {
  refuse("the executable cannot be loaded: {}", error.what());
}

const proto::Executable& read_program(const HloxSections& sections,
                                      google::protobuf::Arena& arena) {
  auto& spec = *google::protobuf::Arena::CreateMessage<proto::Executable>(&arena);
  const bool whole = spec.ParseFromArray(sections.program.data(), sections.program.size());
  // This comes first, since another interface may lay out the later fields so that they do not
  // parse.
  if (is_stale(spec.kernel_interface())) {
    throw StaleExecutable(sections, level_of(spec), parse_target(spec.target()),
                          static_cast<int>(spec.replicas()));
  }
  if (!whole) refuse("the executable is damaged: its program cannot be read");
  return spec;
}

std::vector<ArrayType> array_types(const google::protobuf::RepeatedPtrField<proto::Array>& arrays) {
  std::vector<ArrayType> types;
  types.reserve(arrays.size());
  for (const proto::Array& array : arrays) {
    const std::optional<ElementType> element = type_numbered(array.type());
    if (!element) refuse("the executable is damaged: {} is no element type", array.type());
    types.push_back({*element, {array.dims().begin(), array.dims().end()}});
    checked_product("an array", types.back().dims);
  }
  return types;
}

void check_replicas(size_t given, size_t compiled) {
  if (given == compiled) return;
  refuse("the executable was compiled for {} replica{}, but was given arguments for {}", compiled,
         compiled == 1 ? "" : "s", given);
}

void check_type(const Argument& argument, size_t position, const ArrayType& expected) {
  if (argument.type == expected) return;
  refuse("argument {} is {}, but the module takes {}", position, to_string(argument.type),
         to_string(expected));
}

void check_arguments(std::span<const Argument> arguments, const std::vector<ArrayType>& expected) {
  if (arguments.size() != expected.size()) {
    refuse("the module takes {} argument{}, but was given {}", expected.size(),
           expected.size() == 1 ? "" : "s", arguments.size());
  }
  for (size_t i = 0; i < expected.size(); ++i) check_type(arguments[i], i, expected[i]);
}

void check_fixed_arguments(std::span<const Argument> arguments, std::span<const int> positions,
                           const std::vector<ArrayType>& parameters) {
  if (arguments.size() != positions.size()) {
    refuse("the module has {} fixed argument{}, but was given {} to bind", positions.size(),
           positions.size() == 1 ? "" : "s", arguments.size());
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    check_type(arguments[i], positions[i], parameters[positions[i]]);
  }
}

std::vector<Extent> extents_of(std::span<const Argument> arguments, size_t spare_room = 0) {
  std::vector<Extent> extents;
  extents.reserve(arguments.size() + spare_room);
  for (const Argument& argument : arguments) {
    extents.emplace_back(static_cast<const std::byte*>(argument.data), argument.type.bytes());
  }
  return extents;
}

/// Returns which of the process's devices a replica runs on. That matters only to a GPU's program.
/// Unless the caller says, it is the one that its arrays are on, if they are on any.
int device_of(int replica, const ffi::Context& context, bool has_arrays_on_gpu) {
  if (!context.devices.empty()) return context.devices[replica] % context.devices_per_process;
  return cuda::current_device() + (has_arrays_on_gpu ? 0 : replica);
}

void copy_in_parallel(void* to, const std::byte* from, int64_t bytes) {
  constexpr int64_t kBytesPerChunk = 128 << 10;
  parallel_for(bytes, kBytesPerChunk, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<std::byte*>(to) + begin, from + begin, end - begin);
  });
}

}  // namespace

StaleExecutable::StaleExecutable(const HloxSections& sections, Level level, Target target,
                                 int replicas)
    : Error(Fault::refused, "the executable is from another release of hlod; compile it again"),
      module(carried_module(sections)),
      level(level),
      target(std::move(target)),
      replicas(replicas),
      fixed(fixed_arguments(sections)),
      manifest(sections.manifest),
      tensors(sections.tensors) {}

/// The file, and the programs in it.
struct Executable::Loaded {
  SharedBytes hlox;
  HloxSections sections;
  std::string key;
  Level level = kDefaultLevel;
  Target target;
  int replicas = 1;
  std::vector<ArrayType> results;
  std::vector<int> births;  ///< See proto::Executable.
  int64_t scratch_bytes = 0;
  ffi::CallSites foreign_calls;
  std::unique_ptr<Program> program;
  std::optional<Executable> preparation;

  void check_residence(Residence arrays) const {
    if (arrays == Residence::host || arrays == program->residence()) return;
    refuse("the arguments are on the GPU, but the executable is for {}", to_string(target));
  }
};

/// What a caller passes, which is what binding changes.
struct Executable::Interface {
  struct Donation {
    size_t parameter, result;
  };

  std::vector<ArrayType> parameters;
  std::vector<int> fixed;
  std::vector<Donation> donations;
  std::vector<int> deaths;
  std::optional<Binding> binding;

  bool is_fixed(size_t parameter) const {
    return std::ranges::binary_search(fixed, static_cast<int>(parameter));
  }

  /// Takes the preparation's results off the end of a program's parameters.
  void hide_prepared(const Executable& preparation) {
    const std::vector<ArrayType>& prepared = preparation.results();
    const auto first = parameters.end() - std::min(std::ssize(parameters), std::ssize(prepared));
    bool fits = std::equal(first, parameters.end(), prepared.begin(), prepared.end());
    parameters.erase(first, parameters.end());
    const auto has_type = [&](int position, const ArrayType& type) {
      return position < std::ssize(parameters) && parameters[position] == type;
    };
    fits = fits && std::ranges::equal(fixed, preparation.parameters(), has_type);
    if (!fits) refuse("the executable is damaged: its preparation does not fit its program");
  }

  /// Tells for each argument whether it is donated and shares no memory with another argument.
  std::vector<char> reusable(std::span<const Argument> arguments) const {
    std::vector<char> free(arguments.size());
    if (std::ranges::none_of(arguments, &Argument::donated)) return free;
    const std::vector<Extent> extents = extents_of(arguments);
    const std::vector<int> overlaps = find_overlaps(extents);
    for (size_t i = 0; i < free.size(); ++i) {
      free[i] = arguments[i].donated && overlaps[i] == kAlone &&
                !(binding && binding->overlaps(extents[i]));
    }
    return free;
  }

  /// Returns the destinations that the program may write to as it runs, with null for the others.
  std::vector<void*> safe_to_write(std::span<const Argument> arguments,
                                   std::span<void* const> destinations,
                                   const Loaded& loaded) const {
    const std::vector<ArrayType>& results = loaded.results;
    std::vector<Extent> extents = extents_of(arguments, results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      extents.emplace_back(static_cast<const std::byte*>(destinations[i]), results[i].bytes());
    }
    const std::vector<int> all_overlaps = find_overlaps(extents);
    const std::span overlaps = std::span(all_overlaps).subspan(arguments.size());
    const auto may_replace = [&](size_t result, int other) {
      return other >= 0 && other < std::ssize(parameters) && !loaded.births.empty() &&
             deaths[other] <= loaded.births[result] && parameters[other] == results[result] &&
             !is_fixed(other);
    };
    std::vector<void*> safe(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_aligned(destinations[i], results[i].element)) continue;
      if (binding && binding->overlaps(extents[arguments.size() + i])) continue;
      if (overlaps[i] == kAlone || may_replace(i, overlaps[i])) safe[i] = destinations[i];
    }
    return safe;
  }
};

Executable::Executable(SharedBytes hlox, const Executable* earlier) : Executable() {
  const auto loaded = std::make_shared<Loaded>();
  loaded_ = loaded;
  Loaded& self = *loaded;
  self.hlox = std::move(hlox);
  const HloxSections& sections = self.sections = read_hlox(self.hlox);
  google::protobuf::Arena arena;
  const proto::Executable& spec = read_program(sections, arena);

  self.key = spec.key();
  self.level = level_of(spec);
  self.target = parse_target(spec.target());
  self.replicas = static_cast<int>(spec.replicas());
  if (self.replicas < 1) refuse("the executable is damaged: it is for {} replicas", self.replicas);
  self.results = array_types(spec.results());
  Interface& takes = *interface_;
  takes.parameters = array_types(spec.parameters());
  takes.fixed = fixed_arguments(sections);
  if (!sections.preparation.empty()) {
    if (!read_hlox(sections.preparation).preparation.empty()) {
      refuse("the executable is damaged: its preparation has one of its own");
    }
    takes.hide_prepared(self.preparation.emplace(std::string(sections.preparation)));
  }
  if (!takes.fixed.empty() && takes.fixed.back() >= std::ssize(takes.parameters)) {
    refuse("the executable is damaged: a fixed argument names no array");
  }
  for (const proto::Donation& donation : spec.donations()) {
    if (donation.parameter() >= static_cast<size_t>(spec.parameters_size()) ||
        donation.result() >= self.results.size()) {
      refuse("the executable is damaged: a donation names no array");
    }
    if (donation.parameter() < takes.parameters.size() && !takes.is_fixed(donation.parameter())) {
      takes.donations.push_back({donation.parameter(), donation.result()});
    }
  }
  self.births.assign(spec.births().begin(), spec.births().end());
  takes.deaths.assign(spec.deaths().begin(), spec.deaths().end());
  if (!self.births.empty() &&
      (spec.births_size() != spec.results_size() || spec.deaths_size() != spec.parameters_size())) {
    refuse("the executable is damaged: its lifetimes do not fit its arrays");
  }
  self.scratch_bytes = static_cast<int64_t>(spec.scratch_bytes());
  Footprint footprint(self.results, self.scratch_bytes, array_types(spec.large_scratch()));
  if (earlier) self.foreign_calls.continue_from(earlier->loaded_->foreign_calls);
  self.program =
      load_program(self.target, spec, sections, std::move(footprint), self.foreign_calls);
}

Executable::Executable() : interface_(std::make_unique<Interface>()) {}
Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

Executable Executable::bind(std::span<const Argument> arguments, Residence arrays,
                            std::shared_ptr<const void> owner) const {
  if (interface_->binding) fail(Fault::usage, "the executable is bound already");
  check_fixed_arguments(arguments, fixed(), parameters());
  loaded_->check_residence(arrays);
  loaded_->program->prepare(1);

  Executable bound;
  bound.loaded_ = loaded_;
  Interface& takes = *bound.interface_;
  std::vector<size_t> numbers;
  for (const ArrayType& type : parameters()) {
    const size_t position = numbers.size();
    numbers.push_back(takes.parameters.size());
    if (interface_->is_fixed(position)) continue;
    takes.parameters.push_back(type);
    if (!loaded_->births.empty()) takes.deaths.push_back(interface_->deaths[position]);
  }
  for (const auto [parameter, result] : interface_->donations) {
    takes.donations.push_back({numbers[parameter], result});
  }
  const std::optional<Executable>& preparation = loaded_->preparation;
  takes.binding.emplace(*loaded_->program, preparation ? &*preparation : nullptr, fixed(),
                        arguments, arrays, std::move(owner));
  return bound;
}

uint64_t Executable::id() const { return loaded_->program->id(); }
std::string_view Executable::hlox() const { return loaded_->hlox; }
const HloxSections& Executable::sections() const { return loaded_->sections; }
const std::string& Executable::key() const { return loaded_->key; }
Level Executable::level() const { return loaded_->level; }
const Target& Executable::target() const { return loaded_->target; }
int Executable::replicas() const { return loaded_->replicas; }
const std::vector<ArrayType>& Executable::parameters() const { return interface_->parameters; }
const std::vector<ArrayType>& Executable::results() const { return loaded_->results; }
const std::vector<int>& Executable::fixed() const { return interface_->fixed; }
int64_t Executable::scratch_bytes() const { return loaded_->scratch_bytes; }
Workload Executable::workload() const { return loaded_->program->workload(); }

int64_t Executable::prepared_bytes() const {
  return loaded_->preparation ? total_bytes(loaded_->preparation->results()) : 0;
}

const std::vector<std::string>& Executable::ffi_targets() const {
  return loaded_->foreign_calls.targets();
}

/// One replica's memory for one run. All of it is allocated before any argument is touched.
class Executable::Run {
 public:
  /// `free` says which arguments may be overwritten, and have not been taken. `places` is empty, or
  /// holds an address for each result that needs no memory of its own, and null for the others.
  Run(const Executable& executable, std::span<const Argument> arguments, std::span<char> free,
      Residence arrays, std::span<void* const> places = {})
      : results(executable.results().size()),
        loaded_(*executable.loaded_),
        arguments_(arguments),
        is_staged_(arrays != loaded_.program->residence()) {
    loaded_.check_residence(arrays);
    const Program& program = *loaded_.program;
    scratch_ = program.allocate(loaded_.scratch_bytes);
    inputs_.reserve(arguments.size());
    for (const Argument& argument : arguments) inputs_.push_back(const_cast<void*>(argument.data));
    for (size_t i = 0; is_staged_ && i < arguments.size(); ++i) {
      const size_t bytes = arguments[i].type.bytes();
      inputs_[i] = temporaries_.emplace_back(program.allocate(bytes)).get();
      program.copy_from_host(inputs_[i], arguments[i].data, bytes);
      free[i] = true;
    }
    for (const auto [parameter, result] : executable.interface_->donations) {
      if (!free[parameter] || results[result].donor >= 0) continue;
      free[parameter] = false;
      results[result].data = static_cast<std::byte*>(inputs_[parameter]);
      results[result].donor = static_cast<int>(parameter);
    }
    add_prepared(*executable.interface_);
    outputs_.reserve(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!places.empty() && places[i] && !is_staged_) {
        results[i].data = static_cast<std::byte*>(places[i]);
      } else if (results[i].donor < 0) {
        results[i].memory = program.allocate(loaded_.results[i].bytes());
        results[i].data = results[i].memory.get();
      }
      outputs_.push_back(results[i].data);
    }
  }

  void execute(Replica replica) {
    for (const Result& result : results) {
      if (result.donor < 0 || is_staged_) continue;
      if (bool* is_consumed = arguments_[result.donor].is_consumed) *is_consumed = true;
    }
    loaded_.program->run({scratch_.get(), inputs_, outputs_, &replica});
    for (size_t i = 0; is_staged_ && i < results.size(); ++i) {
      Memory on_host = allocate(loaded_.results[i].bytes());
      loaded_.program->copy_to_host(on_host.get(), results[i].data, loaded_.results[i].bytes());
      results[i] = {on_host.get(), std::move(on_host)};
    }
  }

  std::vector<Result> results;

 private:
  /// Makes `inputs_` hold all that the program takes.
  void add_prepared(const Interface& takes) {
    if (takes.binding) {
      inputs_ = takes.binding->complete(inputs_);
    } else if (loaded_.preparation) {
      std::vector<void*> fixed;
      for (const int position : takes.fixed) fixed.push_back(inputs_[position]);
      for (Result& result : prepare(*loaded_.preparation, fixed, loaded_.program->residence())) {
        inputs_.push_back(temporaries_.emplace_back(std::move(result.memory)).get());
      }
    }
  }

  const Loaded& loaded_;
  std::span<const Argument> arguments_;
  bool is_staged_;  ///< The caller's arrays are on the host, so the device works on copies.
  Memory scratch_;
  std::vector<Memory> temporaries_;
  std::vector<void*> inputs_, outputs_;
};

void Executable::check(std::span<const Argument> arguments, int replicas) const {
  check_arguments(arguments, parameters());
  loaded_->program->prepare(replicas);
}

std::vector<Result> Executable::run(std::span<const Argument> arguments, Seed seed,
                                    Residence arrays, const ffi::Context& context) const {
  check_replicas(1, replicas());
  ReplicaSet alone(1);
  return run_replica(0, alone, arguments, seed, arrays, context);
}

int64_t Executable::run_into(std::span<const Argument> arguments,
                             std::span<void* const> destinations, Seed seed,
                             const ffi::Context& context) const {
  check_replicas(1, replicas());
  check(arguments, 1);
  std::vector<char> free(arguments.size());
  Run run(*this, arguments, free, Residence::host,
          interface_->safe_to_write(arguments, destinations, *loaded_));
  ReplicaSet alone(1);
  run.execute({0, seed, &alone, 1, &context});
  int64_t copied = 0;
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (!run.results[i].memory) continue;
    copy_in_parallel(destinations[i], run.results[i].data, results()[i].bytes());
    copied += results()[i].bytes();
  }
  return copied;
}

std::vector<Result> Executable::run_replica(int number, Peers& peers,
                                            std::span<const Argument> arguments, Seed seed,
                                            Residence arrays, const ffi::Context& context) const {
  if (number < 0 || number >= replicas()) {
    refuse("the executable has replicas 0 to {}, but not {}", replicas() - 1, number);
  }
  const cuda::UseDevice device(device_of(number, context, /*has_arrays_on_gpu=*/true));
  check(arguments, 1);
  std::vector<char> free = interface_->reusable(arguments);
  Run run(*this, arguments, free, arrays);
  run.execute({number, seed, &peers, replicas(), &context});
  return std::move(run.results);
}

std::vector<std::vector<Result>> Executable::run_replicas(
    std::span<const std::vector<Argument>> arguments, Seed seed, Residence arrays,
    const ffi::Context& context) const {
  check_replicas(arguments.size(), replicas());
  std::vector<Argument> all;
  for (size_t number = 0; number < arguments.size(); ++number) {
    try {
      check_arguments(arguments[number], parameters());
    } catch (const Error& error) {
      refuse("replica {}: {}", number, error.what());
    }
    all.insert(all.end(), arguments[number].begin(), arguments[number].end());
  }
  std::vector<char> free = interface_->reusable(all);
  std::vector<Run> runs;
  std::vector<int> devices;
  for (const std::vector<Argument>& own : arguments) {
    const cuda::UseDevice device(devices.emplace_back(device_of(
        static_cast<int>(runs.size()), context, arrays == Residence::gpu || interface_->binding)));
    if (runs.empty() || loaded_->program->residence() == Residence::gpu) {
      loaded_->program->prepare(replicas());
    }
    runs.emplace_back(*this, own, std::span(free).subspan(runs.size() * own.size()), arrays);
  }
  ReplicaSet peers(replicas());
  peers.run([&](int number) {
    const cuda::UseDevice device(devices[number]);
    runs[number].execute({number, seed, &peers, replicas(), &context});
  });
  std::vector<std::vector<Result>> results;
  for (Run& run : runs) results.push_back(std::move(run.results));
  return results;
}

}  // namespace hlod
