#include "sdk/c/hlod.h"

#include <algorithm>
#include <mutex>

#include "client/tiered/load.h"
#include "client/tiered/tiered.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cuda/memory.h"
#include "runtime/ffi/api.h"
#include "runtime/ffi/failure.h"
#include "runtime/ffi/lapack/openblas.h"
#include "runtime/ffi/registry.h"
#include "runtime/model/model.h"
#include "sdk/c/options.h"
#include "sdk/c/settings.h"
#include "support/files.h"

struct hlod_error {
  hlod::Fault fault;
  std::string message;
  hlod::ffi::abi::Code ffi_code = hlod::ffi::abi::Code::ok;
};

struct hlod_memory {
  hlod::Memory memory;
};

struct hlod_executable {
  hlod_executable(hlod::client::Tiered tiered, std::string cache);
  hlod_executable(hlod_executable&&) = delete;  // The descriptions point into it.

  hlod_description describe(const hlod::Executable& tier) const;

  hlod::client::Tiered tiers;
  std::string cache_outcome, target;
  std::vector<hlod_array_type> parameters, results;
  hlod_description first;
  mutable std::once_flag promotion_seen;
  mutable hlod_description promoted{};
};

namespace hlod {
namespace {

hlod_error out_of_memory{Fault::environment, "out of memory"};

hlod_error* new_error(Fault fault, const char* message, ffi::abi::Code ffi_code = {}) noexcept {
  try {
    return new hlod_error{fault, message, ffi_code};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

/// Runs `work` and returns what it throws as an error, since no exception may cross into C.
hlod_error* guarded(const auto& work) {
  try {
    work();
    return nullptr;
  } catch (const ffi::Failure& failure) {
    return new_error(failure.fault(), failure.what(), failure.code());
  } catch (const Error& error) {
    return new_error(error.fault(), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new_error(Fault::internal, error.what());
  }
}

void require(const void* pointer, std::string_view name, bool needed = true) {
  if (needed && !pointer) fail(Fault::usage, "`{}` is null", name);
}

const TypeInfo* array_element(hlod_element number) {
  const std::optional<ElementType> type = type_numbered(number);
  return type && info(*type).kind != TypeKind::structure ? &info(*type) : nullptr;
}

std::vector<hlod_array_type> views_of(const std::vector<ArrayType>& types) {
  std::vector<hlod_array_type> views;
  views.reserve(types.size());
  for (const ArrayType& type : types) {
    views.push_back({static_cast<hlod_element>(type.element), type.rank(), type.dims.data()});
  }
  return views;
}

enum class Alignment { element, any };

void check_address(const void* data, const ArrayType& type, Alignment needed, std::string_view what,
                   size_t index) {
  const int bytes = needed == Alignment::any ? 1 : byte_size(component_type(type.element));
  if ((data && reinterpret_cast<uintptr_t>(data) % bytes == 0) || type.elements() == 0) return;
  if (!data) fail(Fault::usage, "{} {} is null", what, index);
  fail(Fault::usage, "{} {} is not aligned to {} bytes", what, index, bytes);
}

Argument read_argument(const hlod_argument& given, size_t index, Alignment needed) {
  const auto [number, rank, dims] = given.type;
  const TypeInfo* element = array_element(number);
  if (!element) fail(Fault::usage, "argument {} has the unknown element type {}", index, number);
  if (rank < 0 || (rank > 0 && !dims)) {
    fail(Fault::usage, "argument {} has rank {} and no dimensions", index, rank);
  }
  Argument argument{{element->type, Ints(dims, dims + rank)}, given.data, given.donated};
  check_address(given.data, argument.type, needed, "the data of argument", index);
  return argument;
}

std::vector<Argument> read_arguments(const hlod_argument* given, size_t count,
                                     Alignment needed = Alignment::element) {
  require(given, "arguments", count > 0);
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (size_t i = 0; i < count; ++i) arguments.push_back(read_argument(given[i], i, needed));
  return arguments;
}

void check_room(const Executable& executable, const void* results, size_t count) {
  require(results, "results", count > 0);
  if (count != executable.results().size()) {
    fail(Fault::usage, "result_count is {}, but must be {}", count, executable.results().size());
  }
}

Seed seed_of(const hlod_run_options& options) {
  return options.seed != 0 || options.has_seed ? Seed(options.seed) : std::nullopt;
}

Residence residence(const hlod_run_options& options) {
  return options.on_gpu ? Residence::gpu : Residence::host;
}

ffi::UserData user_data_of(const hlod_run_options& options) {
  require(options.user_data, "user_data", options.user_data_count > 0);
  ffi::UserData all;
  for (const auto [type, data] : std::span(options.user_data, options.user_data_count)) {
    all.push_back({type, data});
  }
  return all;
}

int thread_count(const hlod_run_options& options) {
  if (options.threads < 0) fail(Fault::usage, "options.threads is {}", options.threads);
  return static_cast<int>(std::min<int64_t>(options.threads, INT32_MAX));
}

/// Returns `run(tier)` for the current tier, on the threads that the options ask for.
auto run_on_threads(const client::Tiered& tiers, const hlod_run_options& options, const auto& run) {
  const int count = thread_count(options);
  const lapack::ThreadLimit limit(count);
  const auto with_loan = [&](const Executable& tier) {
    const bool borrows = tier.workload().is_parallel && tier.replicas() == 1;
    decltype(run(tier)) results{};
    with_threads({count, borrows ? options.lend_threads : nullptr}, [&] { results = run(tier); });
    return results;
  };
  // The count also holds for the preparation that a change of tier brings.
  decltype(with_loan(tiers.current())) results{};
  with_threads({count}, [&] { results = tiers.run(with_loan); });
  return results;
}

Executable load_file(const char* path) {
  std::string file = read_file(path);
  try {
    return client::load(std::move(file), library_settings());
  } catch (const ffi::Failure& failure) {
    throw ffi::Failure(failure.code(), failure.what(), fmt::format("{}: ", path));
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", path, error.what());
  }
}

/// Passes the results to the caller. There is one for each of `types`, for each replica in turn.
void hand_over(std::vector<Result> results, const std::vector<ArrayType>& types, hlod_result* out) {
  // All that can throw comes first, so that the caller gets every result or none.
  std::vector<std::unique_ptr<hlod_memory>> owners(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].donor < 0) owners[i].reset(new hlod_memory{std::move(results[i].memory)});
  }
  for (size_t i = 0; i < results.size(); ++i) {
    out[i] = {results[i].data, static_cast<size_t>(types[i % types.size()].bytes()),
              owners[i].release(), results[i].donor};
  }
}

}  // namespace
}  // namespace hlod

using namespace hlod;
using namespace hlod::sdk;

hlod_executable::hlod_executable(client::Tiered tiered, std::string cache)
    : tiers(std::move(tiered)),
      cache_outcome(std::move(cache)),
      target(to_string(tiers.current().target())),
      parameters(views_of(tiers.current().parameters())),
      results(views_of(tiers.current().results())),
      first(describe(tiers.current())) {}

hlod_description hlod_executable::describe(const Executable& tier) const {
  return {.key = tier.key().c_str(),
          .cache = cache_outcome.empty() ? nullptr : cache_outcome.c_str(),
          .level = name(tier.level()).data(),
          .target = target.c_str(),
          .replicas = tier.replicas(),
          .scratch_bytes = tier.scratch_bytes(),
          .parameters = parameters.data(),
          .parameter_count = parameters.size(),
          .results = results.data(),
          .result_count = results.size(),
          .fixed = tier.fixed().data(),
          .fixed_count = tier.fixed().size(),
          .prepared_bytes = tier.prepared_bytes()};
}

const char* hlod_version() { return HLOD_VERSION; }

hlod_fault hlod_error_fault(const hlod_error* error) {
  return static_cast<hlod_fault>(error->fault);
}

const char* hlod_error_message(const hlod_error* error) { return error->message.c_str(); }

int32_t hlod_error_ffi_code(const hlod_error* error) {
  return static_cast<int32_t>(error->ffi_code);
}

void hlod_error_free(hlod_error* error) {
  if (error != &out_of_memory) delete error;
}

// The names in the table of types are string literals, and so are null-terminated.
const char* hlod_element_name(hlod_element element) {
  const TypeInfo* row = array_element(element);
  return row ? row->name.data() : nullptr;
}

const char* hlod_element_numpy_name(hlod_element element) {
  const TypeInfo* row = array_element(element);
  return row ? row->numpy.data() : nullptr;
}

size_t hlod_element_size(hlod_element element) {
  const TypeInfo* row = array_element(element);
  return row ? byte_size(row->type) : 0;
}

hlod_error* hlod_compile(const void* module, size_t bytes, const hlod_compile_options* options,
                         hlod_executable** executable) {
  return guarded([&] {
    require(module, "module", bytes > 0);
    require(executable, "executable");
    Call call(options);
    const client::Client client(call.settings());
    const client::CompileOptions asked = call.options();
    const client::Compiled compiled =
        client.compile({static_cast<const char*>(module), bytes}, asked);
    *executable = new hlod_executable({compiled, client, asked}, compiled.details.cache());
  });
}

hlod_error* hlod_promote(const hlod_executable* executable, const hlod_compile_options* options) {
  return guarded([&] {
    require(executable, "executable");
    executable->tiers.promote(Call(options).options());
  });
}

hlod_error* hlod_save(const hlod_executable* executable, const char* path) {
  return guarded([&] {
    require(executable, "executable");
    require(path, "path");
    write_file_atomically(path, executable->tiers.current().hlox());
  });
}

hlod_error* hlod_save_model(const hlod_executable* executable, const char* path,
                            const char* manifest, const void* tensors, size_t bytes) {
  return guarded([&] {
    require(executable, "executable");
    require(path, "path");
    require(manifest, "manifest");
    require(tensors, "tensors", bytes > 0);
    const std::string_view own(static_cast<const char*>(tensors), bytes);
    write_file_atomically(path, write_model(executable->tiers.current(), manifest, own));
  });
}

hlod_error* hlod_load(const char* path, hlod_executable** executable) {
  return hlod_load_model(path, nullptr, executable);
}

hlod_error* hlod_load_model(const char* path, const char* weights, hlod_executable** executable) {
  return guarded([&] {
    require(path, "path");
    require(executable, "executable");
    if (weights && !*weights) fail(Fault::usage, "the path of the weights is empty");
    Executable bound = with_weights(load_file(path), path, weights ? weights : "");
    *executable = new hlod_executable(client::Tiered(std::move(bound)), "");
  });
}

void hlod_executable_free(hlod_executable* executable) { delete executable; }

const hlod_description* hlod_describe(const hlod_executable* executable) {
  const Executable& current = executable->tiers.current();
  if (current.key().c_str() == executable->first.key) return &executable->first;
  std::call_once(executable->promotion_seen,
                 [&] { executable->promoted = executable->describe(current); });
  return &executable->promoted;
}

hlod_error* hlod_run(const hlod_executable* executable, const hlod_argument* arguments,
                     size_t argument_count, hlod_result* results, size_t result_count,
                     const hlod_run_options* options) {
  return guarded([&] {
    require(executable, "executable");
    const Executable& loaded = executable->tiers.current();
    check_room(loaded, results, result_count);
    const std::vector<Argument> inputs = read_arguments(arguments, argument_count);
    const hlod_run_options known = known_part_of(options);
    const auto run = [&](const Executable& tier) {
      return tier.run(inputs, seed_of(known), residence(known), {user_data_of(known)});
    };
    hand_over(run_on_threads(executable->tiers, known, run), loaded.results(), results);
  });
}

hlod_error* hlod_run_into(const hlod_executable* executable, const hlod_argument* arguments,
                          size_t argument_count, void* const* destinations, size_t result_count,
                          const hlod_run_options* options) {
  return guarded([&] {
    require(executable, "executable");
    require(destinations, "destinations", result_count > 0);
    const Executable& loaded = executable->tiers.current();
    check_room(loaded, destinations, result_count);
    for (size_t i = 0; i < result_count; ++i) {
      check_address(destinations[i], loaded.results()[i], Alignment::any,
                    "the destination of result", i);
    }
    const std::vector<Argument> inputs = read_arguments(arguments, argument_count, Alignment::any);
    const hlod_run_options known = known_part_of(options);
    if (known.on_gpu) fail(Fault::usage, "hlod_run_into takes no arrays on the GPU");
    run_on_threads(executable->tiers, known, [&](const Executable& tier) {
      return tier.run_into(inputs, {destinations, result_count}, seed_of(known),
                           {user_data_of(known)});
    });
  });
}

hlod_error* hlod_run_replicas(const hlod_executable* executable, size_t replica_count,
                              const hlod_argument* arguments, size_t argument_count,
                              hlod_result* results, size_t result_count,
                              const hlod_run_options* options) {
  return guarded([&] {
    require(executable, "executable");
    const Executable& loaded = executable->tiers.current();
    check_room(loaded, results, result_count);
    std::vector<std::vector<Argument>> inputs;
    for (size_t replica = 0; replica < replica_count; ++replica) {
      try {
        inputs.push_back(read_arguments(arguments + replica * argument_count, argument_count));
      } catch (const Error& error) {
        fail(error.fault(), "replica {}: {}", replica, error.what());
      }
    }
    const hlod_run_options known = known_part_of(options);
    const auto run = [&](const Executable& tier) {
      return tier.run_replicas(inputs, seed_of(known), residence(known), {user_data_of(known)});
    };
    std::vector<Result> all;
    for (std::vector<Result>& own : run_on_threads(executable->tiers, known, run)) {
      std::ranges::move(own, std::back_inserter(all));
    }
    hand_over(std::move(all), loaded.results(), results);
  });
}

hlod_error* hlod_bind(const hlod_executable* executable, const hlod_argument* arguments,
                      size_t argument_count, const hlod_run_options* options,
                      hlod_executable** bound) {
  return guarded([&] {
    require(executable, "executable");
    require(bound, "bound");
    const hlod_run_options known = known_part_of(options);
    const std::vector<Argument> fixed = read_arguments(
        arguments, argument_count, known.on_gpu ? Alignment::element : Alignment::any);
    const int count = thread_count(known);
    const lapack::ThreadLimit limit(count);
    with_threads({count, known.lend_threads}, [&] {
      *bound = new hlod_executable(executable->tiers.bind(fixed, residence(known)),
                                   executable->cache_outcome);
    });
  });
}

void hlod_memory_free(hlod_memory* memory) { delete memory; }

hlod_error* hlod_register_ffi_target(const char* name, const hlod_ffi_target* target) {
  return guarded([&] {
    require(name, "name");
    require(target, "target");
    const hlod_ffi_target known = known_part_of(target);
    if (known.untyped && known.execute) fail(Fault::usage, "set `execute` or `untyped`, not both");
    if (known.untyped) return ffi::register_untyped_target(name, known.untyped);
    const auto handler = [](void* address) {
      return reinterpret_cast<ffi::abi::Handler*>(address);
    };
    ffi::register_target(name, {handler(known.instantiate), handler(known.prepare),
                                handler(known.initialize), handler(known.execute)});
  });
}

hlod_error* hlod_register_ffi_type(const char* name, int64_t* id, const void* info) {
  return guarded([&] {
    require(name, "name");
    require(id, "id");
    const auto* known = static_cast<const ffi::abi::TypeInfo*>(info);
    *id = ffi::register_type(name, *id, known ? known->deleter : nullptr);
  });
}

void hlod_set_ffi_resolver(void (*resolve)(const char* name)) { ffi::set_resolver(resolve); }

const void* hlod_ffi_api() { return &ffi::api(); }

hlod_error* hlod_to_gpu(const void* data, size_t bytes, hlod_result* copy) {
  return guarded([&] {
    require(data, "data", bytes > 0);
    require(copy, "copy");
    auto* owner = new hlod_memory{cuda::upload(data, bytes)};
    *copy = {owner->memory.get(), bytes, owner, -1};
  });
}

hlod_error* hlod_from_gpu(void* data, const void* on_gpu, size_t bytes) {
  return guarded([&] {
    require(data, "data", bytes > 0);
    bytes > 0 ? cuda::download(data, on_gpu, bytes) : cuda::synchronize();
  });
}
