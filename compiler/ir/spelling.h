// How HLO text and HLO protos spell each op's attributes. Their readers and writers all work from
// the one table in spelling.cc.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

enum class Syntax : uint8_t {
  number,  ///< 3
  list,    ///< {1,2}
  flag,    ///< true. Held as 1, or not at all.
  real,    ///< 0.001. Held as the bits of an f32.
  word,    ///< LT. Held as its place among the attribute's words().
  config,  ///< "4". Its meaning depends on the target: see ModuleBuilder::note_config().
  pairs,   ///< {{0,1},{1,0}}
  // Text spells several attributes under one key. Their rows follow each other.
  slice,    ///< {[0:4:2], [1:3]}
  padding,  ///< 1_1x0_0_2
  window,   ///< {size=3x3 stride=2x2}
  labels,   ///< b01f_01io->b01f
  groups,   ///< {{0,2},{1,3}}
};

struct Spelling {
  Attr attr;
  Syntax syntax;
  std::string_view key;  ///< The key in text. A parameter's number has none.
  /// The path of fields from hlo_proto.Instruction. If it passes through a repeated message, each
  /// message gives one item of the list. If it ends in several fields, separated by spaces, their
  /// items are concatenated.
  std::string_view field;
  /// The value of a number, flag or word that the text leaves out. An omitted list is empty.
  std::optional<int64_t> fallback = std::nullopt;

  bool is_required() const {
    using enum Syntax;
    return !fallback && (syntax == number || syntax == real || syntax == word || syntax == labels);
  }
};

std::span<const Spelling> spellings(Op op);

/// Returns the key in text under which `op` has `attr`.
std::string_view text_name(Op op, Attr attr);

/// Returns the values that an attribute of Syntax::word may have.
std::span<const std::string_view> words(Attr attr);
/// Returns the number that stands for `word` in such an attribute, if it is one of its values.
std::optional<int64_t> word_value(Attr attr, std::string_view word);

/// Returns the keys in text of Instruction::calls. A conditional may list its branches instead.
std::span<const std::string_view> callee_keys(Op op);
inline constexpr std::string_view kBranchesKey = "branch_computations";

/// Names one of an instruction's calls for a message: "the body computation".
std::string callee_role(const Instruction& instruction, int index);

}  // namespace hlod::hlo
