#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"

// How text and protos spell each op's attributes. The readers, the writer and the printer all
// work from this one table.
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
  std::string_view key;  ///< In text. A parameter's number has none.
  /// The path from hlo_proto.Instruction. Where it passes through a repeated message, each gives
  /// an item. Where it ends in several fields, separated by spaces, their items are joined.
  std::string_view field;
  /// What text means by leaving out a number, flag or word. Lists are then empty.
  std::optional<int64_t> fallback = std::nullopt;

  bool is_required() const {
    using enum Syntax;
    return !fallback && (syntax == number || syntax == real || syntax == word || syntax == labels);
  }
};

std::span<const Spelling> spellings(Op op);

/// The key in text under which `op` has `attr`.
std::string_view text_name(Op op, Attr attr);

/// The words that an attribute of Syntax::word may be.
std::span<const std::string_view> words(Attr attr);
/// What such an attribute holds for `word`, if that is one of them.
std::optional<int64_t> word_value(Attr attr, std::string_view word);

/// The keys in text of Instruction::calls. A conditional may instead list its branches.
std::span<const std::string_view> callee_keys(Op op);
inline constexpr std::string_view kBranchesKey = "branch_computations";

/// Names one of an instruction's calls for a message: "the body computation".
std::string callee_role(const Instruction& instruction, int index);

}  // namespace hlod::hlo
