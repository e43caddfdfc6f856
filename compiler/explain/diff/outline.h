// Writes the note that the cache keeps for a module. See proto/why.proto.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"
#include "proto/why.pb.h"

namespace hlod::why {

/// The op name of the entry computation's parameters. A tuple parameter becomes a tuple of these.
inline constexpr std::string_view kArgument = "argument";

/// For a constant of more bytes than this, an outline keeps only a digest.
inline constexpr int64_t kLargestKeptConstant = 256;

enum class Role : uint8_t {
  argument,
  constant,
  plumbing,  ///< Only passes values on, like a tuple or call, so its shape is never a cause.
  adapter,   ///< A broadcast, reshape or convert, which frameworks insert implicitly.
  work,
};

Role role_of(std::string_view op);

/// These hashes are stored, so they must not change within a version of the note.
uint64_t hash_of(std::string_view bytes);
inline uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash + word + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}
uint64_t hash_of(const ArrayType& shape);

/// Returns the digest that replaces a large constant in an outline.
std::string digest_of_constant(std::string_view bytes);

/// Removes a serial number, such as the ".316" of "SyncTensorsGraph.316".
std::string_view without_serial(std::string_view name);

struct Outlined {
  Note note;           ///< Its sketch lacks the options.
  std::string family;  ///< A digest of the ops and their wiring.
};

Outlined outline(const hlo::Module& module);

}  // namespace hlod::why
