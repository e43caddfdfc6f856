#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"

// One function for each of hloc's commands. Each prints its report, or throws an hlod::Error.
namespace hlod::hloc {

/// The command line. Each command reads the fields that its flags set.
struct Flags {
  std::string file;  ///< The module or executable.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> ffi_targets;
  std::string weights;
  std::string dump_dir;
  client::CompileOptions options;
  bool has_compile_options = false;  ///< A level or a target was given.
  bool has_replicas = false;
  std::optional<uint64_t> seed;
  uint64_t job = 0;
  bool strict = false;
  bool check_nan = false;
  bool all = false;
  bool json = false;
};

void compile(const Flags& flags);
void run(const Flags& flags);
void inspect(const Flags& flags);
void status(const Flags& flags);
void jobs(const Flags& flags);
void cancel(const Flags& flags);
void stop(const Flags& flags);
void doctor(const Flags& flags);

}  // namespace hlod::hloc
