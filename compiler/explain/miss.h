// Why a module missed the cache: the worker's side of docs/why.md.
#pragma once

#include <string>
#include <string_view>

#include "compiler/compiler.h"
#include "proto/service.pb.h"

namespace hlod::why {

/// What the cache keeps of one user's module, so that a later miss can be compared with it.
struct Fingerprint {
  std::string name;    ///< The module's, without a framework's serial number.
  std::string family;  ///< Shared by modules that differ only in shapes, values and attributes.
  std::string note;    ///< A serialized Note.
};

/// Call it before `compilation` is finished.
Fingerprint fingerprint_of(const compiler::Compilation& compilation);

/// `nearest_entry` is a serialized Subject, or empty. The result has no reason if there is nothing
/// to say.
v1::Recompile explain_miss(const Fingerprint& fingerprint, std::string_view nearest_entry);

/// Serves Frame::why, and returns the body of the answer.
std::string answer_why(std::string_view head, std::string_view body, cuda::Assembler* assembler);

}  // namespace hlod::why
