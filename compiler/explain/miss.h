// Why a module missed the cache: the worker's side of docs/why.md.
#pragma once

#include <string>
#include <string_view>

#include "compiler/compiler.h"
#include "proto/service.pb.h"

namespace hlod::daemon {

/// What the cache keeps of one user's request, beside the executable that all users share.
struct Origin {
  std::string name;    ///< The module's, without a framework's serial number.
  std::string family;  ///< Shared by modules that differ only in shapes, values and attributes.
  std::string note;    ///< Opaque bytes.
};

/// Call it before `compilation` is finished.
Origin origin_of(const compiler::Compilation& compilation);

/// `precedent` is from Precedents::find(). The result's reason is empty if there is nothing to say.
v1::Recompile explain_miss(const Origin& origin, std::string_view precedent);

/// Serves Frame::why, and returns the body of the answer.
std::string answer_why(std::string_view head, std::string_view body, cuda::Assembler* assembler);

}  // namespace hlod::daemon
