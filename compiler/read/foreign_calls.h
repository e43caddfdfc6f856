// Converts between a foreign call of the IR and a custom call as modules state it. All the readers
// and writers go through this, so that a call means the same in every format.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/ir/foreign_call.h"
#include "compiler/read/mlir/operation.h"

namespace hlod::hlo {

/// A custom call in XLA's terms.
struct StatedCall {
  /// Each path leads through tuples to an array, or to a tuple that is aliased as a whole.
  struct Alias {
    Ints result_path;
    int64_t operand = 0;
    Ints operand_path;
  };

  std::string target;
  int64_t api_version = 1;
  /// Its backend_config. Under the typed FFI, that is the text of a dictionary of MLIR's.
  std::string config;
  const mlir::Attribute* dictionary = nullptr;  ///< StableHLO can give this in place of its text.
  bool has_side_effect = false;
  /// The layouts count only if this holds. There is then one for each array and each token.
  bool fixes_layouts = false;
  std::vector<Ints> operand_layouts, result_layouts;
  std::vector<Alias> aliases;
};

/// For a target that hlod does not implement: returns how to list the call as unsupported, or
/// nothing if it is for a handler.
std::optional<std::string> why_not_foreign(const StatedCall& call);

/// Bounds the attributes of all of a module's foreign calls together. A few bytes of MLIR can stand
/// for a large array, or give one array to many calls.
inline constexpr int64_t kMaxForeignAttributeBytes = 256 << 20;

/// Takes `bytes` off what is left of that bound, or refuses the module.
void spend_attribute_bytes(int64_t bytes, int64_t& bytes_left);

/// Returns the attributes of the instruction, and takes their size off `bytes_left`.
Attributes read_foreign_call(const StatedCall& stated, std::span<const Shape* const> operands,
                             const Shape& result, int64_t& bytes_left);

/// The reverse. It spells out every layout.
StatedCall state_foreign_call(const Computation& computation, const Instruction& call);

/// Converts the entries of one of MLIR's dictionaries as XLA does for its FFI.
std::vector<ForeignAttribute> read_foreign_attributes(const mlir::Attribute& dictionary,
                                                      int64_t& bytes_left);
/// Returns the text of such a dictionary, which reads back to the same bits.
std::string print_foreign_attributes(std::span<const ForeignAttribute> attributes);

}  // namespace hlod::hlo
