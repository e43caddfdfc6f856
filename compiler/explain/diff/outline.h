// Writing the note of proto/why.proto.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"
#include "proto/why.pb.h"

namespace hlod::why {

/// The op of the entry's parameters. One that is a tuple becomes a tuple of these.
inline constexpr std::string_view kArgument = "argument";

/// An outline keeps only the digest of a constant that has more bytes.
inline constexpr int64_t kLargestKeptConstant = 256;

enum class Role : uint8_t {
  argument,
  constant,
  plumbing,  ///< Passes values on, so its shape is never a cause.
  adapter,   ///< What frameworks insert to make shapes and types agree.
  work,
};

Role role_of(std::string_view op);

/// These are stored, so they must not change within a version of the note.
uint64_t hash_of(std::string_view bytes);
inline uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash + word + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}
uint64_t hash_of(const ArrayType& shape);

/// What stands for a large constant in an outline.
std::string digest_of_constant(std::string_view bytes);

/// "SyncTensorsGraph.316" without its ".316".
std::string_view without_serial(std::string_view name);

struct Outlined {
  Note note;           ///< Its sketch lacks the options.
  std::string family;  ///< A digest of the ops and their wiring.
};

Outlined outline(const hlo::Module& module);

}  // namespace hlod::why
